package sshtarget_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// startJob starts a script that prints "started", and returns when a Wait has received that.
func startJob(ctx context.Context, cmd *sshtarget.Cmd, name string) (*gbytes.Buffer, <-chan error) {
	GinkgoHelper()
	out := gbytes.NewBuffer()
	cmd.Stdout = out
	job, err := cmd.Detach(ctx, name)
	Expect(err).NotTo(HaveOccurred())
	result := inBackground(func() error { return job.Wait(ctx) })
	Eventually(out).Should(gbytes.Say("started\n"))
	return out, result
}

var _ = Describe("On a hardened or strained machine", Label("real", "namespaces"), func() {
	const idle = "echo started; sleep 600"

	DescribeTable("commands and jobs work if sudoers has", Label("root"), func(ctx context.Context, defaults string) {
		host := startHost(ctx, sandbox.HostOptions{Sudoers: "Defaults " + defaults + "\ngardener ALL=(ALL) NOPASSWD:ALL"})
		root := connect(ctx, host).Sudo()

		cat, data := root.Shell("cat; echo why >&2; exit 7"), noise(1, 1<<20)
		cat.Stdin = bytes.NewReader(data)
		out, err := cat.Output(ctx)
		Expect(*exitOf(err)).To(Equal(sshtarget.ExitError{Code: 7, Stderr: []byte("why\n")}))
		Expect(bytes.Equal(out, data)).To(BeTrue(), "got %d bytes", len(out))

		running, cancel := context.WithCancel(ctx)
		_, result := runUntilStarted(running, root.Shell(idle))
		cancel()
		Eventually(result).Should(Receive(MatchError("run a shell script on host: context canceled")))

		printed, result := startJob(ctx, root.Shell("echo started; "+gated), "gated")
		inspect(ctx, host, "touch go")
		Expect(*exitOf(<-result)).To(Equal(sshtarget.ExitError{Code: 7, Stderr: []byte("warning\nwhy\n")}))
		Expect(printed.Contents()).To(BeEquivalentTo("started\nbefore\nafter\n"))

		_, result = startJob(ctx, root.Shell(idle), "idle")
		Expect(root.Job("idle").Stop(ctx)).To(Succeed())
		Expect(exitOf(<-result).Code).To(Equal(130))
		Eventually(commandLines(ctx, host)).ShouldNot(ContainElement("sleep 600"))
		Expect(inspect(ctx, host, "ls /var/log/sudo-io")).NotTo(BeEmpty())
	},
		Entry(nil, patience, "log_output, !use_pty"),
		Entry(nil, patience, "log_output, use_pty"),
		Entry(nil, patience, "log_input, log_output, use_pty"),
	)

	DescribeTable("the end of the context frees from a blocked writer", func(ctx context.Context, script string, asJob bool) {
		conn := connect(ctx, startHost(ctx, sandbox.HostOptions{})).Sudo()
		running, cancel := context.WithCancel(ctx)
		cmd, blocker := conn.Shell(script), stalled()
		cmd.Stdout = writerFunc(func([]byte) (int, error) { cancel(); return blocker.Read(make([]byte, 1)) })
		cmd.Stderr = cmd.Stdout
		run := cmd.Run
		if asJob {
			job, err := cmd.Detach(ctx, "job")
			Expect(err).NotTo(HaveOccurred())
			run = job.Wait
		}
		Expect(run(running)).To(MatchError(context.Canceled))
		Expect(conn.Command("true").Run(ctx)).To(Succeed())
	},
		Entry("a command that has exited", patience, "echo out", false),
		Entry("a command that floods both streams", patience, "yes >&2 & yes", false),
		Entry("a wait for a job", patience, "seq 1000000; sleep 600", true),
	)

	It("waits that fill the sessions let a signal, Stop and a command through", patience, func(ctx context.Context) {
		conn := connect(ctx, startHost(ctx, sandbox.HostOptions{Settings: []string{"MaxSessions 3"}}))
		signals := make(chan ssh.Signal)
		first := conn.Shell(`trap 'exit 3' USR1; echo started; while :; do sleep 0.1; done`)
		first.Signals = signals
		out, signalled := startJob(ctx, first, "first")
		_, stopped := startJob(ctx, conn.Shell(idle), "second")
		startJob(ctx, conn.Shell(idle), "third")

		Expect(conn.Job("second").Stop(ctx)).To(Succeed())
		Expect(exitOf(<-stopped).Code).To(Equal(130))
		signals <- ssh.SIGUSR1
		Expect(exitOf(<-signalled).Code).To(Equal(3))
		Expect(out.Contents()).To(BeEquivalentTo("started\n"))
	})

	DescribeTable("a wait leaves no shell behind", func(ctx context.Context, want error, end func(context.CancelFunc, io.Closer)) {
		host := startHost(ctx, sandbox.HostOptions{})
		conn := connect(ctx, host).Sudo()
		waiting, cancel := context.WithCancel(ctx)
		defer cancel()
		_, result := startJob(waiting, conn.Shell(idle), "job")
		follower := ContainElement(MatchRegexp(`follow \d+:\d+ 0 0`))
		Expect(commandLines(ctx, host)()).To(follower)
		end(cancel, conn)
		Expect(<-result).To(MatchError(want))
		Eventually(commandLines(ctx, host)).Should(And(Not(follower), ContainElement("sleep 600")))
	},
		Entry("when it is cancelled", patience, context.Canceled, func(cancel context.CancelFunc, _ io.Closer) { cancel() }),
		Entry("when the link is closed", patience, net.ErrClosed, func(_ context.CancelFunc, conn io.Closer) { _ = conn.Close() }),
	)

	It("a job that fills its disk has its true end, and the next is refused", Label("root"), patience, func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{})
		inspect(ctx, host, "mkdir /var/lib/gardenboot && mount -t tmpfs -o size=256k tmpfs /var/lib/gardenboot")
		root := connect(ctx, host).Sudo()
		for range 2 { // the second finds the job on a full disk
			job, err := root.Shell("head -c 1000000 /dev/zero; echo more; exit 7").Detach(ctx, "fill")
			Expect(err).NotTo(HaveOccurred())
			Expect(exitOf(job.Wait(ctx)).Code).To(Equal(7))
		}
		next := root.Shell("echo run >>runs")
		Expect(next.Detach(ctx, "next")).Error().To(MatchError(ContainSubstring("No space left on device")))
		Expect(root.Job("next").Status(ctx)).To(HaveField("State", sshtarget.JobMissing))

		Expect(root.Job("fill").Remove(ctx)).To(Succeed())
		job, err := next.Detach(ctx, "next")
		Expect(err).NotTo(HaveOccurred())
		Expect(job.Wait(ctx)).To(Succeed())
		Expect(host.ReadFile(home + "/runs")).To(BeEquivalentTo("run\n"))
	})

	It("nobody else can write to the directory of jobs, whatever the umask", Label("root"), patience, func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{Sudoers: "Defaults umask=0, umask_override\ngardener ALL=(ALL) NOPASSWD:ALL"})
		Expect(connect(ctx, host).Sudo().Command("true").Detach(ctx, "job")).Error().NotTo(HaveOccurred())
		Expect(strings.Fields(inspect(ctx, host, "find /var/lib/gardenboot -type d -printf '%m '"))).To(Equal([]string{"755", "755", "755", "700", "700"}))
	})

	It("cancelling says that the child of a script's own sudo is left", Label("root"), patience, func(ctx context.Context) {
		conn := connect(ctx, startHost(ctx, sandbox.HostOptions{}))
		running, cancel := context.WithCancel(ctx)
		_, result := runUntilStarted(running, conn.Shell(fmt.Sprintf(`sudo sh -c 'trap "" INT; %s'; true`, idle)))
		cancel()
		Expect(<-result).To(And(MatchError(context.Canceled), MatchError(ContainSubstring("may still be running"))))
	})

	It("Reboot fails at once if the machine refuses", patience, func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{})
		Expect(host.WriteFile("/usr/local/sbin/reboot", []byte("#!/bin/sh\necho Operation inhibited >&2; exit 1\n"), 0o755)).To(Succeed())
		Expect(connect(ctx, host).Reboot(ctx)).To(MatchError("reboot on host: exit status 1: Operation inhibited"))
	})
})
