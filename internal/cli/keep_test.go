package cli

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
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

	Describe("in a network that gardenadm init renames", func() {
		BeforeEach(func(ctx context.Context) {
			text, err := os.ReadFile(manifests + "/worker.yaml")
			Expect(err).NotTo(HaveOccurred())
			Expect(os.Mkdir(dir+"/shoot", 0o700)).To(Succeed())
			writeFile(dir+"/shoot/worker.yaml", regexp.MustCompile(`networks: .*`).ReplaceAllString(string(text), "networks: {vpc: {cidr: 10.0.0.0/16}}"))
			env.Handle("/opt/bin/gardenadm init", bootstraptest.Reply(""))
			for _, command := range []string{"plan", "up"} {
				Expect(run(ctx, command+" -d "+dir+"/shoot")).To(failWith(1, "add --skip-check cloud-network"))
			}
			Expect(env.Machines()).To(BeEmpty())
			Expect(run(ctx, "up --skip-check cloud-network --log-level info -d "+dir+"/shoot")).To(And(succeed(), HaveField("Stderr", And(
				ContainSubstring("costs money, and admits SSH from ["+caller+"/32]"), ContainSubstring("gardenboot bastions remove root -n "+namespace)))))
			Expect(env.Commands()).To(ContainElement(HaveField("Args", ContainElement("--log-level=info"))))
		})

		It("outlasts a success, an export and a plain down", func(ctx context.Context) {
			Expect(run(ctx, "export "+dir+"/saved")).To(succeedWith(ContainSubstring("shoot-uid, shootstate.yaml")))
			Expect(run(ctx, "down")).To(failWith(1, "Run gardenboot export first"))
			Expect(bastions(ctx)).To(ConsistOf(HaveField("Irreplaceable", true)))
			Expect(run(ctx, "bastions remove root")).To(succeed())
			Expect(bastions(ctx)).To(BeEmpty())
		})

		It("is no problem in the status when its extension misses the network", func(ctx context.Context) {
			obj := new(extensionsv1alpha1.Bastion)
			Expect(env.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "root"}, obj)).To(Succeed())
			obj.Status.LastError = &gardencorev1beta1.LastError{Description: `failed to find subnet "` + namespace + `-public-utility-z0": subnet not found`}
			Expect(env.Client.Status().Update(ctx, obj)).To(Succeed())
			Expect(run(ctx, "status")).To(succeedWith(And(Not(ContainSubstring("Problem:")), ContainSubstring("gardenboot bastions remove root"))))
		})

		It("goes with down --all, which names what init has left", func(ctx context.Context) {
			Expect(run(ctx, "down --all --force-running-cluster --confirm "+namespace)).To(And(succeed(), HaveField("Stderr", ContainSubstring("kube-system-nodes"))))
			Expect(bastions(ctx)).To(BeEmpty())
		})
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
