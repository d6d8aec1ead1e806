package cli

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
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

// trio is a fake cloud on which up makes three machines.
type trio struct {
	*bootstraptest.Env
	dir, stdin string
}

func newTrio(ctx context.Context) *trio {
	w := &trio{dir: GinkgoT().TempDir()}
	w.Env = bootstraptest.New(GinkgoT(), bootstraptest.Options{Provider: bootstraptest.AWS, Bare: true, Boot: func(m *bootstraptest.Machine) {
		m.WriteFile(adminKubeconfig, m.ServeAPI(6443, http.NotFoundHandler()), 0o600)
	}})
	w.Handle("", bootstraptest.Reply(""))
	w.Handle("test -d", func(_ context.Context, p *bootstraptest.Process) int {
		return map[bool]int{false: 1}[p.Machine.Files()[p.Command.Args[2]].Mode.IsDir()]
	})
	w.useNamespace(namespace)
	Expect(os.CopyFS(w.dir+"/manifests", os.DirFS(manifests))).To(Succeed())
	worker := string(must(os.ReadFile(w.dir + "/manifests/worker.yaml")))
	writeFile(w.dir+"/manifests/worker.yaml", strings.Replace(worker, "minimum: 1\n      maximum: 1", "minimum: 2\n      maximum: 2", 1))
	// With a stored key, up makes no RSA key, which would take most of a spec's time.
	Expect(w.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})).To(Succeed())
	Expect(w.Client.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "ssh-keypair"}, Data: map[string][]byte{"id_rsa": newKey()},
	})).To(Succeed())
	return w
}

// useNamespace sets the namespace of the kubeconfig's context.
func (w *trio) useNamespace(name string) {
	GinkgoT().Setenv("KUBECONFIG", writeFile(w.dir+"/kubeconfig", `{current-context: a,
		contexts: [{name: a, context: {cluster: a, namespace: "`+name+`"}}], clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]}`))
}

func (w *trio) run(ctx context.Context, args ...string) outcome {
	stdout, stderr := gbytes.NewBuffer(), gbytes.NewBuffer()
	t := &tool{stdin: strings.NewReader(w.stdin), stdout: stdout, stderr: stderr, via: w.Config.SSH.Via, lookupURLs: []string{answering(caller)}}
	t.newClient = func(*rest.Config) (client.Client, error) { return w.Client, nil }
	code := t.execute(ctx, args)
	return outcome{code, string(stdout.Contents()), string(stderr.Contents())}
}

// up runs the init command my-init, which fails unless a spec handles it. So no spec
// depends on what follows init.
func (w *trio) up(ctx context.Context, flags ...string) outcome {
	return w.run(ctx, append(append([]string{"up", "-d", w.dir + "/manifests", "--skip-migration"}, flags...), "--", "my-init")...)
}

// start brings the machines up, and leaves init failed.
func (w *trio) start(ctx context.Context) (a, b, c *bootstraptest.Machine) {
	GinkgoHelper()
	w.Handle("my-init", bootstraptest.Exit(3, "no \x1b]0;title\aetcd\n"))
	Expect(w.up(ctx)).To(failWith(1, "init has failed"))
	machines := w.Machines()
	Expect(machines).To(HaveLen(3))
	return machines[0], machines[1], machines[2]
}

// ranOn returns the machines on which program was started, in order.
func (w *trio) ranOn(program string) (machines []string) {
	for _, command := range w.Commands() {
		if command.Args[0] == program {
			machines = append(machines, command.Machine)
		}
	}
	return machines
}

