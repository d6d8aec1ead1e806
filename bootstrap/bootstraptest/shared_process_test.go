package bootstraptest_test

import (
	"bytes"
	"context"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/sync/errgroup"

	"github.com/gardenboot/gardenboot/sshtarget"
)

// belowTimeout prints the ID of a process that timeout may have put into a group of its own.
const belowTimeout = `timeout 600 sh -c 'echo $$ started; exec sleep 600'; true`

// processSpecs are the part of the contract that needs real processes, which the fake lacks.
func processSpecs(m *machine) {
	// isRunning takes output that starts with a process ID.
	isRunning := func(ctx context.Context, output []byte) bool {
		GinkgoHelper()
		pid := strings.Fields(string(output))[0]
		Expect(pid).To(MatchRegexp(`^\d+$`))
		stat, err := m.root.Shell("cat /proc/" + pid + "/stat; true").Output(ctx)
		Expect(err).NotTo(HaveOccurred())
		return len(stat) > 0 && !bytes.Contains(stat, []byte(") Z "))
	}

	It("ends what a cancelled command has started, and nothing else", func(ctx SpecContext) {
		for _, host := range m.both() {
			daemon, err := host.Shell(`sleep 600 </dev/null >/dev/null 2>&1 & echo $!`).Output(ctx)
			Expect(err).NotTo(HaveOccurred())
			otherCtx, cancelOther := context.WithCancel(ctx)
			other, otherResult := started(otherCtx, host.Shell(`echo $$ started; exec sleep 600`))

			cancelledCtx, cancel := context.WithCancel(ctx)
			cmd := host.Shell(belowTimeout)
			cmd.Grace = 100 * time.Millisecond
			cancelled, result := started(cancelledCtx, cmd)
			cancel()
			Eventually(result).Should(Receive(MatchError(context.Canceled)))
			left := []bool{isRunning(ctx, cancelled.Contents()), isRunning(ctx, other.Contents()), isRunning(ctx, daemon)}
			cancelOther()
			Expect(left).To(Equal([]bool{false, true, true}), "whether the cancelled command, another one and a daemon run")
			Eventually(otherResult).Should(Receive(MatchError(context.Canceled)))
		}
	})

	It("ends what a stopped job has started", func(ctx SpecContext) {
		for _, host := range m.both() {
			job, err := host.Shell(belowTimeout).Detach(ctx, "below-timeout")
			Expect(err).NotTo(HaveOccurred())
			follower, out, ended := host.Job("below-timeout"), gbytes.NewBuffer(), make(chan error, 1)
			follower.Stdout, job.Grace = out, 100*time.Millisecond
			go func() { ended <- follower.Wait(ctx) }()
			Eventually(out).Should(gbytes.Say("started"))
			Expect(job.Stop(ctx)).To(Succeed())
			Expect(isRunning(ctx, out.Contents())).To(BeFalse())
			Eventually(ended).Should(Receive())
		}
	})

	It("keeps the output of a job that opens its streams again", func(ctx SpecContext) {
		for _, host := range m.both() {
			var stdout, stderr bytes.Buffer
			job, err := host.Shell(`echo a; echo b >/dev/stdout; echo c; echo d >&2; echo e >/dev/stderr`).Detach(ctx, "reopens")
			Expect(err).NotTo(HaveOccurred())
			job.Stdout, job.Stderr = &stdout, &stderr
			Expect(job.Wait(ctx)).To(Succeed())
			Expect(stdout.String() + stderr.String()).To(Equal("a\nb\nc\nd\ne\n"))
		}
	})

	It("runs a job once for several callers, who may all remove it", func(ctx SpecContext) {
		together := func(call func() error) error {
			var callers errgroup.Group
			for range 3 {
				callers.Go(call)
			}
			return callers.Wait()
		}
		Expect(together(func() error {
			job, err := m.user.Shell(`echo run >>runs`).Detach(ctx, "shared")
			if err != nil {
				return err
			}
			return job.Wait(ctx)
		})).To(Succeed())
		Expect(m.user.ReadFile(ctx, "runs")).To(BeEquivalentTo("run\n"))
		Expect(together(func() error { return m.user.Job("shared").Remove(ctx) })).To(Succeed())
		Expect(m.user.Job("shared").Status(ctx)).To(HaveField("State", sshtarget.JobMissing))
	})

	It("passes on variables whose names mean something to a shell", func(ctx SpecContext) {
		env := []string{"IFS=x", "OPTIND=x", "UID=x", "PPID=x", "RANDOM=x", "LINENO=x", "PS1=x", "HOME=/x", "PATH=/x", "LC_ALL=POSIX", "_group=x"}
		for _, host := range m.both() {
			cmd := host.Command("/usr/bin/env")
			cmd.Env = env
			output, err := cmd.Output(ctx)
			Expect(strings.Fields(string(output)), err).To(ContainElements(env))

			var jobOutput bytes.Buffer
			job, err := cmd.Detach(ctx, "variables")
			Expect(err).NotTo(HaveOccurred())
			job.Stdout = &jobOutput
			Expect(job.Wait(ctx)).To(Succeed())
			Expect(strings.Fields(jobOutput.String())).To(ContainElements(env))
		}
	})
}
