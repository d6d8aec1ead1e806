package sshtarget_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// runUntilStarted starts a script that prints "started", and waits for that.
func runUntilStarted(ctx context.Context, cmd *sshtarget.Cmd) (*gbytes.Buffer, <-chan error) {
	GinkgoHelper()
	out := gbytes.NewBuffer()
	cmd.Stdout = out
	result := inBackground(func() error { return cmd.Run(ctx) })
	Eventually(out).Should(gbytes.Say("started\n"))
	return out, result
}

var _ = Describe("Cancelling and signals", Label("real", "namespaces"), func() {
	// Background children ignore INT, and this parent does too.
	const stubborn = `trap '' INT; sleep 600 & echo started; sleep 600`

	DescribeTable("end the whole process group", func(ctx context.Context, user string, sudo bool, settings ...string) {
		host := startHost(ctx, sandbox.HostOptions{RootLogin: true, Settings: settings})
		conn := connect(ctx, host, asUser(user))
		if sudo {
			conn = conn.Sudo()
		}
		running, cancel := context.WithCancel(ctx)
		_, result := runUntilStarted(running, conn.Shell(stubborn))
		cancel()
		Eventually(result).Should(Receive(MatchError(context.Canceled)))
		Eventually(commandLines(ctx, host)).ShouldNot(ContainElement("sleep 600"))
		Expect(conn.Command("true").Run(ctx)).To(Succeed())
	},
		Entry("of the login", patience, "gardener", false),
		Entry("under sudo", Label("root"), patience, "gardener", true),
		Entry("of a root login", Label("root"), patience, "root", false),
		Entry("when all sessions are taken", patience, "gardener", true, "MaxSessions 2"),
		Entry("when there is only one session", patience, "gardener", true, "MaxSessions 1"),
	)

	It("give a command its Grace, and its last words arrive", patience, func(ctx context.Context) {
		cmd := connect(ctx, startHost(ctx, sandbox.HostOptions{})).Sudo().Shell(`trap 'sleep 1; echo tidy; exit' INT; echo started; while :; do sleep 0.1; done`)
		cmd.Grace = time.Minute
		running, cancel := context.WithCancel(ctx)
		out, result := runUntilStarted(running, cmd)
		cancel()
		Eventually(result).Should(Receive(MatchError("run a shell script on host: context canceled")))
		Expect(out).To(gbytes.Say("tidy\n"))
	})

	It("say so when the end is not confirmed, and bring it about later", patience, func(ctx context.Context) {
		host, proxy := startHost(ctx, sandbox.HostOptions{}), newProxy()
		running, cancel := context.WithCancel(ctx)
		_, result := runUntilStarted(running, connect(ctx, host, via(proxy)).Shell(stubborn))
		proxy.Silence()
		cancel()
		Eventually(result).Should(Receive(And(MatchError(context.Canceled), MatchError(ContainSubstring("may still be running")))))
		proxy.Resume()
		Eventually(commandLines(ctx, host)).ShouldNot(ContainElement("sleep 600"))
	})

	It("return though Stdout blocks", patience, func(ctx context.Context) {
		running, cancel := context.WithCancel(ctx)
		cmd := connect(ctx, startHost(ctx, sandbox.HostOptions{})).Command("yes")
		blocker := stalled()
		cmd.Stdout = writerFunc(func([]byte) (int, error) { cancel(); return blocker.Read(make([]byte, 1)) })
		Expect(cmd.Run(running)).To(MatchError(context.Canceled))
	})

	It("pass each signal on once, under sudo too", Label("root"), patience, func(ctx context.Context) {
		signals := make(chan ssh.Signal, 1)
		cmd := connect(ctx, startHost(ctx, sandbox.HostOptions{})).Sudo().Shell(
			`trap 'echo usr1' USR1; trap 'exit 9' TERM; echo started; while :; do sleep 0.01; done 2>/dev/null`)
		cmd.Signals = signals
		out, result := runUntilStarted(ctx, cmd)
		signals <- ssh.SIGUSR1
		Eventually(out).Should(gbytes.Say("usr1\n"))
		signals <- ssh.SIGTERM
		Expect(exitOf(<-result).Code).To(Equal(9))
		Expect(string(out.Contents())).To(Equal("started\nusr1\n"))
	})
})
