package cli

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

const (
	manifests = "testdata/manifests"
	namespace = "shoot--dev--root"
	caller    = "203.0.113.7" // as the fake cloud sees us; never dialled
)

func newKey() []byte {
	_, private, err := ed25519.GenerateKey(nil)
	Expect(err).NotTo(HaveOccurred())
	block, err := ssh.MarshalPrivateKey(private, "")
	Expect(err).NotTo(HaveOccurred())
	return pem.EncodeToMemory(block)
}

// lookup plays a service for public addresses, and answers with its query. It
// runs outside the specs, whose fake clock would stand still while it listens.
var lookup *httptest.Server

var _ = BeforeSuite(func() {
	lookup = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.FormValue("answer")) }))
	DeferCleanup(lookup.Close)
})

func answering(text string) string { return lookup.URL + "?answer=" + url.QueryEscape(text) }

var _ = Describe("On a fake cloud, the tool", suite.FakeClock, func() {
	var (
		env         *bootstraptest.Env
		dir, answer string
		servers     []string
		stdin       string
	)
	BeforeEach(func() {
		env = bootstraptest.New(GinkgoT(), bootstraptest.Options{Provider: bootstraptest.AWS, Bare: true, Boot: func(m *bootstraptest.Machine) {
			m.WriteFile(adminKubeconfig, m.ServeAPI(6443, http.NotFoundHandler()), 0o600)
		}})
		env.Handle("/opt/bin/gardenadm init", bootstraptest.Reply("founded\n"))
		env.Handle("sh -c", bootstraptest.Reply("")) // cp asks for the permissions of an existing file
		env.Handle("test -d", func(_ context.Context, p *bootstraptest.Process) int {
			return map[bool]int{false: 1}[p.Machine.Files()[p.Command.Args[2]].Mode.IsDir()]
		})
		dir, answer, servers, stdin = GinkgoT().TempDir(), caller, nil, ""
		GinkgoT().Setenv("KUBECONFIG", writeFile(dir+"/kubeconfig", `{current-context: a,
			contexts: [{name: a, context: {cluster: a, namespace: `+namespace+`}}, {name: b, context: {cluster: b}}],
			clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}, {name: b, cluster: {server: "https://127.0.0.1:2"}}]}`))
	})
	run := func(ctx context.Context, args ...string) outcome {
		stdout, stderr := gbytes.NewBuffer(), gbytes.NewBuffer()
		t := &tool{stdin: strings.NewReader(stdin), stdout: stdout, stderr: stderr, via: env.Config.SSH.Via, lookupURLs: []string{answering(answer)}}
		t.newClient = func(config *rest.Config) (client.Client, error) {
			servers = append(servers, config.Host)
			return env.Client, nil
		}
		code := t.execute(ctx, args)
		return outcome{code, string(stdout.Contents()), string(stderr.Contents())}
	}
	up := func(ctx context.Context, more ...string) outcome {
		// With a stored key, up makes no RSA key, which would take most of a spec's time.
		Expect(client.IgnoreAlreadyExists(env.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))).To(Succeed())
		Expect(client.IgnoreAlreadyExists(env.Client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "ssh-keypair"}, Data: map[string][]byte{"id_rsa": newKey()},
		}))).To(Succeed())
		return run(ctx, append([]string{"up", "-d", manifests}, more...)...)
	}
	bastions := func(ctx context.Context) ([]bastion.Info, error) { return bastion.List(ctx, env.Client, "") }

	It("goes from manifests to a kubeconfig, and a rerun starts no second init", func(ctx context.Context) {
		env.Handle("install-gardenadm", bootstraptest.Reply("installed\n"))
		first := run(ctx, "up", "-d", manifests, "--kubeconfig-output", dir+"/admin.conf", "--before-init", "install-gardenadm", "-o", "json")
		machine := env.Machines()[0]
		Expect(first).To(succeedWith(MatchJSON(fmt.Sprintf(`{"namespace": %q, "machine": %q, "kubeconfigFile": %q}`, namespace, machine.Name, dir+"/admin.conf"))))
		Expect(first.Stderr).To(And(ContainSubstring("["+machine.Name+"] installed\n"), ContainSubstring("["+machine.Name+"] founded\n")))
		kubeconfig := machine.Files()[adminKubeconfig].Content
		Expect(os.ReadFile(dir + "/admin.conf")).To(BeEquivalentTo(kubeconfig))

		Expect(up(ctx, "--kubeconfig-output", "-")).To(succeedWith(Equal(kubeconfig)))
		Expect(run(ctx, "kubeconfig")).To(succeedWith(Equal(kubeconfig)))
		Expect(env.Commands()).To(HaveLen(2))
		Expect(bastions(ctx)).To(BeEmpty())

		var s diagnose.Status
		Expect(json.Unmarshal([]byte(run(ctx, "status", "-o", "json").Stdout), &s)).To(Succeed())
		Expect(s).To(And(HaveField("Phase", "Migrate Succeeded"), HaveField("InitMachine", machine.Name), HaveField("Machines", HaveLen(2))))
		Expect(run(ctx, "status")).To(succeedWith(MatchRegexp(`Init: +succeeded on ` + machine.Name)))
	})

	It("names the flag that starts a failed init again", func(ctx context.Context) {
		env.Handle("my-init", bootstraptest.Exit(3, "no etcd\n"))
		Expect(up(ctx, "--", "my-init")).To(failWith(1, "--retry-init"))
		env.Handle("my-init", bootstraptest.Reply(""))
		result := up(ctx, "--retry-init", "--log-format", "json", "--", "my-init")
		Expect(result).To(succeed())
		for line := range strings.Lines(result.Stderr) {
			Expect(json.Valid([]byte(line))).To(BeTrue(), line)
		}
	})

	It("names diagnose after a failed up, which names the cause, and keeps escape sequences from the terminal", func(ctx context.Context) {
		env.Handle("", bootstraptest.Reply(""))
		env.Handle("my-init", bootstraptest.Exit(3, "no \x1b]0;title\aetcd\n"))
		failed := up(ctx, "-o", "json", "--ssh-user", "gardener", "--", "my-init")
		Expect(failed).To(failWith(1, "gardenboot diagnose -n "+namespace+" --ssh-user gardener\n"))
		var f failure
		Expect(json.Unmarshal([]byte(failed.Stdout), &f)).To(Succeed())
		Expect(f).To(And(HaveField("Error", ContainSubstring("init has failed")), HaveField("Advice", ContainSubstring("--retry-init")), HaveField("ExitCode", 1)))

		found := run(ctx, "diagnose", dir+"/report.tar.gz")
		Expect(found).To(succeedWith(MatchRegexp(`^Likely cause: Init has failed .* status 3.*etcd\n`)))
		Expect(os.Stat(dir + "/report.tar.gz")).To(HaveField("Mode()", os.FileMode(0o600)))
		Expect(failed.Stderr + found.Stdout).To(And(ContainSubstring("title"), Not(ContainSubstring("\x1b"))))

		answer = "" // so there is no Bastion
		Expect(run(ctx, "diagnose", dir+"/report.tar.gz", "-o", "json")).To(succeedWith(And(ContainSubstring(`"cause": "Init has failed`), ContainSubstring("--bastion-ingress-cidr"))))
	})

	It("shows a Machine's error as text", func(ctx context.Context) {
		env.Fail(bootstraptest.Machines, "no \x1b[2J\u009bcapacity")
		for _, result := range []outcome{up(ctx), run(ctx, "status"), run(ctx, "status", "-o", "json"), run(ctx, "exec", "--all", "--", "true")} {
			Expect(result.Stdout + result.Stderr).To(And(ContainSubstring("capacity"), Not(MatchRegexp(`[\x1b\x{9b}]`))))
		}
	})

	DescribeTable("gives one JSON document for a failure", func(ctx context.Context, line string, code int) {
		result := run(ctx, strings.Fields(line)...)
		var f failure
		Expect(json.Unmarshal([]byte(result.Stdout), &f)).To(Succeed(), result.Stdout)
		Expect(result).To(failWith(code, f.Error))
		Expect(f).To(And(HaveField("Error", Not(BeEmpty())), HaveField("ExitCode", code)))
	},
		Entry(nil, "status -o json", 1), Entry(nil, "status --wrong -ojson", 1), Entry(nil, "kubeconfig -o json", 1), Entry(nil, "nothing --output=json", 1),
		Entry(nil, "down --confirm a -o json", 1), Entry(nil, "exec -o json -- true", 255), Entry(nil, "plan -o json", 1),
	)

	It("takes no remote command's -o for its own", func(ctx context.Context) {
		Expect(run(ctx, "exec", "--", "kubectl", "-o", "json")).To(And(failWith(255, "no Worker"), HaveField("Stdout", "")))
	})

	It("watches from an empty namespace to a control plane, and shows no state twice", func(ctx context.Context) {
		watching, stop := context.WithCancel(ctx)
		watched := make(chan outcome)
		go func() { watched <- run(watching, "status", "--watch") }()
		time.Sleep(time.Minute)
		Expect(up(ctx)).To(succeed())
		time.Sleep(time.Minute)
		stop()
		result := <-watched
		Expect(result).To(succeedWith(HaveSuffix("gardenboot export DIR\n")))
		Expect(strings.Count(result.Stdout, "Nothing is deployed")).To(Equal(1))
	})

	It("prints a forward command that takes the way in that up took", func(ctx context.Context) {
		Expect(up(ctx, "--bastion-ingress-cidr", caller+"/32,192.0.2.0/24", "--known-hosts", dir+"/it's", "--allow-managed", "--update")).To(succeedWith(HaveSuffix(
			"gardenboot forward -n " + namespace + " --allow-managed --bastion-ingress-cidr " + caller + "/32 --bastion-ingress-cidr 192.0.2.0/24" +
				" --known-hosts '" + dir + `/it'\''s' --kubeconfig-output tunnel.conf` + "\n")))
	})

	It("says where the full tool is when it meets a Shoot without a Worker", func(ctx context.Context) {
		Expect(run(ctx, "plan", "-d", "../../examples/shoot")).To(failWith(1, "bootstrap/shoot/cmd/gardenboot"))
	})

	It("names the flag that skips a check", func(ctx context.Context) {
		env.FailCheck("clock", "wrong")
		Expect(up(ctx)).To(failWith(1, "--skip-check NAME"))
		Expect(run(ctx, "plan", "-d", manifests, "--skip-check", "clok")).To(failWith(1, `"clok" is none of`))
		Expect(up(ctx, "--skip-check", "clock")).To(succeed())
	})

	It("tears all down only when confirmed, and a running cluster only when forced", func(ctx context.Context) {
		Expect(up(ctx)).To(succeed())
		Expect(run(ctx, "down", "--all", "--confirm", namespace)).To(failWith(1, "--force-running-cluster"))
		unconfirmed := run(ctx, "down", "--all", "--force-running-cluster")
		Expect(unconfirmed).To(failWith(1, "--confirm "+namespace))
		Expect(unconfirmed.Stderr).To(ContainSubstring("  Machine " + namespace + "/" + env.Machines()[0].Name))
		Expect(env.Machines()).To(HaveLen(2))

		Expect(run(ctx, "down", "--all", "--force-running-cluster", "--confirm", namespace)).To(succeed())
		Expect(env.Machines()).To(BeEmpty())
		Expect(run(ctx, "down", "--all").Stderr).To(ContainSubstring("nothing to delete"))
	})

	It("lists an address once", func(ctx context.Context) {
		file := writeFile(dir+"/inventory.yaml", "{version: 1, machines: [{name: a, addresses: [{type: Hostname, address: b}, {type: InternalDNS, address: b}]}]}")
		Expect(run(ctx, "inventory", file)).To(succeedWith(HaveSuffix("   b\n")))
	})

	DescribeTable("gives up on an API server that is down, and names the cause", func(ctx context.Context, line string) {
		refused := &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
		env.Client = interceptor.NewClient(env.Client, interceptor.Funcs{
			Get: func(context.Context, client.WithWatch, client.ObjectKey, client.Object, ...client.GetOption) error {
				return refused
			},
			List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return refused },
		})
		began := time.Now()
		Expect(run(ctx, strings.Fields(line)...)).To(And(failWith(1, "connection refused"), HaveField("Stderr", Not(ContainSubstring("--allow-managed")))))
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
		kubeconfig := writeFile(dir+"/silent", `{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: "`+silent.URL+`"}}]}`)
		stderr := gbytes.NewBuffer()
		t := &tool{stdout: io.Discard, stderr: stderr, newClient: newClient}
		Expect(t.execute(ctx, []string{"up", "-k", kubeconfig, "-d", manifests, "--no-bastion"})).To(Equal(130))
		Expect(string(stderr.Contents())).To(And(ContainSubstring(silent.URL), Not(ContainSubstring("allow-managed"))))
	}, SpecTimeout(time.Minute))

	It("prints its version", func(ctx context.Context) {
		Expect(run(ctx, "--version")).To(succeedWith(MatchRegexp(`^gardenboot version \S+\n$`)))
	})

	It("looks its address up by the way that SSH takes, and hides the proxy's password", func(ctx context.Context) {
		Expect(up(ctx, "--proxy", "http://me:sesame@127.0.0.1:1")).To(And(failWith(1, "HTTP proxy 127.0.0.1:1"), failWith(1, "set --bastion-ingress-cidr"),
			Not(failWith(1, "sesame"))))
		cmd := (&tool{}).upCommand()
		Expect(cmd.ParseFlags([]string{"--proxy", "http://me:sesame@p", "--jump", "a"})).To(Succeed())
		Expect(loginArguments(cmd.Flags(), "n")).To(Equal("-n n --jump a --proxy http://me:xxxxx@p"))
	})

	It("plans without a cluster or a look-up", func(ctx context.Context) {
		answer = "" // a look-up would fail
		Expect(run(ctx, "plan", "-d", manifests, "--skip-migration", "--", "my-init")).To(succeedWith(And(
			ContainSubstring("Migrate extension resources (skipped)"), MatchRegexp(`Deploy Bastion +Deploy Worker`))))
		Expect(run(ctx, "plan", "-d", manifests, "-o", "yaml")).To(succeedWith(ContainSubstring("name: Run init")))
		Expect(run(ctx, "plan", "-d", manifests, "-o", "mermaid")).To(succeedWith(HavePrefix("flowchart")))
		Expect(servers).To(BeEmpty())
	})

	It("admits the address that it looked up", func(ctx context.Context) {
		Expect(up(ctx, "--skip-bastion-deletion", "--public-ip-url", "http://127.0.0.1:1,"+answering(caller))).To(succeed())
		Expect(run(ctx, "bastions", "-A", "-o", "json")).To(succeedWith(ContainSubstring(`"` + caller + `/32"`)))
	})

	DescribeTable("stops, with nothing created, if the look-up gives", func(ctx context.Context, text string) {
		answer = text
		Expect(up(ctx)).To(failWith(1, "set --bastion-ingress-cidr"))
		var workers extensionsv1alpha1.WorkerList
		Expect(env.Client.List(ctx, &workers)).To(Succeed())
		Expect(workers.Items).To(BeEmpty())
		Expect(bastions(ctx)).To(BeEmpty())
	},
		Entry("nothing", ""), Entry("a login page", "<html>"), Entry("everyone", "0.0.0.0"), Entry("a range", "0.0.0.0/0"),
	)

	It("follows client-go's kubeconfig rules", func(ctx context.Context) {
		Expect(run(ctx, "status")).To(failWith(1, `namespace "`+namespace+`" has no Worker`))
		Expect(run(ctx, "status", "--context", "b")).To(failWith(1, `namespace "default" has no Worker`))
		Expect(servers).To(Equal([]string{"https://127.0.0.1:1", "https://127.0.0.1:2"}))
		Expect(run(ctx, "status", "-k", dir+"/missing")).To(failWith(1, dir+"/missing"))
	})

	DescribeTable("refuses", func(ctx context.Context, line string, code int, text string) {
		Expect(run(ctx, strings.Fields(line)...)).To(failWith(code, text))
	},
		Entry(nil, "up", 1, "--config-dir"),
		Entry(nil, "up "+manifests, 1, "the directory follows -d"),
		Entry(nil, "up -d "+manifests+" -n other", 1, "leave --namespace out"),
		Entry(nil, "up -d "+manifests+" --bastion-ingress-cidr "+caller, 1, "is not a range"),
		Entry(nil, "up -d "+manifests+" --kubeconfig-output - -o json", 1, "leave one out"),
		Entry(nil, "status -o xml", 1, "want one of text, json, yaml"),
		Entry(nil, "exec 0 uname -- -a", 255, "put -- before the command"),
		Entry(nil, "exec --serial -- true", 255, "--serial goes with --all"),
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

	Context("with machines", func() {
		BeforeEach(func(ctx context.Context) {
			env.Handle("my-init", bootstraptest.Reply(""))
			Expect(up(ctx, "--skip-migration", "--skip-bastion-deletion", "--", "my-init")).To(succeed())
		})
		last := func() bootstraptest.Command { return env.Commands()[len(env.Commands())-1] }

		It("runs a program as given, exits with its code, and leaves a kept Bastion", func(ctx context.Context) {
			env.Handle("check", bootstraptest.Exit(42, "bad\n"))
			GinkgoT().Setenv("TOKEN", "s3cret")
			stdin = "input"
			Expect(run(ctx, "exec", "1", "--sudo", "-i", "-e", "TOKEN", "--", "check", "$(id) a")).To(Equal(outcome{Code: 42, Stderr: "bad\n"}))
			Expect(last()).To(And(HaveField("Machine", env.Machines()[1].Name), HaveField("Args", []string{"check", "$(id) a"}),
				HaveField("Env", []string{"TOKEN=s3cret"}), HaveField("Sudo", true), HaveField("Stdin", "input")))
			Expect(run(ctx, "ssh", "--", "check", "| wc")).To(HaveField("Code", 42))
			Expect(last().String()).To(Equal("check | wc"))
			Expect(run(ctx, "ssh", "nobody")).To(failWith(255, "no such machine"))
			Expect(bastions(ctx)).To(HaveLen(1))
		})

		It("runs on all, with each line's machine and the first failure's code", func(ctx context.Context) {
			a, b := env.Machines()[0].Name, env.Machines()[1].Name
			env.Handle("check", func(_ context.Context, p *bootstraptest.Process) int {
				_, _ = io.WriteString(p.Stdout, "seen")
				return map[string]int{b: 7}[p.Machine.Name]
			})
			result := run(ctx, "exec", "--all", "--", "check")
			Expect(result).To(failWith(7, b))
			Expect(slices.Collect(strings.Lines(result.Stdout))).To(ConsistOf("["+a+"] seen\n", "["+b+"] seen\n"))
			Expect(run(ctx, "__complete", "exec", "")).To(succeedWith(HavePrefix(a + "\n" + b + "\n")))
		})

		It("runs and copies on those that answer, and reports the rest", func(ctx context.Context) {
			a, b := env.Machines()[0], env.Machines()[1]
			env.Handle("true", bootstraptest.Reply("ran\n"))
			Expect(run(ctx, "cp", "--all", writeFile(dir+"/a", "content"), ":a")).To(succeed())
			a.Down()
			Expect(run(ctx, "exec", "--all", "--serial", "--", "true")).To(And(failWith(255, "machine "+a.Name), HaveField("Stdout", "["+b.Name+"] ran\n")))
			Expect(run(ctx, "cp", "--all", ":a", dir+"/back")).To(failWith(1, "machine "+a.Name))
			Expect(os.ReadFile(dir + "/back/" + b.Name + "/a")).To(BeEquivalentTo("content"))
			Expect(a.Files()).To(HaveKey("/home/gardener/a"))
			Expect(run(ctx, "exec", "--all", "--pool", "other", "--", "true")).To(failWith(255, `"other"`))
		}, SpecTimeout(time.Minute))

		It("gives each machine its time, in turn if asked", func(ctx context.Context) {
			env.Handle("hang", func(ctx context.Context, _ *bootstraptest.Process) int { <-ctx.Done(); return 1 })
			for flag, want := range map[string]time.Duration{"0": time.Minute, "--all": time.Minute, "--all --serial": 2 * time.Minute} {
				began := time.Now()
				Expect(run(ctx, strings.Fields("exec --timeout 1m "+flag+" -- hang")...)).To(failWith(255, "--timeout 1m0s has passed"))
				Expect(time.Since(began)).To(BeNumerically("~", want, 10*time.Second))
			}
		}, SpecTimeout(time.Minute))

		It("exports, for the owner alone, into no directory that is in use", func(ctx context.Context) {
			Expect(os.Chmod(dir, 0o755)).To(Succeed())
			Expect(run(ctx, "export", dir)).To(failWith(1, "export to a new directory"))
			Expect(os.Mkdir(dir+"/saved", 0o755)).To(Succeed())
			for range 2 {
				Expect(run(ctx, "export", dir+"/saved")).To(succeedWith(ContainSubstring("gardenboot ssh " + env.Machines()[0].Name + " --inventory")))
			}
			Expect(os.Stat(dir + "/saved")).To(HaveField("Mode()", os.ModeDir|0o700))
			for _, name := range []string{"inventory.yaml", "known_hosts", "ssh-key", "kubeconfig"} {
				Expect(os.Stat(dir + "/saved/" + name)).To(HaveField("Mode()", os.FileMode(0o600)))
			}
			Expect(run(ctx, "inventory", dir+"/saved/inventory.yaml")).To(succeedWith(ContainSubstring(env.Machines()[1].Name)))
		})

		It("reaches a machine while another is down", func(ctx context.Context) {
			env.Handle("true", bootstraptest.Reply(""))
			env.Machines()[0].Down()
			Expect(run(ctx, "exec", "1", "--", "true")).To(succeed())
		}, SpecTimeout(time.Minute))

		It("makes no Bastion for an unknown machine, and removes one that it made", func(ctx context.Context) {
			env.Handle("true", bootstraptest.Reply(""))
			Expect(run(ctx, "down")).To(succeed())
			heal := env.Fail(bootstraptest.Bastions, "made", gardencorev1beta1.ErrorInfraQuotaExceeded)
			Expect(run(ctx, "ssh", "2")).To(failWith(255, "\n  1  "+env.Machines()[1].Name))
			heal()
			Expect(run(ctx, "exec", "--", "true")).To(succeed())
			Expect(bastions(ctx)).To(BeEmpty())
		}, SpecTimeout(time.Minute))

		It("offers the cluster's key beside a named one", func(ctx context.Context) {
			env.Handle("true", bootstraptest.Reply(""))
			key := writeFile(dir+"/other-key", string(newKey()))
			Expect(run(ctx, "exec", "--ssh-key", key, "--", "true")).To(succeed())
			Expect(run(ctx, "ssh-config", "--ssh-key", key, "--key-dir", dir)).To(succeedWith(ContainSubstring(`/machine-key"` + "\n" + `  IdentityFile "` + key)))
		}, SpecTimeout(time.Minute))

		DescribeTable("enters a cluster that Gardener manages only with the flag", func(ctx context.Context, which string) {
			env.Handle("true", bootstraptest.Reply(""))
			Expect(env.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "garden"}})).To(Succeed())
			Expect(env.Client.Create(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "gardenlet"}})).To(Succeed())
			Expect(run(ctx, "exec", which, "--", "true")).To(failWith(255, "add --allow-managed"))
			Expect(run(ctx, "exec", which, "--allow-managed", "--", "true")).To(succeed())
		}, Entry("for one machine", "0"), Entry("for all", "--all"))

		It("takes ~ for the login's home, and names the flag for a path of root's", func(ctx context.Context) {
			file := writeFile(dir+"/a", "content")
			Expect(run(ctx, "cp", file, ":~/b")).To(succeed())
			Expect(env.Machines()[0].Files()).To(HaveKey("/home/gardener/b"))
			Expect(run(ctx, "cp", file, ":/etc/b")).To(failWith(1, "add --sudo"))
		})

		It("copies files and trees both ways", func(ctx context.Context) {
			file := writeFile(dir+"/tree/sub/a", "content")
			Expect(run(ctx, "cp", "--sudo", "--dry-run", dir+"/tree", ":/opt/tree")).To(succeedWith(ContainSubstring(`create "sub/a"`)))
			Expect(env.Machines()[0].Files()).NotTo(HaveKey("/opt/tree"))
			Expect(run(ctx, "cp", "--sudo", dir+"/tree", ":/opt/tree")).To(succeed())
			Expect(run(ctx, "cp", "--sudo", file, "0:/opt/tree")).To(succeed())
			Expect(run(ctx, "cp", "--sudo", ":/opt/tree", dir+"/back")).To(succeed())
			Expect(run(ctx, "cp", "--sudo", ":/opt/tree/a", dir)).To(succeed())
			Expect(run(ctx, "cp", "--sudo", ":/opt/missing", dir+"/a")).To(failWith(1, "No such file"))
			for _, name := range []string{"/back/sub/a", "/back/a", "/a"} {
				Expect(os.ReadFile(dir + name)).To(BeEquivalentTo("content"))
			}
		})

		It("refuses a path that an ssh_config would read as more than text", func(ctx context.Context) {
			Expect(run(ctx, "ssh-config", "--key-dir", dir+"/${HOME}")).To(And(failWith(1, "cannot be written into an ssh_config"), HaveField("Stdout", "")))
		})

		It("removes the Bastion, and machines only on a confirmed request", func(ctx context.Context) {
			stdin = "root\n" // not typed at a terminal
			Expect(run(ctx, "down", "--delete-machines", "--force-running-cluster")).To(failWith(1, "--confirm root"))
			Expect(run(ctx, "down", "--delete-machines", "--force-running-cluster", "--confirm", "yes")).To(failWith(1, "nothing was deleted"))
			Expect(bastions(ctx)).To(HaveLen(1))
			Expect(run(ctx, "down")).To(succeed())
			Expect(bastions(ctx)).To(BeEmpty())
			Expect(env.Machines()).To(HaveLen(2))
			Expect(run(ctx, "down", "--delete-machines", "--force-running-cluster", "--confirm", "root")).To(succeed())
			Expect(env.Machines()).To(BeEmpty())
		})

		It("never deletes a Worker after its migration", func(ctx context.Context) {
			Expect(up(ctx, "--skip-bastion-deletion")).To(succeed())
			Expect(run(ctx, "down", "--delete-machines", "--confirm", "root")).To(failWith(1, "handed over"))
			Expect(run(ctx, "status")).To(succeedWith(ContainSubstring("Migrate Succeeded")))
			Expect(run(ctx, "bastions", "remove", "root")).To(succeed())
			Expect(bastions(ctx)).To(BeEmpty())
		})
	})
})
