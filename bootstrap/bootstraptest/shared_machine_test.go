package bootstraptest_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
)

// machine holds the connections to the machine under test, once it has started.
type machine struct {
	user, root *sshtarget.Conn
	// lacksFlock is set for Debian's BusyBox, where Syncs do not wait for each other.
	lacksFlock bool
}

func (m *machine) both() []*sshtarget.Conn { return []*sshtarget.Conn{m.user, m.root} }

func exitOf(err error) sshtarget.ExitError {
	GinkgoHelper()
	exit, ok := errors.AsType[*sshtarget.ExitError](err)
	Expect(ok).To(BeTrue(), "not an exit: %v", err)
	return *exit
}

// started runs cmd in the background, and returns once it has said "started".
func started(ctx context.Context, cmd *sshtarget.Cmd) (*gbytes.Buffer, <-chan error) {
	GinkgoHelper()
	out, result := gbytes.NewBuffer(), make(chan error, 1)
	cmd.Stdout = out
	go func() { result <- cmd.Run(ctx) }()
	Eventually(out).Should(gbytes.Say("started"))
	return out, result
}

func commandSpecs(m *machine) {
	It("passes arguments as they are", func(ctx SpecContext) {
		Expect(m.user.Command("printf", "[%s]", "a b", "", "'$x'\n").Output(ctx)).To(BeEquivalentTo("[a b][]['$x'\n]"))
	})

	It("gives a command its user, directory, environment and input", func(ctx SpecContext) {
		cmd := m.root.Shell(showContext)
		cmd.Dir, cmd.Env, cmd.Stdin = "/etc", []string{"GREETING=hello"}, strings.NewReader("input")
		Expect(cmd.Output(ctx)).To(BeEquivalentTo("root /etc hello input\n"))
		Expect(m.user.Shell(showContext).Output(ctx)).To(BeEquivalentTo("gardener /home/gardener  \n"))

		cmd.Dir = "/missing"
		Expect(cmd.Run(ctx)).To(MatchError(ContainSubstring("not started")))
	})

	It("passes every byte through a command", func(ctx SpecContext) {
		input := make([]byte, 300_000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(input)
		for _, host := range m.both() {
			cmd := host.Command("cat")
			cmd.Stdin = bytes.NewReader(input)
			output, err := cmd.Output(ctx)
			Expect(bytes.Equal(output, input), err).To(BeTrue())
		}
	})

	It("reports the exit code and both streams", func(ctx SpecContext) {
		for _, host := range m.both() {
			out, err := host.Shell(failLoudly).Output(ctx)
			Expect(string(out)).To(Equal("out\n"))
			Expect(exitOf(err)).To(Equal(sshtarget.ExitError{Code: 3, Stderr: []byte("err\n")}))
		}
	})

	It("interrupts a cancelled command", func(specCtx SpecContext) {
		for _, host := range m.both() {
			ctx, cancel := context.WithCancel(specCtx)
			cmd := host.Shell(untilINT)
			cmd.Grace = time.Minute
			out, result := started(ctx, cmd)
			cancel()
			var err error
			Eventually(result).Should(Receive(&err))
			Expect(err).To(And(MatchError(context.Canceled), Not(MatchError(ContainSubstring("may still")))))
			Expect(out).To(gbytes.Say("stopped"))
		}
	})

	It("passes on signals", func(ctx SpecContext) {
		signals := make(chan ssh.Signal, 1)
		cmd := m.user.Shell(ignoreINT)
		cmd.Signals = signals
		_, result := started(ctx, cmd)
		signals <- ssh.SIGKILL
		var err error
		Eventually(result).Should(Receive(&err))
		Expect(exitOf(err)).To(And(HaveField("Code", 137), HaveField("Signal", "KILL")))
	})

	It("runs a job once, and keeps its output until it is removed", func(ctx SpecContext) {
		for range 2 {
			var out bytes.Buffer
			job, err := m.user.Shell(failLoudly).Detach(ctx, "once")
			Expect(err).NotTo(HaveOccurred())
			job.Stdout, job.Offset.Stdout = &out, 1
			Expect(exitOf(job.Wait(ctx))).To(Equal(sshtarget.ExitError{Code: 3, Stderr: []byte("err\n")}))
			Expect(out.String()).To(Equal("ut\n"))
		}
		Expect(m.user.Job("once").Remove(ctx)).To(Succeed())
		Expect(m.user.Job("once").Wait(ctx)).To(MatchError(fs.ErrNotExist))
	})

	It("keeps root's jobs apart", Label("root"), func(ctx SpecContext) {
		Expect(m.root.Shell(failLoudly).Detach(ctx, "roots")).Error().NotTo(HaveOccurred())
		Expect(m.user.Job("roots").Status(ctx)).To(HaveField("State", sshtarget.JobMissing))
	})

	DescribeTable("stops a job",
		func(ctx SpecContext, name, script string, grace time.Duration, want sshtarget.JobStatus) {
			job, err := m.user.Shell(script).Detach(ctx, name)
			Expect(err).NotTo(HaveOccurred())
			follower, out, ended := m.user.Job(name), gbytes.NewBuffer(), make(chan error, 1)
			follower.Stdout, job.Grace = out, grace
			go func() { ended <- follower.Wait(ctx) }()
			Eventually(out).Should(gbytes.Say("started"))
			Expect(job.Remove(ctx)).To(MatchError(ContainSubstring("it is running")))

			Expect(job.Stop(ctx)).To(Succeed())
			Expect(job.Status(ctx)).To(Equal(want))
			if want.State == sshtarget.JobLost {
				Eventually(ended).Should(Receive(MatchError(sshtarget.ErrJobLost)))
			} else {
				Eventually(ended).Should(Receive(MatchError(ContainSubstring("exit status %d", want.Code))))
			}
		},
		Entry("that obeys, with its exit code", "obeys", untilINT, time.Minute, sshtarget.JobStatus{State: sshtarget.JobExited, Code: 7}),
		Entry("that does not, and loses it", "resists", ignoreINT, time.Millisecond, sshtarget.JobStatus{State: sshtarget.JobLost}),
	)

	It("refuses a tunnel to a closed port", func(ctx SpecContext) {
		Expect(m.user.DialContext(ctx, "tcp", "127.0.0.1:6443")).Error().To(MatchError(ContainSubstring("Connection refused")))
	})
}
