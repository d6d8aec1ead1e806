package sandbox_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/pkg/sftp"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("A host", Label("real"), func() {
	It("lets its user log in, and logs that", func(ctx SpecContext) {
		host := startHost(ctx, sandbox.HostOptions{})
		Expect(output(login(host), "id -un")).To(Equal(host.User + "\n"))
		Expect(host.Log()).To(ContainSubstring("Accepted publickey for " + host.User))
	})

	It("serves the given host key", func(ctx SpecContext) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		Expect(err).NotTo(HaveOccurred())
		host := startHost(ctx, sandbox.HostOptions{HostKeys: []crypto.Signer{key}})
		Expect(host.HostKeys[0].Type()).To(Equal("ecdsa-sha2-nistp256"))
		login(host)
	})

	It("applies further settings", func(ctx SpecContext) {
		host := startHost(ctx, sandbox.HostOptions{Settings: []string{"ForceCommand echo forced"}})
		Expect(output(login(host), "true")).To(Equal("forced\n"))
	})

	It("reports a wrong setting in sshd's words", func(ctx SpecContext) {
		Expect(sandbox.StartHost(ctx, sandbox.HostOptions{Settings: []string{"MaxSesions 2"}})).Error().
			To(MatchError(ContainSubstring("Bad configuration option: MaxSesions")))
	})

	It("serves SFTP unless told not to", func(ctx SpecContext) {
		client, err := sftp.NewClient(login(startHost(ctx, sandbox.HostOptions{})))
		Expect(err).NotTo(HaveOccurred())
		Expect(client.Close()).To(Succeed())
		Expect(sftp.NewClient(login(startHost(ctx, sandbox.HostOptions{NoSFTP: true})))).Error().To(MatchError(ContainSubstring("subsystem request failed")))
	})

	It("stops and starts sshd, and keeps open connections meanwhile", func(ctx SpecContext) {
		host := startHost(ctx, sandbox.HostOptions{})
		client := login(host)
		Expect(host.StopSSH(ctx)).To(Succeed())
		Expect(loginAs(host, host.User)).Error().To(MatchError(ContainSubstring("connection refused")))
		Expect(output(client, "echo up")).To(Equal("up\n"))
		Expect(host.StartSSH(ctx)).To(Succeed())
		Expect(host.RestartSSH(ctx)).To(Succeed())
		login(host)
	})

	It("gives a script's output and errors, and ends it with the context", func(ctx SpecContext) {
		host := startHost(ctx, sandbox.HostOptions{Stopped: true})
		Expect(host.Run(ctx, `echo "$1"`, "a $b")).To(Equal("a $b\n"))
		Expect(host.Run(ctx, "echo why >&2; exit 3")).Error().To(MatchError(ContainSubstring("exit status 3: why")))
		short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		Expect(host.Run(short, "sleep 600")).Error().To(MatchError(context.DeadlineExceeded))
	})

	Describe("in namespaces", Label("namespaces"), func() {
		It("has its name, a terminal, sudo and further programs", func(ctx SpecContext) {
			program := filepath.Join(GinkgoT().TempDir(), "greet")
			Expect(os.WriteFile(program, []byte("#!/bin/sh\necho hello\n"), 0o755)).To(Succeed())
			client := login(startHost(ctx, sandbox.HostOptions{Name: "cp-0", Programs: []string{program}}))
			Expect(output(client, "uname -n; sudo -n id -u; sudo -n greet")).To(Equal("cp-0\n0\nhello\n"))

			session, err := client.NewSession()
			Expect(err).NotTo(HaveOccurred())
			Expect(session.RequestPty("xterm", 24, 80, nil)).To(Succeed())
			Expect(session.Output("tty")).To(HavePrefix("/dev/pts/"))
		})

		DescribeTable("runs the login shell",
			func(ctx SpecContext, shell, command string) {
				Expect(output(login(startHost(ctx, sandbox.HostOptions{Shell: shell})), command)).To(MatchRegexp(`^(tcsh )?\d+\.\d+\S*( .*)?\n$`))
			},
			Entry("bash", "", "echo $BASH_VERSION"),
			Entry("fish", "fish", "echo $FISH_VERSION"),
			Entry("tcsh", "tcsh", "echo $version"),
		)

		It("keeps root's writes to itself", func(ctx SpecContext) {
			host := startHost(ctx, sandbox.HostOptions{Stopped: true})
			for _, dir := range []string{"", "/etc", "/home", "/root", "/opt", "/tmp", "/run", "/var/lib", "/var/log", "/usr/bin", "/dev"} {
				path := dir + "/gardenboot-sandbox-test"
				Expect(host.Run(ctx, `echo mine >"$1"`, path)).To(BeEmpty())
				Expect(host.ReadFile(path)).To(BeEquivalentTo("mine\n"))
				Expect(os.Stat(path)).Error().To(Or(MatchError(os.ErrNotExist), MatchError(os.ErrPermission)))
			}
			Expect(host.Run(ctx, "test ! -w /.tools/ssh/bin")).To(BeEmpty())
		})

		It("has none of the real machine's own CAs", func(ctx SpecContext) {
			host := startHost(ctx, sandbox.HostOptions{Stopped: true})
			Expect(host.Run(ctx, "cd /usr/local/share/ca-certificates 2>/dev/null || exit 0; ls -A")).To(BeEmpty())
		})

		It("lets a script make the login, as user data does", func(ctx SpecContext) {
			host := startHost(ctx, sandbox.HostOptions{NoUser: true, Stopped: true})
			Expect(host.WriteFile("/tmp/key", host.PrivateKey, 0o600)).To(Succeed())
			Expect(host.Run(ctx, `set -e
				useradd gardener -m -U
				install -d -m 700 -o gardener -g gardener /home/gardener/.ssh
				ssh-keygen -y -f /tmp/key >/home/gardener/.ssh/authorized_keys
				chown gardener:gardener /home/gardener/.ssh/authorized_keys
				sshd -t
				systemctl enable --now sshd.service`)).To(BeEmpty())
			Expect(output(login(host), "id -un")).To(Equal("gardener\n"))
		})

		It("drops connections", func(ctx SpecContext) {
			host := startHost(ctx, sandbox.HostOptions{})
			client := login(host)
			Expect(host.DropConnections(ctx)).To(Succeed())
			Expect(client.Wait()).To(Or(MatchError(io.EOF), MatchError(syscall.ECONNRESET)))
			login(host)
		})

		It("ends its processes when it is closed", func(ctx SpecContext) {
			host := startHost(ctx, sandbox.HostOptions{})
			Expect(host.Run(ctx, "setsid sleep 987654 >/dev/null 2>&1 &")).To(BeEmpty())
			Eventually(commandLines, "10s").Should(ContainElement("sleep\x00987654\x00"))
			Expect(host.Close()).To(Succeed())
			Expect(commandLines()).NotTo(ContainElement("sleep\x00987654\x00"))
			Expect(host.Run(ctx, "true")).Error().To(MatchError(os.ErrClosed))
		})
	})

	Describe("with real users", Label("root"), func() {
		DescribeTable("follows its sudo rules",
			func(ctx SpecContext, o sandbox.HostOptions, want string) {
				Expect(output(login(startHost(ctx, o)), "sudo -n id -un")).To(ContainSubstring(want))
			},
			Entry("a password", sandbox.HostOptions{Sudoers: "gardener ALL=(ALL) ALL"}, "a password is required"),
			Entry("a terminal", sandbox.HostOptions{Sudoers: "Defaults requiretty\ngardener ALL=NOPASSWD:ALL"}, "must have a tty"),
			Entry("no sudo", sandbox.HostOptions{NoSudo: true}, "command not found"),
		)

		It("keeps root's files from the login", func(ctx SpecContext) {
			Expect(output(login(startHost(ctx, sandbox.HostOptions{})), "ls /root")).To(ContainSubstring("Permission denied"))
		})

		It("lets root log in only on request", func(ctx SpecContext) {
			Expect(loginAs(startHost(ctx, sandbox.HostOptions{}), "root")).Error().To(MatchError(ContainSubstring("unable to authenticate")))
			Expect(loginAs(startHost(ctx, sandbox.HostOptions{RootLogin: true}), "root")).NotTo(BeNil())
		})

		It("turns the login away while /run/nologin exists", func(ctx SpecContext) {
			host := startHost(ctx, sandbox.HostOptions{})
			Expect(host.WriteFile("/run/nologin", []byte("booting\n"), 0o644)).To(Succeed())
			Expect(output(login(host), "echo in")).To(HavePrefix("booting\n"))
		})
	})
})

func commandLines() []string {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	var lines []string
	for _, file := range files {
		if line, err := os.ReadFile(file); err == nil {
			lines = append(lines, string(line))
		}
	}
	return lines
}
