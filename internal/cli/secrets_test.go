package cli

import (
	"context"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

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

// runningCluster is a fake cloud on which up has succeeded.
type runningCluster struct{ *bootstraptest.Env }

func newRunningCluster(ctx context.Context) runningCluster {
	GinkgoHelper()
	c := runningCluster{bootstraptest.New(GinkgoT(), bootstraptest.Options{Provider: bootstraptest.AWS, Bare: true})}
	c.Handle("", bootstraptest.Reply(""))
	c.Handle("my-init", func(_ context.Context, p *bootstraptest.Process) int {
		p.Machine.WriteFile(adminKubeconfig, p.Machine.ServeAPI(6443, http.NotFoundHandler()), 0o600)
		return 0
	})
	Expect(client.IgnoreAlreadyExists(c.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))).To(Succeed())
	Expect(c.Client.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "ssh-keypair"}, Data: map[string][]byte{"id_rsa": newKey()},
	})).To(Succeed())
	Expect(c.run(ctx, "up", "-d", manifests, "--skip-migration", "--", "my-init")).To(succeed())
	return c
}

func (c runningCluster) run(ctx context.Context, args ...string) outcome {
	GinkgoT().Setenv("KUBECONFIG", writeFile(GinkgoT().TempDir()+"/kubeconfig", `{current-context: a,
		contexts: [{name: a, context: {cluster: a, namespace: `+namespace+`}}], clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]}`))
	stdout, stderr := gbytes.NewBuffer(), gbytes.NewBuffer()
	t := &tool{stdin: strings.NewReader(""), stdout: stdout, stderr: stderr, via: c.Config.SSH.Via, lookupURLs: []string{answering(caller)}}
	t.newClient = func(*rest.Config) (client.Client, error) { return c.Client, nil }
	code := t.execute(ctx, args)
	return outcome{code, string(stdout.Contents()), string(stderr.Contents())}
}

func filesBelow(dir string) []string {
	GinkgoHelper()
	var files []string
	Expect(filepath.WalkDir(dir, func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			files = append(files, name)
		}
		return err
	})).To(Succeed())
	return files
}

var _ = Describe("The keys that ssh-config writes", suite.FakeClock, func() {
	var (
		cluster runningCluster
		cache   string
	)
	BeforeEach(func(ctx context.Context) {
		cache = GinkgoT().TempDir()
		GinkgoT().Setenv("XDG_CACHE_HOME", cache)
		GinkgoT().Setenv("HOME", cache)
		cluster = newRunningCluster(ctx)
	})

	It("stay in one private directory, which it names", func(ctx context.Context) {
		first := cluster.run(ctx, "ssh-config")
		Expect(cluster.run(ctx, "ssh-config")).To(succeedWith(Equal(first.Stdout)))
		files := filesBelow(cache)
		Expect(files).To(ConsistOf(HaveSuffix("machine-key"), HaveSuffix("bastion-key"), HaveSuffix("known_hosts")))
		Expect(os.Stat(filepath.Dir(files[0]))).To(HaveField("Mode()", os.ModeDir|0o700))
		Expect(first.Stderr).To(ContainSubstring(filepath.Dir(files[0])))
	})

	It("are not written by a call that fails", func(ctx context.Context) {
		Expect(cluster.run(ctx, "ssh-config", "--key-dir", cache+"/${HOME}")).To(failWith(1, "cannot be written into an ssh_config"))
		Expect(os.ReadDir(cache)).To(BeEmpty())
	})

	It("leave the host keys that an earlier call wrote for other machines", func(ctx context.Context) {
		name := cluster.Machines()[0].Name
		writeFile(cache+"/known_hosts", "other-pool ssh-ed25519 AAAA\n"+name+" ssh-ed25519 outdated")
		Expect(cluster.run(ctx, "ssh-config", "--key-dir", cache)).To(succeed())
		Expect(os.ReadFile(cache + "/known_hosts")).To(And(
			ContainSubstring("other-pool ssh-ed25519 AAAA\n"), ContainSubstring(name+" "), Not(ContainSubstring("outdated"))))
	})

	DescribeTable("go with down, unless they are another cluster's or in --key-dir", func(ctx context.Context, flags string) {
		Expect(newRunningCluster(ctx).run(ctx, "ssh-config")).To(succeed())
		Expect(cluster.run(ctx, "ssh-config", "--key-dir", cache+"/mine")).To(succeed())
		others := filesBelow(cache)
		Expect(cluster.run(ctx, "ssh-config")).To(succeed())
		Expect(filesBelow(cache)).To(HaveLen(len(others) + 3))
		Expect(cluster.run(ctx, strings.Fields("down "+flags)...)).To(succeed())
		Expect(filesBelow(cache)).To(Equal(others))
	}, Entry("alone", ""), Entry("with --all", "--all --force-running-cluster --confirm "+namespace))

	It("stay if down is refused", func(ctx context.Context) {
		Expect(cluster.run(ctx, "ssh-config")).To(succeed())
		Expect(cluster.run(ctx, "down", "--all", "--confirm", "no")).NotTo(succeed())
		Expect(filesBelow(cache)).To(HaveLen(3))
	})
})

var _ = Describe("diagnose", suite.FakeClock, func() {
	It("has no file open while it gathers, so a kill leaves nothing behind", func(ctx context.Context) {
		cluster, dir := newRunningCluster(ctx), GinkgoT().TempDir()
		seen := make(chan []string, len(cluster.Machines()))
		cluster.Handle("df", func(context.Context, *bootstraptest.Process) int {
			seen <- filesBelow(dir)
			return 0
		})
		Expect(cluster.run(ctx, "diagnose", dir+"/missing/report.tar.gz")).To(failWith(1, dir+"/missing"))
		Expect(seen).NotTo(Receive(), "a path that cannot be written is refused before the gathering")
		Expect(cluster.run(ctx, "diagnose", dir+"/report.tar.gz")).To(succeed())
		Expect(seen).To(Receive(BeEmpty()))
		Expect(filesBelow(dir)).To(ConsistOf(dir + "/report.tar.gz"))
	})
})
