package flow_test

import (
	"bytes"
	"context"
	"errors"
	"regexp"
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
	It("writes plain lines to what is no terminal", func(ctx SpecContext) {
		g := flow.New("install")
		a := g.Add(flow.Task{Name: "check", Skip: true, Run: succeed})
		g.Add(flow.Task{Name: "deploy", After: after(a), Retry: flow.Retry{Attempts: 2, Delay: 1}, Undo: succeed,
			Run: func(ctx context.Context) error { flow.Status(ctx, hostile); return errors.New("no\x1b[0m\nmore") }})
		var out bytes.Buffer
		_, err := g.Run(ctx, flow.Options{Observer: flow.Progress(&out)})
		Expect(err).To(HaveOccurred())
		Expect(regexp.MustCompile(`(in|after) [0-9.]+m?s`).ReplaceAllString(out.String(), "$1 T")).To(Equal(`[0/2] install: started
[1/2] check: skipped
[1/2] deploy: started
[1/2] deploy: a�[2Jb  c����
[1/2] deploy: attempt 1 failed, retrying: no�[0m
[2/2] deploy: failed after T: after 2 attempts: no�[0m
[2/2] deploy: undoing
[2/2] deploy: undone in T
[2/2] install: failed after T
`))
	})

	It("cuts a retry's long error short, and keeps the final one whole", func(ctx SpecContext) {
		g, long := flow.New("install"), strings.Repeat("[+]ping ok ", 200)+"[-]etcd failed"
		g.Add(flow.Task{Name: "ask", Retry: flow.Retry{Attempts: 2}, Run: func(context.Context) error { return errors.New(long) }})
		var out bytes.Buffer
		_, err := g.Run(ctx, flow.Options{Observer: flow.Progress(&out)})
		Expect(err).To(MatchError(HaveSuffix(long)))
		Expect(out.String()).To(ContainSubstring("\n[0/1] ask: attempt 1 failed, retrying: " + long[:159] + "…\n"))
		Expect(out.String()).To(ContainSubstring("after 2 attempts: " + long + "\n"))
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
