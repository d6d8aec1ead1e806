package flow_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("A task's attempts", suite.FakeClock, func() {
	DescribeTable("end as Retry says", func(ctx SpecContext, attempts int, results []error, wantAttempts int, wantErr string) {
		calls := 0
		task, err := runOne(ctx, flow.Task{
			Retry: flow.Retry{Attempts: attempts, Delay: 1},
			Run:   func(context.Context) error { calls++; return results[min(calls, len(results))-1] },
		})
		Expect(fmt.Sprint(err)).To(Equal(wantErr))
		Expect([]int{calls, task.Attempts}).To(HaveEach(wantAttempts))
	},
		Entry("once by default", 0, []error{errBoom}, 1, `task "a": boom`),
		Entry("at the limit", 3, []error{errBoom}, 3, `task "a": after 3 attempts: boom`),
		Entry("at the first success", -1, []error{errBoom, errBoom, nil}, 3, "<nil>"),
		Entry("at a wrapped Permanent", -1, []error{errBoom, fmt.Errorf("x: %w", flow.Permanent(errBoom))}, 2, `task "a": after 2 attempts: x: boom`),
	)

	DescribeTable("pause as Retry says", func(retry flow.Retry, want []time.Duration) {
		Expect(flow.Delays(retry, len(want))).To(Equal(want))
	},
		Entry("by default", flow.Retry{}, []time.Duration{100 * time.Millisecond, 100 * time.Millisecond}),
		Entry("without MaxDelay", flow.Retry{Delay: 3}, []time.Duration{3, 3, 3}),
		Entry("with MaxDelay", flow.Retry{Delay: 3, MaxDelay: 20}, []time.Duration{3, 6, 12, 20, 20}),
		Entry("with a MaxDelay below Delay", flow.Retry{Delay: 30, MaxDelay: 20}, []time.Duration{20, 20}),
		Entry("near the largest duration", flow.Retry{Delay: 1 << 62, MaxDelay: 1<<63 - 1}, []time.Duration{1 << 62, 1<<63 - 1}),
	)

	It("time out in a pause, with the last error and status", func(ctx SpecContext) {
		task, err := runOne(ctx, flow.Task{
			Timeout: 20 * time.Millisecond, Retry: flow.Retry{Attempts: -1, Delay: time.Hour},
			Run: func(ctx context.Context) error { flow.Status(ctx, "booting"); return errBoom },
		})
		Expect(err).To(MatchError(`task "a": timed out after 20ms (last status: "booting"): boom`))
		Expect(err).To(And(MatchError(context.DeadlineExceeded), MatchError(errBoom)))
		Expect(task.State).To(Equal(flow.Failed))
	}, patience)

	It("time out in an attempt, with the error of the one before", func(ctx SpecContext) {
		next := fail
		_, err := runOne(ctx, flow.Task{
			Timeout: time.Second, Retry: flow.Retry{Attempts: -1, Delay: 1},
			Run: func(ctx context.Context) error { run := next; next = block; return run(ctx) },
		})
		Expect(err).To(And(MatchError(errBoom), MatchError(`task "a": timed out after 1s (2 attempts); the attempt before: boom`)))
	}, patience)

	It("end at a panic, with its stack", func(ctx SpecContext) {
		task, err := runOne(ctx, flow.Task{Retry: flow.Retry{Attempts: 3}, Run: func(context.Context) error { panic(errBoom) }})
		Expect(err).To(And(MatchError(errBoom), MatchError(ContainSubstring("attempt_test.go"))))
		panicked, _ := errors.AsType[*flow.PanicError](err)
		Expect(panicked.Value).To(Equal(errBoom))
		Expect(task.Attempts).To(Equal(1))
	})

	It("can tell a Permanent error from others", func() {
		Expect(flow.Permanent(nil)).To(Succeed())
		Expect(flow.Permanent(errBoom)).To(And(MatchError(errBoom), MatchError("boom")))
		Expect(flow.IsPermanent(errors.Join(errBoom, flow.Permanent(errBoom)))).To(BeTrue())
		Expect(flow.IsPermanent(errBoom)).To(BeFalse())
		Expect(flow.IsPermanent(nil)).To(BeFalse())
	})
})

var _ = It("An interrupted task's error names the cause and the last status once", func() {
	ctx, cancel := context.WithCancelCause(context.Background())
	g := flow.New("g")
	g.Add(flow.Task{Name: "a", Run: func(ctx context.Context) error {
		flow.Status(ctx, "no status yet")
		cancel(errors.New("interrupt signal received"))
		<-ctx.Done()
		return fmt.Errorf("wait for Worker: %w: no status yet", context.Cause(ctx))
	}})
	_, err := g.Run(ctx, flow.Options{})
	Expect(err).To(MatchError(`task "a": wait for Worker: interrupt signal received: no status yet`))
})
