package sshtarget_test

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"net"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// The label "root" keeps these specs to hosts that have a PID namespace of their own.
var _ = Describe("Stopping", Label("real", "namespaces", "root"), func() {
	const stubborn = `sh -c 'trap "" INT; echo started; sleep 600'`
	leavingTheGroup := []string{
		"timeout 100 " + stubborn + "; true",
		`bash -c 'set -m; (sleep 600 &); sleep 600 & echo started; wait'`,
		"setsid " + stubborn + "; true",
	}

	DescribeTable("ends all that a command or job started, and nothing else", func(ctx context.Context, o sandbox.HostOptions, user string, sudo bool) {
		o.RootLogin = true
		host := startHost(ctx, o)
		conn := connect(ctx, host, asUser(user))
		if sudo {
			conn = conn.Sudo()
		}
		Expect(conn.Shell("sleep 601 >/dev/null 2>&1 &").Run(ctx)).To(Succeed())
		for _, script := range leavingTheGroup {
			running, cancel := context.WithCancel(ctx)
			cmd := conn.Shell(script)
			cmd.Grace = 100 * time.Millisecond
			_, result := runUntilStarted(running, cmd)
			cancel()
			Expect(<-result).To(MatchError(context.Canceled))
			Eventually(commandLines(ctx, host), soon).Should(And(ContainElement("sleep 601"), Not(ContainElement("sleep 600"))), script)

			_, result = startJob(ctx, cmd, "job")
			job := conn.Job("job")
			job.Grace = cmd.Grace
			Expect(job.Stop(ctx)).To(Succeed())
			Expect(commandLines(ctx, host)()).To(And(ContainElement("sleep 601"), Not(ContainElement("sleep 600"))), script)
			// A job that is still there after its grace gets KILL, and leaves no exit code.
			Expect(<-result).To(Or(MatchError(sshtarget.ErrJobLost), MatchError(ContainSubstring("exit status"))))
			Expect(job.Remove(ctx)).To(Succeed())
		}
	},
		Entry("on OpenSSH", patience, sandbox.HostOptions{}, "gardener", false),
		Entry("under sudo, with BusyBox", patience, sandbox.HostOptions{Userland: sandbox.BusyBox}, "gardener", true),
		Entry("on Dropbear", patience, sandbox.HostOptions{Dropbear: true}, "gardener", false),
		Entry("as root on Dropbear, with bash and uutils", patience, sandbox.HostOptions{Dropbear: true, Sh: "bash", Userland: sandbox.Uutils}, "root", true),
	)

	It("says that something may be left on a Dropbear without setsid, and spares the rest", patience, func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{Dropbear: true})
		inspect(ctx, host, `while file=$(command -v setsid); do rm "$file" || exit; hash -r; done`)
		conn := connect(ctx, host)
		Expect(conn.Shell("sleep 601 >/dev/null 2>&1 &").Run(ctx)).To(Succeed())
		running, cancel := context.WithCancel(ctx)
		cmd := conn.Shell("echo started; sleep 600; true")
		cmd.Grace = time.Minute
		_, result := runUntilStarted(running, cmd)
		Eventually(commandLines(ctx, host)).Should(ContainElement("sleep 600"))
		cancel()
		Expect(<-result).To(saying("may still be running", "setsid"))
		Expect(commandLines(ctx, host)()).To(And(ContainElement("sleep 601"), Not(ContainElement("sleep 600"))))
	})

	DescribeTable("ends a login whose start-up files hang, and gets its session back", func(ctx context.Context, call func(context.Context, *sshtarget.Conn) error) {
		host := startHost(ctx, sandbox.HostOptions{Settings: []string{"MaxSessions 2"}})
		conn := connect(ctx, host)
		inspect(ctx, host, `echo 'sleep 600' >.bashrc`)
		running, cancel := context.WithCancel(ctx)
		result := inBackground(func() error { return call(running, conn) })
		Eventually(commandLines(ctx, host)).Should(ContainElement("sleep 600"))
		inspect(ctx, host, "rm .bashrc")
		cancel()
		Expect(<-result).To(MatchError(context.Canceled))
		Eventually(commandLines(ctx, host), soon).ShouldNot(ContainElement("sleep 600"))
		Expect(conn.Command("test", "!", "-e", "made").Run(ctx)).To(Succeed())
	},
		Entry("for a command", patience, func(ctx context.Context, conn *sshtarget.Conn) error { return conn.Command("touch", "made").Run(ctx) }),
		Entry("for an upload", patience, func(ctx context.Context, conn *sshtarget.Conn) error {
			return conn.WriteFile(ctx, "made/file", strings.NewReader("text"), 0o600)
		}),
	)

	DescribeTable("gets past a Wait whose writer is blocked, which then misses no byte", func(ctx context.Context, o sandbox.HostOptions) {
		conn := connect(ctx, startHost(ctx, o)).Sudo()
		const size = 16 << 20
		job := orFail(conn.Shell("head -c 16777216 /dev/zero; touch written; sleep 600").Detach(ctx, "job"))
		Eventually(ctx, conn.Command("test", "-e", "written").Run).Should(Succeed())
		blocked, unblock, total := make(chan struct{}), make(chan struct{}), 0
		job.Stdout = writerFunc(func(p []byte) (int, error) {
			if total == 0 {
				close(blocked)
				<-unblock
			}
			total += len(p)
			return len(p), nil
		})
		result := inBackground(func() error { return job.Wait(ctx) })
		Eventually(blocked).Should(BeClosed())
		stopped := inBackground(func() error { return conn.Job("job").Stop(ctx) })
		Eventually(stopped, 3*soon).Should(Receive(Succeed()))
		close(unblock)
		Expect(exitOf(<-result).Code).To(Equal(130))
		Expect(total).To(Equal(size))
	},
		Entry("with MaxSessions 2", patience, sandbox.HostOptions{Settings: []string{"MaxSessions 2"}}),
		Entry("with MaxSessions 1 and a sudo that logs", patience,
			sandbox.HostOptions{Settings: []string{"MaxSessions 1"}, Sudoers: "Defaults log_input, log_output\ngardener ALL=(ALL) NOPASSWD:ALL"}),
	)

	It("leaves nothing of a cancelled Wait on Dropbear, though its writer is blocked", patience, func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{Dropbear: true})
		conn := connect(ctx, host)
		job := orFail(conn.Shell("head -c 16777216 /dev/zero; sleep 600").Detach(ctx, "job"))
		Eventually(commandLines(ctx, host)).Should(ContainElement("sleep 600"))
		waiting, cancel := context.WithCancel(ctx)
		blocker := stalled()
		job.Stdout = writerFunc(func([]byte) (int, error) { cancel(); return blocker.Read(make([]byte, 1)) })
		Expect(job.Wait(waiting)).To(MatchError(context.Canceled))
		Eventually(commandLines(ctx, host)).Should(And(Not(ContainElement(ContainSubstring("follow "))), ContainElement("sleep 600")))
	})
})

