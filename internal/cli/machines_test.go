package cli

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("On a fake cloud with machines, the tool", suite.FakeClock, func() {
	var w *fakeCloud
	BeforeEach(func(ctx context.Context) {
		w = newFakeCloud()
		w.Handle("my-init", bootstraptest.Reply(""))
		Expect(w.up(ctx, "--skip-migration", "--skip-bastion-deletion", "--", "my-init")).To(succeed())
	})
	last := func() bootstraptest.Command { return w.Commands()[len(w.Commands())-1] }

	It("runs a program as given, exits with its code, and leaves a kept Bastion", func(ctx context.Context) {
		w.Handle("check", bootstraptest.Exit(42, "bad\n"))
		GinkgoT().Setenv("TOKEN", "s3cret")
		w.stdin = "input"
		Expect(w.run(ctx, "exec", w.Machines()[1].Name, "--sudo", "-i", "-e", "TOKEN", "--", "check", "$(id) a")).To(Equal(outcome{Code: 42, Stderr: "bad\n"}))
		Expect(last()).To(And(HaveField("Machine", w.Machines()[1].Name), HaveField("Args", []string{"check", "$(id) a"}),
			HaveField("Env", []string{"TOKEN=s3cret"}), HaveField("Sudo", true), HaveField("Stdin", "input")))
		Expect(w.run(ctx, "ssh", "--", "check", "| wc")).To(HaveField("Code", 42))
		Expect(last().String()).To(Equal("check | wc"))
		Expect(w.run(ctx, "ssh", "nobody")).To(failWith(255, "no such machine"))
		Expect(w.bastions(ctx)).To(HaveLen(1))
	})

	It("runs on all, with each line's machine and the first failure's code", func(ctx context.Context) {
		a, b := w.Machines()[0].Name, w.Machines()[1].Name
		w.Handle("check", func(_ context.Context, p *bootstraptest.Process) int {
			_, _ = io.WriteString(p.Stdout, "seen")
			return map[string]int{b: 7}[p.Machine.Name]
		})
		result := w.run(ctx, "exec", "--all", "--", "check")
		Expect(result).To(failWith(7, b))
		Expect(slices.Collect(strings.Lines(result.Stdout))).To(ConsistOf("["+a+"] seen\n", "["+b+"] seen\n"))
		Expect(w.run(ctx, "__complete", "exec", "")).To(succeedWith(HavePrefix(a + "\n" + b + "\n")))
	})

	It("runs and copies on those that answer, and reports the rest", func(ctx context.Context) {
		a, b := w.Machines()[0], w.Machines()[1]
		w.Handle("true", bootstraptest.Reply("ran\n"))
		Expect(w.run(ctx, "cp", "--all", writeFile(w.dir+"/a", "content"), ":a")).To(succeed())
		a.Down()
		Expect(w.run(ctx, "exec", "--all", "--serial", "--keep-going", "--", "true")).To(And(failWith(255, "machine "+a.Name), HaveField("Stdout", "["+b.Name+"] ran\n")))
		Expect(w.run(ctx, "cp", "--all", ":a", w.dir+"/back")).To(failWith(1, "machine "+a.Name))
		Expect(os.ReadFile(w.dir + "/back/" + b.Name + "/a")).To(BeEquivalentTo("content"))
		Expect(a.Files()).To(HaveKey("/home/gardener/a"))
		Expect(w.run(ctx, "exec", "--all", "--pool", "other", "--", "true")).To(failWith(255, `"other"`))
	}, SpecTimeout(time.Minute))

	It("gives each machine its time, in turn if asked", func(ctx context.Context) {
		w.Handle("hang", func(ctx context.Context, _ *bootstraptest.Process) int { <-ctx.Done(); return 1 })
		for flag, want := range map[string]time.Duration{"": time.Minute, "--all": time.Minute, "--all --serial --keep-going": 2 * time.Minute} {
			began := time.Now()
			Expect(w.run(ctx, strings.Fields("exec --timeout 1m "+flag+" -- hang")...)).To(failWith(255, "--timeout 1m0s has passed"))
			Expect(time.Since(began)).To(BeNumerically("~", want, 10*time.Second))
		}
	}, SpecTimeout(time.Minute))

	It("exports, for the owner alone, into no directory that is in use", func(ctx context.Context) {
		Expect(os.Chmod(w.dir, 0o755)).To(Succeed())
		Expect(w.run(ctx, "export", w.dir)).To(failWith(1, "export to a new directory"))
		Expect(os.Mkdir(w.dir+"/saved", 0o755)).To(Succeed())
		for range 2 {
			Expect(w.run(ctx, "export", w.dir+"/saved")).To(succeedWith(ContainSubstring("log in to " + w.Machines()[0].Name)))
		}
		Expect(os.Stat(w.dir + "/saved")).To(HaveField("Mode()", os.ModeDir|0o700))
		for _, name := range []string{"inventory.yaml", "known_hosts", "ssh-key", "kubeconfig"} {
			Expect(os.Stat(w.dir + "/saved/" + name)).To(HaveField("Mode()", os.FileMode(0o600)))
		}
		Expect(w.run(ctx, "inventory", w.dir+"/saved/inventory.yaml")).To(succeedWith(ContainSubstring(w.Machines()[1].Name)))
	})

	It("reaches a machine while another is down", func(ctx context.Context) {
		w.Handle("true", bootstraptest.Reply(""))
		w.Machines()[0].Down()
		Expect(w.run(ctx, "exec", w.Machines()[1].Name, "--", "true")).To(succeed())
	}, SpecTimeout(time.Minute))

	It("makes no Bastion for an unknown machine, and removes one that it made", func(ctx context.Context) {
		w.Handle("true", bootstraptest.Reply(""))
		Expect(w.run(ctx, "down")).To(succeed())
		heal := w.Fail(bootstraptest.Bastions, "made", gardencorev1beta1.ErrorInfraQuotaExceeded)
		Expect(w.run(ctx, "ssh", "2")).To(failWith(255, "\n  "+w.Machines()[1].Name))
		heal()
		Expect(w.run(ctx, "exec", "--", "true")).To(succeed())
		Expect(w.bastions(ctx)).To(BeEmpty())
	}, SpecTimeout(time.Minute))

	It("offers the cluster's key beside a named one", func(ctx context.Context) {
		w.Handle("true", bootstraptest.Reply(""))
		key := writeFile(w.dir+"/other-key", string(newKey()))
		Expect(w.run(ctx, "exec", "--ssh-key", key, "--", "true")).To(succeed())
		Expect(w.run(ctx, "ssh-config", "--ssh-key", key, "--key-dir", w.dir)).To(succeedWith(ContainSubstring(`/machine-key"` + "\n" + `  IdentityFile "` + key)))
	}, SpecTimeout(time.Minute))

	DescribeTable("enters a cluster that Gardener manages only with the flag", func(ctx context.Context, which string) {
		w.Handle("true", bootstraptest.Reply(""))
		Expect(w.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "garden"}})).To(Succeed())
		Expect(w.Client.Create(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "gardenlet"}})).To(Succeed())
		Expect(w.run(ctx, "exec", which, "--", "true")).To(failWith(255, "add --allow-managed"))
		Expect(w.run(ctx, "exec", which, "--allow-managed", "--", "true")).To(succeed())
	}, Entry("for one machine", "--sudo"), Entry("for all", "--all"))

	It("takes ~ for the login's home, and names the flag for a path of root's", func(ctx context.Context) {
		file := writeFile(w.dir+"/a", "content")
		Expect(w.run(ctx, "cp", file, ":~/b")).To(succeed())
		Expect(w.Machines()[0].Files()).To(HaveKey("/home/gardener/b"))
		Expect(w.run(ctx, "cp", file, ":/etc/b")).To(failWith(1, "add --sudo"))
	})

	It("copies files and trees both ways", func(ctx context.Context) {
		file := writeFile(w.dir+"/tree/sub/a", "content")
		Expect(w.run(ctx, "cp", "--sudo", "--dry-run", w.dir+"/tree", ":/opt/tree")).To(succeedWith(ContainSubstring(`create "sub/a"`)))
		Expect(w.Machines()[0].Files()).NotTo(HaveKey("/opt/tree"))
		Expect(w.run(ctx, "cp", "--sudo", w.dir+"/tree", ":/opt/tree")).To(succeed())
		Expect(w.run(ctx, "cp", "--sudo", file, w.Machines()[0].Name+":/opt/tree")).To(succeed())
		Expect(w.run(ctx, "cp", "--sudo", ":/opt/tree", w.dir+"/back")).To(succeed())
		Expect(w.run(ctx, "cp", "--sudo", ":/opt/tree/a", w.dir)).To(succeed())
		Expect(w.run(ctx, "cp", "--sudo", ":/opt/missing", w.dir+"/a")).To(failWith(1, "No such file"))
		for _, name := range []string{"/back/sub/a", "/back/a", "/a"} {
			Expect(os.ReadFile(w.dir + name)).To(BeEquivalentTo("content"))
		}
	})

	It("refuses a path that an ssh_config would read as more than text", func(ctx context.Context) {
		Expect(w.run(ctx, "ssh-config", "--key-dir", w.dir+"/${HOME}")).To(And(failWith(1, "cannot be written into an ssh_config"), HaveField("Stdout", "")))
	})

	It("removes the Bastion, and machines only on a confirmed request", func(ctx context.Context) {
		w.stdin = "root\n" // not typed at a terminal
		Expect(w.run(ctx, "down", "--delete-machines", "--force-running-cluster")).To(failWith(1, "--confirm root"))
		Expect(w.run(ctx, "down", "--delete-machines", "--force-running-cluster", "--confirm", "yes")).To(failWith(1, "nothing was deleted"))
		Expect(w.bastions(ctx)).To(HaveLen(1))
		Expect(w.run(ctx, "down")).To(succeed())
		Expect(w.bastions(ctx)).To(BeEmpty())
		Expect(w.Machines()).To(HaveLen(2))
		Expect(w.run(ctx, "down", "--delete-machines", "--force-running-cluster", "--confirm", "root")).To(succeed())
		Expect(w.Machines()).To(BeEmpty())
	})

	It("never deletes a Worker after its migration", func(ctx context.Context) {
		Expect(w.up(ctx, "--skip-bastion-deletion")).To(succeed())
		Expect(w.run(ctx, "down", "--delete-machines", "--confirm", "root")).To(failWith(1, "handed over"))
		Expect(w.run(ctx, "status")).To(succeedWith(ContainSubstring("Migrate Succeeded")))
		Expect(w.run(ctx, "bastions", "remove", "root")).To(succeed())
		Expect(w.bastions(ctx)).To(BeEmpty())
	})
})
