package cli

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// startProxy returns the URL of an HTTP proxy that connects to resolve(address).
func startProxy(resolve func(string) string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		far, err := net.Dial("tcp", resolve(r.Host))
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}))
	DeferCleanup(server.Close)
	return server.URL
}

var _ = DescribeTable("The proxy's password comes from the environment, unless the URL has one",
	func(ctx context.Context, user, want string) {
		GinkgoT().Setenv("GARDENBOOT_PROXY_PASSWORD", "p@ss/%word")
		sent := make(chan string, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			sent <- strings.TrimPrefix(r.Header.Get("Proxy-Authorization"), "Basic ")
			w.WriteHeader(http.StatusBadGateway)
		}))
		DeferCleanup(server.Close)
		flags := routeFlags{proxy: "http://" + user + server.Listener.Addr().String()}
		Expect(must(flags.proxyDialer()).DialContext(ctx, "tcp", "cp-0:22")).Error().To(MatchError(ContainSubstring("502")))
		Expect(base64.StdEncoding.DecodeString(<-sent)).To(BeEquivalentTo(want))
	},
	Entry("with a user", "me@", "me:p@ss/%word"),
	Entry("with a password", "me:own@", "me:own"),
	Entry("with neither", "", ""),
)

var _ = Describe("With an inventory, the tool", Label("real", "namespaces"), Ordered, ContinueOnFailure, func() {
	var (
		jump, machine *sandbox.Host
		home, proxy   string
		login         []string
	)
	BeforeAll(func(ctx context.Context) {
		public, private := must(sandbox.NewNetwork()), must(sandbox.NewPrivateNetwork())
		DeferCleanup(public.Close)
		DeferCleanup(private.Close)
		jump = must(sandbox.StartHost(ctx, sandbox.HostOptions{Name: "jump", Networks: []*sandbox.Network{public, private}}))
		DeferCleanup(jump.Close)
		machine = must(sandbox.StartHost(ctx, sandbox.HostOptions{Name: "metal-1", Networks: []*sandbox.Network{private}}))
		DeferCleanup(machine.Close)

		home = GinkgoT().TempDir()
		writeFile(home+"/.ssh/known_hosts", "* "+string(ssh.MarshalAuthorizedKey(jump.HostKeys[0])))
		writeFile(home+"/.ssh/config", fmt.Sprintf("Host *\nUser %s\nIdentityFile %s\nUserKnownHostsFile %s/.ssh/known_hosts\n"+
			"Host gate\nHostName %s\nHost known-to-proxy\nHostKeyAlias gate",
			jump.User, writeFile(home+"/jump-key", string(jump.PrivateKey)), home, jump.Addresses[0].IPv4))
		inventory := writeFile(home+"/inventory.yaml", fmt.Sprintf("version: 1\nmachines:\n- name: metal-1\n  addresses: [{type: InternalIP, address: %s}]\n  hostKey: %s",
			machine.Addresses[0].IPv4, ssh.MarshalAuthorizedKey(machine.HostKeys[0])))
		login = []string{"--inventory", inventory, "--ssh-key", writeFile(home+"/key", string(machine.PrivateKey))}

		proxy = startProxy(func(string) string { return jump.Addr() })
	})
	BeforeEach(func() {
		GinkgoT().Setenv("HOME", home)
		GinkgoT().Setenv("SSH_AUTH_SOCK", "")
		GinkgoT().Setenv("SHELL", "/bin/sh")
	})
	run := func(ctx context.Context, command string, args ...string) outcome {
		stdout, stderr := gbytes.NewBuffer(), gbytes.NewBuffer()
		code := (&tool{stdout: stdout, stderr: stderr}).execute(ctx, slices.Concat([]string{command}, login, args))
		return outcome{code, string(stdout.Contents()), string(stderr.Contents())}
	}
	sshW := func() string { return program(tools.SSH, "ssh") + " -F " + home + "/.ssh/config -W %h:%p gate" }

	It("goes through a jump host, a proxy before it, or a command", func(ctx context.Context) {
		for _, route := range [][]string{{"--jump", "gate"}, {"--proxy", proxy, "--jump", "known-to-proxy"}, {"--proxy-command", sshW()}} {
			Expect(run(ctx, "exec", append(route, "--", "uname", "-n")...)).To(succeedWith(Equal("metal-1\n")), route[0])
		}
	})

	It("sends no internal address to a proxy unasked", func(ctx context.Context) {
		Expect(run(ctx, "exec", "--proxy", proxy, "--", "true")).To(failWith(255, "add --internal"))
	})

	It("writes the route into an ssh_config", func(ctx context.Context) {
		printed := run(ctx, "ssh-config", "--key-dir", home+"/keys", "--proxy-command", sshW())
		Expect(finish(start(program(tools.SSH, "ssh"), "-F", writeFile(home+"/printed", printed.Stdout), "metal-1", "uname -n"))).To(succeedWith(Equal("metal-1\n")))
		Expect(run(ctx, "ssh-config", "--key-dir", home+"/keys", "--jump", "gate")).To(succeedWith(ContainSubstring("ssh://gate -W '[%h]:%p'\n")))
	})

	It("goes on under nohup when the terminal closes", func(ctx context.Context) {
		cmd := exec.CommandContext(ctx, "nohup", slices.Concat([]string{os.Args[0], "exec"}, login,
			[]string{"--proxy-command", sshW(), "--", "sh", "-c", "echo begun; until [ -e /tmp/go ]; do sleep 0.1; done; echo done"})...)
		output := gbytes.NewBuffer()
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), asTool+"=true", "GORACE=atexit_sleep_ms=0"), output, output
		terminal := must(pty.Start(cmd))
		Eventually(output).Should(gbytes.Say("begun"))
		Expect(terminal.Close()).To(Succeed())
		Expect(cmd.Process.Signal(syscall.SIGHUP)).To(Succeed()) // as the shell passes it on
		Expect(machine.Run(ctx, "touch /tmp/go")).To(BeEmpty())
		Expect(cmd.Wait()).To(Succeed())
		Expect(output).To(gbytes.Say("done"))
	})
})
