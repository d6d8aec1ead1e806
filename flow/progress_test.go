package flow_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

const hostile = "a\x1b[2Jb\r\nc\u009b\u202e\xff\a"

var _ = Describe("Progress", suite.FakeClock, func() {
	// logOf runs g and returns its log. The clock is fake, so the times are exact.
	logOf := func(ctx context.Context, g *flow.Graph) (string, error) {
		out := gbytes.NewBuffer()
		_, err := g.Run(ctx, flow.Options{Observer: flow.Progress(out)})
		time.Sleep(time.Minute) // nothing may follow
		return string(out.Contents()), err
	}

	It("logs one line for each task, and calls undone only what was", func(ctx SpecContext) {
		g := flow.New("install")
		check := g.Add(flow.Task{Name: "check", Skip: true, Run: succeed})
		look := g.Add(flow.Task{Name: "look", After: after(check), Run: succeed, Undo: func(context.Context) error { return flow.ErrNothingToUndo }})
		g.Add(flow.Task{Name: "deploy", After: after(look), Retry: flow.Retry{Attempts: 2, Delay: time.Second}, Undo: succeed,
			Run: func(ctx context.Context) error { flow.Status(ctx, "busy"); return errors.New("no") }})
		log, err := logOf(ctx, g)
		Expect(err).To(MatchError(`task "deploy": after 2 attempts: no`))
		Expect(log).To(Equal(`[1/3] check: skipped
[2/3] look: done in 0s
[3/3] deploy: failed after 1s
[3/3] deploy: undone in 0s
`))
	})

	It("logs what a task of over 10 s is waiting for, and nothing twice", func(ctx SpecContext) {
		g := flow.New("install")
		silent := g.Add(flow.Task{Name: "think", Run: func(context.Context) error { time.Sleep(25 * time.Second); return nil }})
		g.Add(flow.Task{Name: "boot", After: after(silent), Run: func(ctx context.Context) error {
			for _, status := range []string{"brief", hostile, "warning: old", hostile, "nearly"} {
				flow.Status(ctx, status)
				time.Sleep(7 * time.Second)
			}
			return nil
		}})
		Expect(logOf(ctx, g)).To(Equal(`[0/2] think (10s): still running
[1/2] think: done in 25s
[1/2] boot (10s): a�[2Jb  c����
[1/2] boot: warning: old
[1/2] boot (30s): nearly
[2/2] boot: done in 35s
[2/2] install: done in 1m0s
`))
	})

	It("cuts a retry's long error short, and keeps the final one whole", func(ctx SpecContext) {
		g, long := flow.New("install"), strings.Repeat("[+]ping ok, ", 200)+"[-]etcd failed"
		g.Add(flow.Task{Name: "ask", Retry: flow.Retry{Attempts: 2, Delay: 15 * time.Second}, Run: func(context.Context) error { return errors.New(long) }})
		log, err := logOf(ctx, g)
		Expect(err).To(MatchError(HaveSuffix(long)))
		Expect(log).To(And(HavePrefix("[0/1] ask (10s): attempt 1 failed:\n    [+]ping ok,"), HaveSuffix("…\n[1/1] ask: failed after 15s\n")))
		Expect(len(log)).To(BeNumerically("<", 500))
	})

	It("fits its frames to the terminal, and falls silent when the flow ends", func(ctx SpecContext) {
		g, out, release := flow.New("install"), gbytes.NewBuffer(), make(chan struct{})
		for i := range 9 {
			g.Add(flow.Task{Name: strconv.Itoa(i), Run: func(ctx context.Context) error {
				flow.Status(ctx, hostile+strings.Repeat("界", 40))
				<-release
				return nil
			}})
		}
		done := make(chan error)
		go func() {
			_, err := g.Run(ctx, flow.Options{Observer: flow.LiveProgress(out, 40, 5)})
			done <- err
		}()
		Eventually(out).Should(gbytes.Say("\r \x1b\\[J\r\x1b\\[\\?7l\r\n" +
			`(. [0-2] \([0-9]s\): a�\[2Jb  c����界{7}…\r\n){3}  0 of 9 tasks done, 6 more running` + "\x1b\\[\\?7h\r\x1b\\[4A"))
		close(release)
		Eventually(done).Should(Receive(Succeed()))

		final := string(out.Contents())
		Expect(final).To(MatchRegexp(`✓ install: done in \S+\r\n$`))
		Consistently(func() string { return string(out.Contents()) }, 300*time.Millisecond).Should(Equal(final))
	}, patience)

	It("keeps a warning on the terminal, whole, after its task has ended", func(ctx SpecContext) {
		g, out, warning := flow.New("install"), gbytes.NewBuffer(), "warning: "+strings.Repeat("long ", 20)+"end"
		g.Add(flow.Task{Name: "log in", Run: func(ctx context.Context) error {
			flow.Status(ctx, warning)
			return nil
		}})
		Expect(g.Run(ctx, flow.Options{Observer: flow.LiveProgress(out, 40, 5)})).Error().NotTo(HaveOccurred())
		Expect(string(out.Contents())).To(ContainSubstring("! log in: " + warning + "\r\n"))
	})

	DescribeTable("cuts a line by columns", func(text string, columns int, want string) {
		Expect(flow.Fit(text, columns)).To(Equal(want))
	},
		Entry("not one that fits", "abcd", 4, "abcd"),
		Entry("one that is too long", "abcde", 4, "abc…"),
		Entry("wide characters", "界界界", 4, "界…"),
		Entry("combining marks", "e\u0301e\u0301", 2, "e\u0301e\u0301"),
	)
})
