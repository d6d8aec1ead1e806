package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The health of the new cluster", suite.FakeClock, func() {
	var (
		env *bootstraptest.Env
		dir string
	)
	BeforeEach(func(ctx context.Context) {
		env, dir = bootstraptest.New(GinkgoT(), bootstraptest.Options{Provider: bootstraptest.AWS, Bare: true}), GinkgoT().TempDir()
		env.Handle("", bootstraptest.Reply(""))
		env.Handle("/opt/bin/gardenadm init", bootstraptest.FoundCluster)
		Expect(env.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})).To(Succeed())
		Expect(env.Client.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "ssh-keypair"}, Data: map[string][]byte{"id_rsa": newKey()}})).To(Succeed())
		GinkgoT().Setenv("KUBECONFIG", writeFile(dir+"/kubeconfig",
			`{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]}`))
	})
	run := func(ctx context.Context, args ...string) outcome {
		stdout, stderr := gbytes.NewBuffer(), gbytes.NewBuffer()
		t := &tool{stdin: strings.NewReader(""), stdout: stdout, stderr: stderr, via: env.Config.SSH.Via}
		t.newClient = func(*rest.Config) (client.Client, error) { return env.Client, nil }
		code := t.execute(ctx, slices.Insert(args, 1, "-d", manifests, "--bastion-ingress-cidr", caller+"/32"))
		return outcome{code, string(stdout.Contents()), string(stderr.Contents())}
	}

	It("fails health and up when the API server stops, and diagnose says so", func(ctx context.Context) {
		Expect(run(ctx, "health").Code).To(Equal(1), "there is no Worker to look at")
		Expect(run(ctx, "up")).To(succeed())
		Expect(run(ctx, "health")).To(And(HaveField("Code", 2), HaveField("Stdout", ContainSubstring(env.Machines()[1].Name+" has not joined"))))
		env.Machines()[1].Join()
		Expect(run(ctx, "health")).To(succeedWith(MatchRegexp(`(?s)yes +ready\n.*kube-apiserver-.*Healthy: +yes`)))

		heal := env.FailCluster(bootstraptest.APIServerDown)
		Expect(run(ctx, "health", "-o", "json")).To(And(HaveField("Code", 2), HaveField("Stdout", ContainSubstring(`"apiServer": "down"`))))
		Expect(run(ctx, "up", "--health-timeout", "5s")).To(And(failWith(1, "does not answer"), failWith(1, "longer than 5s, add --health-timeout")))
		Expect(run(ctx, "diagnose", dir+"/archive.tar.gz")).To(succeedWith(HavePrefix("Likely cause: The API server on ")))

		time.AfterFunc(time.Minute, heal)
		Expect(run(ctx, "health", "--wait")).To(succeed())
	})

	It("says after an init such as kubeadm's that the Node is not ready, and says when it has not looked", func(ctx context.Context) {
		env.Handle("kubeadm init", bootstraptest.FoundCluster)
		env.FailCluster(bootstraptest.NodeNotReady)
		up := func(more ...string) outcome {
			return run(ctx, slices.Concat([]string{"up", "--skip-migration"}, more, []string{"--", "kubeadm", "init"})...)
		}
		Expect(up()).To(succeedWith(MatchRegexp(`is not ready yet: no network plugin.*\nThe control plane runs on`)))
		Expect(run(ctx, "health").Code).To(Equal(2))
		Expect(up("--skip-check", "api-server")).To(succeedWith(HaveSuffix("was not checked.\n")))
	})

	It("expects no Node once up was told that init makes none", func(ctx context.Context) {
		env.FailCluster(bootstraptest.NoNode)
		Expect(run(ctx, "up", "--health-timeout", "1s")).To(failWith(1, "add --skip-check node"))
		Expect(run(ctx, "up", "--skip-check", "node")).To(succeed())
		Expect(run(ctx, "health")).To(succeed())
		Expect(run(ctx, "health", "--expect", "node").Code).To(Equal(2))
		Expect(run(ctx, "health", "--timeout", "1m")).To(failWith(1, "--timeout goes with --wait"))
	})
})
