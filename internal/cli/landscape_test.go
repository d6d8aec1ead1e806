package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
	"github.com/gardenboot/gardenboot/test/rig/landscape/shootcluster"
	"github.com/gardenboot/gardenboot/test/rig/rbactest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

func start(path string, args ...string) *gexec.Session {
	GinkgoHelper()
	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), asTool+"=true", "GORACE=atexit_sleep_ms=0")
	session, err := gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill().Wait() })
	return session
}

func finish(session *gexec.Session) outcome {
	session.Wait()
	return outcome{session.ExitCode(), string(session.Out.Contents()), string(session.Err.Contents())}
}

func program(set tools.Set, name string) string {
	GinkgoHelper()
	path, err := tools.Find(set, name)
	Expect(err).NotTo(HaveOccurred())
	return path
}

var _ = Describe("On the landscape, the tool", Label("real", "namespaces"), Ordered, func() {
	var (
		land  *landscape.Landscape
		shoot *landscape.Shoot
		dir   string
		name  string
	)
	BeforeAll(func(ctx context.Context) {
		var err error
		land, err = landscape.Start(ctx, landscape.Options{})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(land.Close)
		shoot, err = land.NewShoot(ctx, landscape.ShootOptions{Bare: true, HostnameOnly: true})
		Expect(err).NotTo(HaveOccurred())
		dir = GinkgoT().TempDir()
		Expect(shoot.WriteManifests(dir+"/manifests", 2)).To(Succeed())
	})
	// begin runs a subcommand that logs in.
	begin := func(subcommand string, args ...string) *gexec.Session {
		return start(os.Args[0], slices.Concat(strings.Fields(subcommand),
			[]string{"-k", shoot.Kubeconfig, "-d", dir + "/manifests", "--bastion-ingress-cidr", shoot.Ingress.String()}, args)...)
	}

	It("finishes up after a kill at each step, and init has run once", func(ctx context.Context) {
		var steps []planStep
		Expect(json.Unmarshal([]byte(finish(begin("plan", "-o", "json")).Stdout), &steps)).To(Succeed())
		Expect(len(steps)).To(BeNumerically(">", 12))
		for _, step := range steps {
			By("killing it in " + step.Name)
			run := begin("up", "--kubeconfig-output", dir+"/admin.conf", "--log-format", "json")
			Eventually(run.Err).WithPolling(time.Millisecond).Should(gbytes.Say(`"TaskStarted".*"task":"` + regexp.QuoteMeta(step.Name) + `"`))
			if step.Name == "Run init" {
				Eventually(run.Err).Should(gbytes.Say("run 1 of init"))
			}
			run.Kill().Wait()
		}
		Expect(finish(begin("up", "--kubeconfig-output", dir+"/admin.conf"))).To(succeed())

		record, err := handover.ReadRecord(ctx, shoot.Client, shoot.Namespace)
		Expect(err).NotTo(HaveOccurred())
		name = record.Machine
		first := shoot.Cloud.Machine(name)
		Expect(landscape.InitRuns(first)).To(Equal(1))
		Expect(shoot.Cloud.Created().Machines).To(Equal(2))
		remote, err := first.Host.ReadFile(adminKubeconfig)
		Expect(err).NotTo(HaveOccurred())
		Expect(os.ReadFile(dir + "/admin.conf")).To(Equal(remote))
		Expect(bastion.List(ctx, shoot.Client, shoot.Namespace)).To(BeEmpty())
	})

	It("forwards kubectl to the new API server, and removes its Bastion on Ctrl-C", func(ctx context.Context) {
		forward := begin("forward", "--kubeconfig-output", dir+"/tunnel.conf")
		Eventually(forward.Err).Should(gbytes.Say(`Forwarding (\S+) `))
		local := regexp.MustCompile(`Forwarding (\S+) `).FindSubmatch(forward.Err.Contents())[1]
		kubectl := func(args ...string) outcome {
			return finish(start(program(tools.Kubernetes, "kubectl"), append(args, "--cache-dir", dir+"/cache", "get", "--raw", "/readyz")...))
		}
		Expect(kubectl("--kubeconfig", dir+"/tunnel.conf")).To(succeedWith(Equal("ok")))
		Expect(kubectl("--kubeconfig", dir+"/admin.conf", "--server", "https://"+string(local))).To(succeedWith(Equal("ok")))
		Expect(finish(forward.Interrupt())).To(succeed())
		Expect(bastion.List(ctx, shoot.Client, shoot.Namespace)).To(BeEmpty())
	})

	It("writes an ssh_config for stock ssh, scp and rsync, with strict host keys", func() {
		keys := dir + "/100% of my keys"
		printed := finish(begin("ssh-config", "--key-dir", keys))
		Expect(printed).To(succeedWith(ContainSubstring("StrictHostKeyChecking yes")))
		config, stock := writeFile(dir+"/ssh_config", printed.Stdout), program(tools.SSH, "ssh")
		source := writeFile(dir+"/source", "content")
		Expect(finish(start(program(tools.SSH, "scp"), "-S", stock, "-F", config, source, name+":by-scp"))).To(succeed())
		Expect(finish(start(program(tools.Shells, "rsync"), "-e", stock+" -F "+config, source, name+":by-rsync"))).To(succeed())
		Expect(finish(start(stock, "-F", config, name, "cat by-scp by-rsync"))).To(succeedWith(Equal("contentcontent")))

		writeFile(filepath.Join(keys, "known_hosts"), "")
		Expect(finish(start(stock, "-F", config, name, "true"))).To(failWith(255, "Host key verification failed"))
	})

	It("exits with the remote code, and copies", func() {
		Expect(finish(begin("ssh", "--sudo", "--", "id -u; exit 9"))).To(Equal(outcome{Code: 9, Stdout: "0\n"}))
		Expect(finish(begin("cp", dir+"/source", name+":."))).To(succeed())
		Expect(finish(begin("exec", name, "--", "cat", "source"))).To(succeedWith(Equal("content")))
	})

	It("reaches the Bastion through a proxy", func() {
		asked := gbytes.NewBuffer()
		proxy := startProxy(func(addr string) string { fmt.Fprintln(asked, addr); return addr })
		Expect(finish(begin("exec", "--proxy", proxy, "--", "echo", "in"))).To(succeedWith(Equal("in\n")))
		Expect(asked).To(gbytes.Say(":22\n"))
	})

	It("names the flag for machines without an external one", func() {
		Expect(finish(start(os.Args[0], "ssh", "--no-bastion", "-k", shoot.Kubeconfig, "-n", shoot.Namespace))).To(failWith(255, "add --internal"))
	})

	It("deploys a gardenlet through the tunnel, with the bootstrap cluster as the garden", func() {
		Expect(finish(begin("gardenlet deploy", "-f", "testdata/gardenlet.yaml", "--chart", "testdata/chart",
			"--garden-kubeconfig", shoot.Kubeconfig, "--wait=false", "-o", "json"))).To(succeedWith(MatchJSON(`{"name": "seed-1", "outcome": "created"}`)))
	})

	It("reaches a self-managed machine alone, approves its requests and initialises its Node", func(ctx context.Context) {
		host, err := sandbox.StartHost(ctx, sandbox.HostOptions{Name: "metal-1"})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(host.Close)
		ip := host.Addresses[0].IPv4.String()
		inventory := writeFile(dir+"/inventory.yaml", fmt.Sprintf("version: 1\nmachines:\n- name: metal-1\n  providerID: metal://1\n"+
			"  addresses: [{type: ExternalIP, address: %s}]\n  hostKey: %s", ip, ssh.MarshalAuthorizedKey(host.HostKeys[0])))
		Expect(finish(start(os.Args[0], "inventory", inventory))).To(succeedWith(ContainSubstring(ip)))
		Expect(finish(start(os.Args[0], "exec", "--inventory", inventory, "--ssh-key", writeFile(dir+"/key", string(host.PrivateKey)), "--", "uname", "-n"))).
			To(succeedWith(Equal("metal-1\n")))

		cluster, err := shootcluster.Start(ctx)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(cluster.Close)
		Expect(cluster.StartSigner()).To(Succeed())
		inCluster := func(args ...string) *gexec.Session {
			return start(os.Args[0], append(args, "--inventory", inventory, "--target-kubeconfig", cluster.Kubeconfig)...)
		}
		approver, initialiser := inCluster("csr", "approve", "--watch"), inCluster("node", "init")
		Expect(shootcluster.KubeletStandIn{Token: cluster.Token, Node: "metal-1"}.Join(ctx)).To(HaveField("User.Username", "system:node:metal-1"))
		Expect(finish(initialiser)).To(succeedWith(ContainSubstring("metal://1")))
		Expect(finish(approver.Interrupt())).To(succeedWith(ContainSubstring("approved")))
		Expect(finish(inCluster("csr", "approve", "-o", "json"))).To(succeedWith(MatchJSON("[]")))
		Expect(finish(inCluster("node", "targets"))).To(succeedWith(Equal("metal-1 metal://1 " + ip + "\n")))
	}, SpecTimeout(5*time.Minute))

	It("diagnoses a failed init, and after an export needs no bootstrap cluster", func(ctx context.Context) {
		direct, err := land.NewShoot(ctx, landscape.ShootOptions{Bare: true, ExternalIP: true})
		Expect(err).NotTo(HaveOccurred())
		Expect(direct.WriteManifests(dir+"/direct", 1)).To(Succeed())
		run := func(args ...string) outcome {
			return finish(start(os.Args[0], append(args, "-k", direct.Kubeconfig, "-d", dir+"/direct", "--no-bastion")...))
		}
		Expect(run("up", "--before-init", "mkdir -p /var/lib/gardenadm && touch "+landscape.FailInit)).To(failWith(1, "gardenboot diagnose"))
		Expect(run("diagnose", dir+"/report.tar.gz")).To(succeedWith(And(
			MatchRegexp(`^Likely cause: Init has failed .*failing, because `+landscape.FailInit), MatchRegexp(`Could not get:\n.*cloud-init`))))

		By("diagnosing with the documented rights alone")
		rights, err := rbactest.Read(direct, "../../examples/rbac/bootstrap.yaml", "../../examples/rbac/handover.yaml", "../../examples/rbac/diagnose.yaml")
		Expect(err).NotTo(HaveOccurred())
		account, err := rbactest.Apply(ctx, direct, rights)
		Expect(err).NotTo(HaveOccurred())
		Expect(diagnose.Archive(ctx, io.Discard, diagnose.Options{Bootstrap: bootstrap.Config{Client: account.Client}, Namespace: direct.Namespace})).
			To(HaveField("Cause", ContainSubstring(landscape.FailInit)))
		Expect(account.Denied()).To(BeEmpty())

		By("exporting")
		Expect(run("up", "--retry-init", "--before-init", "rm "+landscape.FailInit)).To(succeed())
		saved := dir + "/saved"
		Expect(run("export", saved)).To(succeed())
		gone := writeFile(dir+"/gone.conf", `{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]}`)
		alone := func(command string, args ...string) *gexec.Session {
			return start(os.Args[0], append([]string{command, "-k", gone, "--inventory", saved + "/inventory.yaml", "--ssh-key", saved + "/ssh-key"}, args...)...)
		}
		Expect(finish(alone("exec", "--all", "--pool", "control-plane", "--wait-for", "test -e rolled", "--", "touch", "rolled"))).To(succeed())
		Expect(finish(alone("logs"))).To(succeed())
		Expect(finish(alone("ssh", "--", "id -un"))).To(succeedWith(Equal("gardener\n")))
		forward := alone("forward", "--kubeconfig-output", dir+"/saved.conf")
		Eventually(forward.Err).Should(gbytes.Say("Forwarding"))
		Expect(finish(start(program(tools.Kubernetes, "kubectl"), "--kubeconfig", dir+"/saved.conf", "--cache-dir", dir+"/cache", "get", "--raw", "/readyz"))).To(succeedWith(Equal("ok")))
		Expect(finish(forward.Interrupt())).To(succeed())

		By("refusing another host key")
		machines, err := os.ReadFile(saved + "/inventory.yaml")
		Expect(err).NotTo(HaveOccurred())
		writeFile(saved+"/inventory.yaml", regexp.MustCompile(`hostKey: \S+\s+\S+\n`).ReplaceAllString(string(machines), "hostKey: "+string(ssh.MarshalAuthorizedKey(direct.Signer.PublicKey()))))
		Expect(finish(alone("exec", "--timeout", "2s", "--", "true"))).To(failWith(255, "host key mismatch"))
	})

	It("removes the Bastion that ssh-config kept", func(ctx context.Context) {
		Expect(bastion.List(ctx, shoot.Client, shoot.Namespace)).To(HaveLen(1))
		Expect(finish(start(os.Args[0], "down", "-k", shoot.Kubeconfig, "-n", shoot.Namespace))).To(succeed())
		Expect(shoot.Cloud.Running()).To(Equal(cloud.Counts{Machines: 2}))
	})

	DescribeTable("gives up its clean-up after SIGTERM, and names the Bastion, if the API server", func(fail func(*faultproxy.Proxy), cause string) {
		proxy, server := faultproxy.New(nil), strings.Trim(strings.TrimPrefix(shoot.Config.Host, "https://"), "/")
		DeferCleanup(proxy.Close)
		address, err := proxy.Listen(server)
		Expect(err).NotTo(HaveOccurred())
		kubeconfig, err := os.ReadFile(shoot.Kubeconfig)
		Expect(err).NotTo(HaveOccurred())
		forward := begin("forward", "--to", "127.0.0.1:22", "-k", writeFile(dir+"/proxied.conf", strings.ReplaceAll(string(kubeconfig), server, address)))
		Eventually(forward.Err).Should(gbytes.Say("Forwarding"))
		fail(proxy)
		// The library's own limit would end in "context deadline exceeded".
		Expect(finish(forward.Terminate())).To(And(failWith(130, address), HaveField("Stderr", And(
			MatchRegexp("(?s)delete Bastion .*("+cause+")"), Not(ContainSubstring("context deadline exceeded"))))))
		Expect(finish(start(os.Args[0], "down", "-k", shoot.Kubeconfig, "-n", shoot.Namespace))).To(succeed())
	},
		// The cause depends on whether the tool dials anew, reads or writes when it finds out.
		Entry("is gone", (*faultproxy.Proxy).Close, "connection refused|connection reset|EOF|broken pipe|closed network connection"),
		Entry("is silent", (*faultproxy.Proxy).Silence, "no answer in 5s"),
	)
})