var _ = Describe("On three machines, the tool", suite.FakeClock, func() {
	var (
		w       *trio
		a, b, c *bootstraptest.Machine
	)
	BeforeEach(func(ctx context.Context) {
		w = newTrio(ctx)
		a, b, c = w.start(ctx)
	})
	resultsOf := func(o outcome) []machineResult {
		GinkgoHelper()
		var document struct {
			Machines []machineResult
			ExitCode int
		}
		Expect(json.Unmarshal([]byte(o.Stdout), &document)).To(Succeed(), o.Stdout+o.Stderr)
		Expect(document.ExitCode).To(Equal(o.Code))
		return document.Machines
	}
	end := func(m *bootstraptest.Machine) string { return m.Name[len(m.Name)-8:] }
	with := func(outcome string) OmegaMatcher { return HaveField("Outcome", BeEquivalentTo(outcome)) }

	It("stops a serial run at the first failure, and gives each machine's result", func(ctx context.Context) {
		w.Handle("restart", func(_ context.Context, p *bootstraptest.Process) int {
			_, _ = io.WriteString(p.Stdout, "on "+p.Machine.Name)
			return map[string]int{b.Name: 7}[p.Machine.Name]
		})
		result := w.run(ctx, "exec", "--all", "--serial", "-o", "json", "--", "restart")
		Expect(result).To(failWith(7, "add --keep-going"))
		Expect(resultsOf(result)).To(Equal([]machineResult{
			{Machine: a.Name, Outcome: "succeeded", ExitCode: new(0), Stdout: "on " + a.Name},
			{Machine: b.Name, Outcome: "failed", ExitCode: new(7), Stdout: "on " + b.Name, Error: "exit status 7"},
			{Machine: c.Name, Outcome: "skipped", Error: "skipped after the failure on " + b.Name},
		}))
		Expect(w.run(ctx, "exec", "--all", "--serial", "--keep-going", "--", "restart")).To(HaveField("Code", 7))
		Expect(w.ranOn("restart")).To(Equal([]string{a.Name, b.Name, a.Name, b.Name, c.Name}))
	})

	It("touches one machine alone if the check fails, and does not pass the check's code off as the program's", func(ctx context.Context) {
		w.Handle("healthy", bootstraptest.Exit(4, "not yet\n"))
		Expect(w.run(ctx, "exec", "--all", "--wait-for", "healthy", "--wait-timeout", "5s", "--", "restart")).To(failWith(255, "not yet"))
		Expect(w.ranOn("restart")).To(Equal([]string{a.Name}))
	})

	It("takes a list of parts in its order, and no number", func(ctx context.Context) {
		Expect(w.run(ctx, "exec", end(c)+","+end(a), "--serial", "--", "restart")).To(succeed())
		Expect(w.run(ctx, "exec", "1", "--", "restart")).To(failWith(255, "is a number"))
		Expect(w.run(ctx, "exec", end(b)+",0", "--", "restart")).To(failWith(255, "is a number"))
		Expect(w.run(ctx, "exec", end(b)+",", "--", "restart")).To(failWith(255, "no such machine"))
		Expect(w.ranOn("restart")).To(Equal([]string{c.Name, a.Name}))

		copied := w.run(ctx, "cp", "-o", "json", writeFile(w.dir+"/a", "content"), end(a)+","+end(b)+":a")
		Expect(resultsOf(copied)).To(HaveExactElements(with("succeeded"), with("succeeded")))
		Expect(b.Files()).To(HaveKey("/home/gardener/a"))
		Expect(c.Files()).NotTo(HaveKey("/home/gardener/a"))
	})

	It("bounds the output in a result", func(ctx context.Context) {
		w.Handle("flood", bootstraptest.Reply(strings.Repeat("x", maxKeptOutput+1)))
		Expect(resultsOf(w.run(ctx, "exec", a.Name, "--serial", "-o", "json", "--", "flood"))).To(HaveExactElements(
			And(HaveField("Stdout", HaveLen(maxKeptOutput)), HaveField("Truncated", true))))
	})

	It("reboots all, but none while one is down", func(ctx context.Context) {
		Expect(w.run(ctx, "reboot", "--all")).To(succeedWith(MatchRegexp(`(?s)(succeeded.*){3}`)))
		c.Down()
		Expect(resultsOf(w.run(ctx, "reboot", "--all", "-o", "json"))).To(HaveExactElements(with("skipped"), with("skipped"), with("unreachable")))
		Expect(w.run(ctx, "reboot", a.Name)).To(failWith(1, "machine "+c.Name))
		Expect(w.run(ctx, "reboot", a.Name, b.Name, "--keep-going")).To(succeed())
	})

	It("prints the latest init's output as text, follows it, and does not reboot under it", func(ctx context.Context) {
		Expect(w.run(ctx, "logs")).To(And(failWith(1, "exit status 3"), failWith(1, "run up with --retry-init"), HaveField("Stdout", And(ContainSubstring("etcd\n"), Not(ContainSubstring("\x1b"))))))
		Expect(w.run(ctx, "logs", c.Name)).To(failWith(1, "init was not started on "+c.Name))

		w.Handle("my-init", func(_ context.Context, p *bootstraptest.Process) int {
			_, _ = io.WriteString(p.Stdout, "begun\n")
			time.Sleep(5 * time.Minute)
			_, _ = io.WriteString(p.Stdout, "ended")
			return 0
		})
		interrupted, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		Expect(w.up(interrupted, "--retry-init")).To(HaveField("Code", 130))
		Expect(w.run(ctx, "reboot", a.Name)).To(failWith(1, "init is running"))
		Expect(w.run(ctx, "logs")).To(succeedWith(Equal("[" + a.Name + "] begun\n[" + a.Name + "] ended\n")))
	})

	It("refuses flags that would leave a roll unguarded", func(ctx context.Context) {
		for line, text := range map[string]string{
			"reboot":                               "or add --all",
			"exec --all --parallel 0 -- restart":   "1 or more",
			"exec --all --wait-for= -- restart":    "--wait-for is empty",
			"exec --all --wait-timeout 1m -- true": "goes with --wait-for",
			"exec --all -i -- restart":             "--stdin is for one machine",
		} {
			Expect(w.run(ctx, strings.Fields(line)...).Stderr).To(ContainSubstring(text), line)
		}
		Expect(w.ranOn("restart")).To(BeEmpty())
	})
})
