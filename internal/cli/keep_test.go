package cli

import (
	"context"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The tool's Bastion", suite.FakeClock, func() {
	const stays = "The Bastion stays"
	var (
		env *bootstraptest.Env
		dir string
	)
	BeforeEach(func(ctx context.Context) {
		env = bootstraptest.New(GinkgoT(), bootstraptest.Options{Provider: bootstraptest.AWS, Bare: true, Boot: func(m *bootstraptest.Machine) {
			m.WriteFile(adminKubeconfig, m.ServeAPI(6443, http.NotFoundHandler()), 0o600)
		}})
		env.Handle("my-init", bootstraptest.Reply(""))
		dir = GinkgoT().TempDir()
		GinkgoT().Setenv("KUBECONFIG", writeFile(dir+"/kubeconfig", `{current-context: a,
			contexts: [{name: a, context: {cluster: a, namespace: `+namespace+`}}], clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]}`))
		Expect(env.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})).To(Succeed())
		Expect(env.Client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "ssh-keypair"}, Data: map[string][]byte{"id_rsa": newKey()},
		})).To(Succeed())
	})
	run := func(ctx context.Context, line string) outcome {
		stdout, stderr := gbytes.NewBuffer(), gbytes.NewBuffer()
		t := &tool{stdin: strings.NewReader(""), stdout: stdout, stderr: stderr, via: env.Config.SSH.Via, lookupURLs: []string{answering(caller)}}
		t.newClient = func(*rest.Config) (client.Client, error) { return env.Client, nil }
		code := t.execute(ctx, strings.Fields(line))
		return outcome{code, string(stdout.Contents()), string(stderr.Contents())}
	}
	up := func(ctx context.Context, flags string) outcome {
		return run(ctx, "up -d "+manifests+" "+flags+" -- my-init")
	}
	bastions := func(ctx context.Context) ([]bastion.Info, error) { return bastion.List(ctx, env.Client, "") }

	It("goes after a failure before init", func(ctx context.Context) {
		env.Handle("prepare", bootstraptest.Exit(1, ""))
		Expect(up(ctx, "--before-init prepare")).To(And(HaveField("Code", 1), HaveField("Stderr", Not(ContainSubstring(stays)))))
		Expect(bastions(ctx)).To(BeEmpty())
	})

	It("stays from a failed init until a retry succeeds", func(ctx context.Context) {
		env.Handle("my-init", bootstraptest.Exit(3, ""))
		env.Handle("prepare", bootstraptest.Exit(1, ""))
		env.Handle("look", bootstraptest.Reply(""))
		Expect(up(ctx, "")).To(failWith(1, stays))
		Expect(run(ctx, "exec -- look")).To(succeed())
		Expect(bastions(ctx)).To(ConsistOf(HaveField("Kept", true)))
		Expect(up(ctx, "--retry-init --before-init prepare")).To(failWith(1, stays))

		env.Handle("my-init", bootstraptest.Reply(""))
		Expect(up(ctx, "--retry-init")).To(succeed())
		Expect(bastions(ctx)).To(BeEmpty())
	})

	It("stays when up is interrupted during init", func(ctx context.Context) {
		interrupted, interrupt := context.WithCancel(ctx)
		defer interrupt()
		env.Handle("my-init", func(ctx context.Context, _ *bootstraptest.Process) int {
			interrupt()
			<-ctx.Done()
			return 1
		})
		Expect(up(interrupted, "")).To(failWith(exitInterrupted, stays))
		Expect(bastions(ctx)).To(HaveLen(1))
	})

	It("stays from ssh-config until down, and is shown as kept", func(ctx context.Context) {
		Expect(up(ctx, "")).To(succeed())
		Expect(run(ctx, "ssh-config --key-dir "+dir+"/keys")).To(succeed())
		Expect(up(ctx, "")).To(And(succeed(), HaveField("Stderr", ContainSubstring(stays))))
		Expect(run(ctx, "bastions")).To(succeedWith(MatchRegexp(`KEPT.*\n.* yes`)))
		Expect(run(ctx, "down")).To(succeed())
		Expect(bastions(ctx)).To(BeEmpty())
	})
})