var _ = Describe("A command that has run", Label("real", "namespaces", "root"), func() {
	DescribeTable("is not reported as not started if the login diverts", func(ctx context.Context, bashrc string) {
		host := startHost(ctx, sandbox.HostOptions{})
		inspect(ctx, host, `echo "$1" >.bashrc`, bashrc)
		Expect(connect(ctx, host).Command("touch", "ran").Run(ctx)).To(MatchError(Not(ContainSubstring("not started"))))
		inspect(ctx, host, "test -e ran")
	},
		Entry("its output", patience, "echo welcome; exec >/dev/null"),
		Entry("both streams", patience, "exec >/dev/null 2>&1"),
	)

	It("has an unknown outcome if the link is cut between its exit status and its output", patience, func(ctx context.Context) {
		var server *ssh.ServerConfig
		_, config := scriptedLogin(func(s *ssh.ServerConfig) { server = s })
		addr := serveEach(onLoopback(), func(link net.Conn) {
			_, channels, requests, err := ssh.NewServerConn(link, server)
			if err != nil {
				return
			}
			go ssh.DiscardRequests(requests)
			for opened := range channels {
				channel, requests, _ := opened.Accept()
				go func() {
					for request := range requests {
						_ = request.Reply(true, nil)
						_, _ = channel.SendRequest("exit-status", true, make([]byte, 4)) // the reply shows that it has arrived
						_ = link.Close()
					}
				}()
			}
		})
		conn := orFail(sshtarget.Dial(ctx, targetAt(addr), config))
		DeferCleanup(conn.Close)
		Expect(conn.Command("true").Run(ctx)).To(MatchError(sshtarget.ErrConnectionLost))
	})
})

var _ = Describe("Reboot", Label("real", "namespaces", "root"), func() {
	It("returns when a container has restarted, which keeps the kernel's boot ID", patience, func(ctx context.Context) {
		_, hostKey, _ := ed25519.GenerateKey(nil)
		before := startHost(ctx, sandbox.HostOptions{HostKeys: []crypto.Signer{hostKey}})
		after := startHost(ctx, sandbox.HostOptions{HostKeys: []crypto.Signer{hostKey}, AuthorizedKeys: []ssh.PublicKey{before.Signer.PublicKey()}})
		Expect(before.WriteFile("/usr/local/sbin/reboot", []byte("#!/bin/sh\ntouch /run/rebooting\n"), 0o755)).To(Succeed())
		var current atomic.Pointer[sandbox.Host]
		current.Store(before)
		conn := connect(ctx, before, via(dialerFunc(func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, current.Load().Addr())
		})))

		result := inBackground(func() error { return conn.Reboot(ctx) })
		Eventually(before.ReadFile).WithArguments("/run/rebooting").Should(BeEmpty())
		Expect(result).NotTo(Receive())
		current.Store(after)
		Expect(before.DropConnections(ctx)).To(Succeed())
		Eventually(result, 3*soon).Should(Receive(Succeed()))
	})
})
