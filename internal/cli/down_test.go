package cli

import (
	"context"
	"net/http"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("down", suite.FakeClock, func() {
	var env *bootstraptest.Env
	run := func(ctx context.Context, args ...string) outcome {
		stdout, stderr := gbytes.NewBuffer(), gbytes.NewBuffer()
		t := &tool{stdin: strings.NewReader(""), stdout: stdout, stderr: stderr, via: env.Config.SSH.Via, lookupURLs: []string{answering(caller)}}
		t.newClient = func(*rest.Config) (client.Client, error) { return env.Client, nil }
		code := t.execute(ctx, args)
		return outcome{code, string(stdout.Contents()), string(stderr.Contents())}
	}
	BeforeEach(func(ctx context.Context) {
		env = bootstraptest.New(GinkgoT(), bootstraptest.Options{Provider: bootstraptest.AWS, Bare: true})
		GinkgoT().Setenv("XDG_CACHE_HOME", GinkgoT().TempDir())
		GinkgoT().Setenv("KUBECONFIG", writeFile(GinkgoT().TempDir()+"/kubeconfig", `{current-context: a,
			contexts: [{name: a, context: {cluster: a, namespace: `+namespace+`}}], clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]}`))
		Expect(env.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})).To(Succeed())
		Expect(env.Client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "ssh-keypair"}, Data: map[string][]byte{"id_rsa": newKey()},
		})).To(Succeed())
	})

	DescribeTableSubtree("keeps the machines until a flag allows it,", func(form, confirmation string) {
		refusedWithout := func(ctx context.Context, flag string) {
			GinkgoHelper()
			Expect(run(ctx, "down", form, "--confirm", confirmation)).To(failWith(1, flag))
			Expect(run(ctx, "down", form, flag)).To(failWith(1, "--confirm "+confirmation))
			Expect(env.Machines()).To(HaveLen(2))
			Expect(run(ctx, "down", form, "--confirm", confirmation, flag)).To(succeed())
			Expect(env.Machines()).To(BeEmpty())
		}
		up := func(ctx context.Context, init bootstraptest.Handler) outcome {
			env.Handle("kubeadm init", init)
			return run(ctx, "up", "-d", manifests, "--skip-migration", "--", "kubeadm", "init")
		}

		It("after an init that has finished without a migration", func(ctx context.Context) {
			Expect(up(ctx, func(_ context.Context, p *bootstraptest.Process) int {
				p.Machine.WriteFile(adminKubeconfig, p.Machine.ServeAPI(6443, http.NotFoundHandler()), 0o600)
				return 0
			})).To(succeed())
			refusedWithout(ctx, "--force-running-cluster")
		})

		It("after an init that has failed and left a control plane", func(ctx context.Context) {
			Expect(up(ctx, bootstraptest.Exit(1, ""))).To(failWith(1, "--retry-init"))
			env.FailCheck("no-control-plane", "kube-apiserver is running")
			refusedWithout(ctx, "--force-running-cluster")
		})

		It("in a cluster that Gardener manages", func(ctx context.Context) {
			Expect(up(ctx, bootstraptest.Exit(1, ""))).To(failWith(1, "--retry-init"))
			Expect(env.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "garden"}})).To(Succeed())
			Expect(env.Client.Create(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "gardenlet"}})).To(Succeed())
			refusedWithout(ctx, "--allow-managed")
		})
	}, Entry("with --delete-machines", "--delete-machines", "root"), Entry("with --all", "--all", namespace))

	It("and status take the namespace from a Shoot's directory that has faults, but not its credentials", func(ctx context.Context) {
		env.Handle("/opt/bin/gardenadm init", bootstraptest.Exit(1, ""))
		Expect(run(ctx, "up", "-d", manifests)).To(failWith(1, "--retry-init"))
		dir := GinkgoT().TempDir()
		const core = "---\n{apiVersion: core.gardener.cloud/v1beta1, "
		writeFile(dir+"/a.yaml", core+"kind: Project, metadata: {name: dev}}\n"+core+"kind: Shoot, metadata: {name: root}}")
		Expect(run(ctx, "status", "-d", dir)).To(HaveField("Stdout", ContainSubstring(env.Machines()[0].Name)))
		Expect(run(ctx, "down", "--all", "--confirm", namespace, "-d", dir, "-n", "other")).To(failWith(1, "leave --namespace out"))

		second := writeFile(dir+"/b.yaml", core+"kind: Shoot, metadata: {name: second}}")
		Expect(run(ctx, "down", "--all", "--confirm", namespace, "-d", dir)).To(failWith(1, "read "+dir))
		Expect(os.Remove(second)).To(Succeed())

		Expect(run(ctx, "down", "--all", "--confirm", namespace, "-d", dir)).To(And(succeed(), HaveField("Stderr", ContainSubstring("The deployed credentials stay"))))
		Expect(env.Machines()).To(BeEmpty())
	})

	It("asks the machine after a failed init, and brings the directory's credentials", func(ctx context.Context) {
		env.Handle("/opt/bin/gardenadm init", bootstraptest.Exit(1, ""))
		Expect(run(ctx, "up", "-d", manifests)).To(failWith(1, "--retry-init"))
		env.FailCheck("no-control-plane", "kube-apiserver is running")
		Expect(run(ctx, "down", "--all", "--confirm", namespace)).To(failWith(1, "kube-apiserver is running"))
		Expect(env.Machines()).To(HaveLen(2))

		env.FailCheck("no-control-plane", "")
		dir := GinkgoT().TempDir()
		Expect(os.CopyFS(dir, os.DirFS(manifests))).To(Succeed())
		text, err := os.ReadFile(dir + "/worker.yaml")
		Expect(err).NotTo(HaveOccurred())
		writeFile(dir+"/worker.yaml", strings.Replace(string(text), "accessKeyID: none", "accessKeyID: corrected", 1))
		Expect(run(ctx, "down", "--all", "--confirm", namespace, "-d", dir)).To(succeed())
		Expect(env.Machines()).To(BeEmpty())
		var credentials corev1.Secret
		Expect(env.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "cloudprovider"}, &credentials)).To(Succeed())
		Expect(credentials.Data).To(HaveKeyWithValue("accessKeyID", BeEquivalentTo("corrected")))
	})
})
