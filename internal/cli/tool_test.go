package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("On a fake cloud, the tool", suite.FakeClock, func() {
	var w *fakeCloud
	BeforeEach(func() { w = newFakeCloud() })

	It("goes from manifests to a kubeconfig, and a rerun starts no second init", func(ctx context.Context) {
		w.Handle("install-gardenadm", bootstraptest.Reply("installed\n"))
		first := w.run(ctx, "up", "-d", manifests, "--kubeconfig-output", w.dir+"/admin.conf", "--before-init", "install-gardenadm", "-o", "json")
		machine := w.Machines()[0]
		Expect(first).To(succeedWith(MatchJSON(fmt.Sprintf(`{"namespace": %q, "machine": %q, "kubeconfigFile": %q}`, namespace, machine.Name, w.dir+"/admin.conf"))))
		Expect(first.Stderr).To(And(ContainSubstring("["+machine.Name+"] installed\n"), ContainSubstring("["+machine.Name+"] founded\n")))
		kubeconfig := machine.Files()[adminKubeconfig].Content
		Expect(os.ReadFile(w.dir + "/admin.conf")).To(BeEquivalentTo(kubeconfig))

		Expect(w.up(ctx, "--kubeconfig-output", "-")).To(succeedWith(Equal(kubeconfig)))
		Expect(w.run(ctx, "kubeconfig")).To(succeedWith(Equal(kubeconfig)))
		Expect(w.Commands()).To(HaveLen(2))
		Expect(w.bastions(ctx)).To(BeEmpty())

		var s diagnose.Status
		Expect(json.Unmarshal([]byte(w.run(ctx, "status", "-o", "json").Stdout), &s)).To(Succeed())
		Expect(s).To(And(HaveField("Phase", "Migrate Succeeded"), HaveField("InitMachine", machine.Name), HaveField("Machines", HaveLen(2))))
		Expect(w.run(ctx, "status")).To(succeedWith(MatchRegexp(`Init: +succeeded on ` + machine.Name)))
	})

	It("names the flag that starts a failed init again", func(ctx context.Context) {
		w.Handle("my-init", bootstraptest.Exit(3, "no etcd\n"))
		Expect(w.up(ctx, "--", "my-init")).To(failWith(1, "--retry-init"))
		w.Handle("my-init", bootstraptest.Reply(""))
		result := w.up(ctx, "--retry-init", "--log-format", "json", "--", "my-init")
		Expect(result).To(succeed())
		for line := range strings.Lines(result.Stderr) {
			Expect(json.Valid([]byte(line))).To(BeTrue(), line)
		}
	})

	It("names diagnose after a failed up, which names the cause, and keeps escape sequences from the terminal", func(ctx context.Context) {
		w.Handle("", bootstraptest.Reply(""))
		w.Handle("my-init", bootstraptest.Exit(3, "no \x1b]0;title\aetcd\n"))
		failed := w.up(ctx, "-o", "json", "--ssh-user", "gardener", "--", "my-init")
		Expect(failed).To(failWith(1, "gardenboot diagnose -n "+namespace+" --ssh-user gardener\n"))
		var f failure
		Expect(json.Unmarshal([]byte(failed.Stdout), &f)).To(Succeed())
		Expect(f).To(And(HaveField("Error", ContainSubstring("init has failed")), HaveField("Advice", ContainSubstring("--retry-init")), HaveField("ExitCode", 1)))

		found := w.run(ctx, "diagnose", w.dir+"/report.tar.gz")
		Expect(found).To(succeedWith(MatchRegexp(`^Likely cause: Init has failed .* status 3.*etcd\n`)))
		Expect(os.Stat(w.dir + "/report.tar.gz")).To(HaveField("Mode()", os.FileMode(0o600)))
		Expect(failed.Stderr + found.Stdout).To(And(ContainSubstring("title"), Not(ContainSubstring("\x1b"))))

		w.answer = "" // so there is no Bastion
		Expect(w.run(ctx, "diagnose", w.dir+"/report.tar.gz", "-o", "json")).To(succeedWith(And(ContainSubstring(`"cause": "Init has failed`), ContainSubstring("--bastion-ingress-cidr"))))
	})

	It("shows a Machine's error as text", func(ctx context.Context) {
		w.Fail(bootstraptest.Machines, "no \x1b[2J\u009bcapacity")
		for _, result := range []outcome{w.up(ctx), w.run(ctx, "status"), w.run(ctx, "status", "-o", "json"), w.run(ctx, "exec", "--all", "--", "true")} {
			Expect(result.Stdout + result.Stderr).To(And(ContainSubstring("capacity"), Not(MatchRegexp(`[\x1b\x{9b}]`))))
		}
	})

	DescribeTable("gives one JSON document for a failure", func(ctx context.Context, line string, code int) {
		result := w.run(ctx, strings.Fields(line)...)
		var f failure
		Expect(json.Unmarshal([]byte(result.Stdout), &f)).To(Succeed(), result.Stdout)
		Expect(result).To(failWith(code, f.Error))
		Expect(f).To(And(HaveField("Error", Not(BeEmpty())), HaveField("ExitCode", code)))
	},
		Entry(nil, "status -o json", 1), Entry(nil, "status --wrong -ojson", 1), Entry(nil, "kubeconfig -o json", 1), Entry(nil, "nothing --output=json", 1),
		Entry(nil, "down --confirm a -o json", 1), Entry(nil, "exec -o json -- true", 255), Entry(nil, "plan -o json", 1),
	)

	It("takes no remote command's -o for its own", func(ctx context.Context) {
		Expect(w.run(ctx, "exec", "--", "kubectl", "-o", "json")).To(And(failWith(255, "no Worker"), HaveField("Stdout", "")))
	})

	It("watches from an empty namespace to a control plane, and shows no state twice", func(ctx context.Context) {
		watching, stop := context.WithCancel(ctx)
		watched := make(chan outcome)
		go func() { watched <- w.run(watching, "status", "--watch") }()
		time.Sleep(time.Minute)
		Expect(w.up(ctx)).To(succeed())
		time.Sleep(time.Minute)
		stop()
		result := <-watched
		Expect(result).To(succeedWith(HaveSuffix("gardenboot export DIR\n")))
		Expect(strings.Count(result.Stdout, "Nothing is deployed")).To(Equal(1))
	})

	It("prints a forward command that takes the way in that up took", func(ctx context.Context) {
		Expect(w.up(ctx, "--bastion-ingress-cidr", caller+"/32,192.0.2.0/24", "--known-hosts", w.dir+"/it's", "--allow-managed", "--update")).To(succeedWith(HaveSuffix(
			"gardenboot forward -n " + namespace + " --allow-managed --bastion-ingress-cidr " + caller + "/32 --bastion-ingress-cidr 192.0.2.0/24" +
				" --known-hosts '" + w.dir + `/it'\''s' --kubeconfig-output tunnel.conf` + "\n")))
	})

	It("says where the full tool is when it meets a Shoot without a Worker", func(ctx context.Context) {
		Expect(w.run(ctx, "plan", "-d", "../../examples/shoot")).To(failWith(1, "bootstrap/shoot/cmd/gardenboot"))
	})

	It("names the flag that skips a check", func(ctx context.Context) {
		w.FailCheck("clock", "wrong")
		Expect(w.up(ctx)).To(failWith(1, "--skip-check NAME"))
		Expect(w.run(ctx, "plan", "-d", manifests, "--skip-check", "clok")).To(failWith(1, `"clok" is none of`))
		Expect(w.up(ctx, "--skip-check", "clock")).To(succeed())
	})

	It("tears all down only when confirmed, and a running cluster only when forced", func(ctx context.Context) {
		Expect(w.up(ctx)).To(succeed())
		Expect(w.run(ctx, "down", "--all", "--confirm", namespace)).To(failWith(1, "--force-running-cluster"))
		unconfirmed := w.run(ctx, "down", "--all", "--force-running-cluster")
		Expect(unconfirmed).To(failWith(1, "--confirm "+namespace))
		Expect(unconfirmed.Stderr).To(ContainSubstring("  Machine " + namespace + "/" + w.Machines()[0].Name))
		Expect(w.Machines()).To(HaveLen(2))

		Expect(w.run(ctx, "down", "--all", "--force-running-cluster", "--confirm", namespace)).To(succeed())
		Expect(w.Machines()).To(BeEmpty())
		Expect(w.run(ctx, "down", "--all").Stderr).To(ContainSubstring("nothing to delete"))
	})

	It("lists an address once", func(ctx context.Context) {
		file := writeFile(w.dir+"/inventory.yaml", "{version: 1, machines: [{name: a, addresses: [{type: Hostname, address: b}, {type: InternalDNS, address: b}]}]}")
		Expect(w.run(ctx, "inventory", file)).To(succeedWith(HaveSuffix("   b\n")))
	})

	DescribeTable("gives up on an API server that is down, and names the cause", func(ctx context.Context, line string) {
		refused := &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
		w.Client = interceptor.NewClient(w.Client, interceptor.Funcs{
			Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
				return refused
			},
			List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return refused },
		})
		began := time.Now()
		Expect(w.run(ctx, strings.Fields(line)...)).To(And(failWith(1, "connection refused"), HaveField("Stderr", Not(ContainSubstring("--allow-managed")))))
		Expect(time.Since(began)).To(BeNumerically("<", time.Minute))
	}, Entry(nil, "kubeconfig"), Entry(nil, "status"), Entry(nil, "up -d "+manifests))

	It("ends at once when it is interrupted while the API server is silent", suite.RealClock, func(ctx context.Context) {
		ctx, interrupt := context.WithCancel(ctx)
		silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			interrupt()
			<-r.Context().Done()
		}))
		DeferCleanup(silent.Close)
		DeferCleanup(silent.CloseClientConnections)
		kubeconfig := writeFile(w.dir+"/silent", `{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: "`+silent.URL+`"}}]}`)
		stderr := gbytes.NewBuffer()
		t := &tool{stdout: io.Discard, stderr: stderr, newClient: newClient}
		Expect(t.execute(ctx, []string{"up", "-k", kubeconfig, "-d", manifests, "--no-bastion"})).To(Equal(130))
		Expect(string(stderr.Contents())).To(And(ContainSubstring(silent.URL), Not(ContainSubstring("allow-managed"))))
	}, SpecTimeout(time.Minute))

	It("prints its version", func(ctx context.Context) {
		Expect(w.run(ctx, "--version")).To(succeedWith(MatchRegexp(`^gardenboot version \S+\n$`)))
		// A test program does not record its modules, so hack/check-release.sh checks Gardener's version.
		Expect(w.run(ctx, "version")).To(succeedWith(MatchRegexp(`Variant: +worker-only.*\nGardener: +unknown\n$`)))
	})

	It("looks its address up by the way that SSH takes, and hides the proxy's password", func(ctx context.Context) {
		Expect(w.up(ctx, "--proxy", "http://me:sesame@127.0.0.1:1")).To(And(failWith(1, "HTTP proxy 127.0.0.1:1"), failWith(1, "set --bastion-ingress-cidr"),
			Not(failWith(1, "sesame"))))
		cmd := (&tool{}).upCommand()
		Expect(cmd.ParseFlags([]string{"--proxy", "http://me:sesame@p", "--jump", "a", "--inventory", "f"})).To(Succeed())
		Expect(loginArguments(cmd.Flags(), "n")).To(Equal("-n n --inventory f --jump a --proxy http://me:xxxxx@p"))
	})

	It("plans without a cluster or a look-up", func(ctx context.Context) {
		w.answer = "" // a look-up would fail
		Expect(w.run(ctx, "plan", "-d", manifests, "--skip-migration", "--", "my-init")).To(succeedWith(And(
			Not(ContainSubstring("Migrate")), MatchRegexp(`Deploy Bastion +Deploy Worker`))))
		Expect(w.run(ctx, "plan", "-d", manifests, "-o", "yaml")).To(succeedWith(ContainSubstring("name: Run init")))
		Expect(w.run(ctx, "plan", "-d", manifests, "-o", "mermaid")).To(succeedWith(HavePrefix("flowchart")))
		Expect(w.servers).To(BeEmpty())
	})

	It("admits the address that it looked up", func(ctx context.Context) {
		Expect(w.up(ctx, "--skip-bastion-deletion", "--public-ip-url", "http://127.0.0.1:1,"+answering(caller))).To(succeed())
		Expect(w.run(ctx, "bastions", "-A", "-o", "json")).To(succeedWith(ContainSubstring(`"` + caller + `/32"`)))
	})

	DescribeTable("stops, with nothing created, if the look-up gives", func(ctx context.Context, text string) {
		w.answer = text
		Expect(w.up(ctx)).To(failWith(1, "set --bastion-ingress-cidr"))
		var workers extensionsv1alpha1.WorkerList
		Expect(w.Client.List(ctx, &workers)).To(Succeed())
		Expect(workers.Items).To(BeEmpty())
		Expect(w.bastions(ctx)).To(BeEmpty())
	},
		Entry("nothing", ""), Entry("a login page", "<html>"), Entry("everyone", "0.0.0.0"), Entry("a range", "0.0.0.0/0"),
	)

	It("follows client-go's kubeconfig rules", func(ctx context.Context) {
		Expect(w.run(ctx, "status")).To(failWith(1, `namespace "`+namespace+`" has no Worker`))
		Expect(w.run(ctx, "status", "--context", "b")).To(failWith(1, `namespace "default" has no Worker`))
		Expect(w.servers).To(Equal([]string{"https://127.0.0.1:1", "https://127.0.0.1:2"}))
		Expect(w.run(ctx, "status", "-k", w.dir+"/missing")).To(failWith(1, w.dir+"/missing"))
	})

	DescribeTable("refuses", func(ctx context.Context, line string, code int, text string) {
		Expect(w.run(ctx, strings.Fields(line)...)).To(failWith(code, text))
	},
		Entry(nil, "up", 1, "--config-dir"),
		Entry(nil, "up "+manifests, 1, "the directory follows -d"),
		Entry(nil, "up -d "+manifests+" -n other", 1, "leave --namespace out"),
		Entry(nil, "up -d "+manifests+" --bastion-ingress-cidr "+caller, 1, "is not a range"),
		Entry(nil, "up -d "+manifests+" --kubeconfig-output - -o json", 1, "leave one out"),
		Entry(nil, "status -o xml", 1, "want one of text, json, yaml"),
		Entry(nil, "exec 0 uname -- -a", 255, "put -- before the command"),
		Entry(nil, "exec --serial -- true", 255, "or add --all"),
		Entry(nil, "cp --all main.go 0:a", 1, "leave one out"),
		Entry(nil, "export a --inventory b", 1, "add --namespace"),
		Entry(nil, "exec 0", 255, "name the program"),
		Entry(nil, "exec uname -a", 255, "its flags follow --"),
		Entry(nil, "plan -d nowhere", 1, "--config-dir: stat nowhere"),
		Entry(nil, "cp a", 1, "usage: gardenboot cp SOURCE TARGET"),
		Entry(nil, "cp a b", 1, "exactly one of"),
		Entry(nil, "cp --dry-run main.go :a", 1, "upload of a directory"),
		Entry(nil, "node initt", 1, "unknown command"),
		Entry(nil, "bastions remove other", 1, "bastions -A"),
		Entry(nil, "gardenlet deploy -f "+manifests+"/worker.yaml --chart c --garden-kubeconfig g", 1, "worker.yaml"),
	)
})
