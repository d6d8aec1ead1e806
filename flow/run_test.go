package flow_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Run", suite.FakeClock, func() {
	var g *flow.Graph
	BeforeEach(func() { g = flow.New("test") })

	It("succeeds on the zero graph", func(ctx SpecContext) {
		report, err := new(flow.Graph).Run(ctx, flow.Options{})
		Expect(err).NotTo(HaveOccurred())
		Expect(report.Tasks).To(BeEmpty())
	})

	It("undoes a flow that fails only because its observer panics at the last event", func(ctx SpecContext) {
		g.Add(flow.Task{Name: "a", Run: succeed, Undo: succeed})
		report, err := g.Run(ctx, flow.Options{Observer: func(e flow.Event) {
			if e.Kind == flow.FlowEnded {
				panic("boom")
			}
		}})
		Expect(err).To(MatchError(ContainSubstring("observer")))
		Expect(report.Tasks[0].Undone).To(BeTrue())
	}, patience)

	It("starts a task when its own dependencies end, and reports the critical path", func(ctx SpecContext) {
		secondRan := make(chan struct{})
		slow := g.Add(flow.Task{Name: "slow", Run: func(context.Context) error { <-secondRan; return nil }})
		first := g.Add(flow.Task{Name: "first", Run: succeed})
		second := g.Add(flow.Task{Name: "second", After: after(first), Run: succeed})
		g.Add(flow.Task{Name: "last", After: after(second, slow), Run: succeed})

		report, err := g.Run(ctx, flow.Options{Observer: func(e flow.Event) {
			if e.Kind == flow.TaskEnded && e.Task == "second" {
				close(secondRan)
			}
		}})
		Expect(err).NotTo(HaveOccurred())
		Expect(report.CriticalPath).To(Equal([]string{"slow", "last"}))
		Expect(report.Tasks[3].Start).To(BeTemporally(">=", report.Tasks[0].End))
	}, patience)

	DescribeTable("runs as many tasks at once as it may", func(ctx SpecContext, limit, together int) {
		var arrived sync.WaitGroup
		arrived.Add(together)
		for i := range together {
			g.Add(flow.Task{Name: strconv.Itoa(i), Run: func(context.Context) error { arrived.Done(); arrived.Wait(); return nil }})
		}
		Expect(g.Run(ctx, flow.Options{Parallelism: limit})).Error().NotTo(HaveOccurred())
	}, Entry("without a limit", 0, 500, patience), Entry("with one", 3, 3, patience))

	It("cancels the others on a failure, waits for them and reports only the cause", func(ctx SpecContext) {
		var returned bool
		g.Add(flow.Task{Name: "other", Run: func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(20 * time.Millisecond)
			returned = true
			return fmt.Errorf("waiting: %w", context.Cause(ctx))
		}})
		bad := g.Add(flow.Task{Name: "bad", Run: fail})
		g.Add(flow.Task{Name: "later", After: after(bad), Run: succeed})

		report, err := g.Run(ctx, flow.Options{})
		Expect(err).To(MatchError(`task "bad": boom`))
		Expect(err).To(MatchError(errBoom))
		Expect(errors.Is(err, context.Canceled)).To(BeFalse())
		Expect(returned).To(BeTrue())
		Expect(states(report)).To(Equal(map[string]flow.State{"other": flow.Canceled, "bad": flow.Failed, "later": flow.Pending}))
		Expect(report.CriticalPath).To(Equal([]string{"bad"}))
	}, patience)

	It("keeps a second, unrelated failure after the first", func(ctx SpecContext) {
		g.Add(flow.Task{Name: "other", Run: func(ctx context.Context) error { <-ctx.Done(); return errors.New("disk full") }})
		g.Add(flow.Task{Name: "bad", Run: fail})
		_, err := g.Run(ctx, flow.Options{})
		Expect(err).To(MatchError("task \"bad\": boom\ntask \"other\": disk full"))
	}, patience)

	It("fails when a task returns a cancellation of its own", func(ctx SpecContext) {
		task, err := runOne(ctx, flow.Task{Run: func(context.Context) error { return context.Canceled }})
		Expect(err).To(MatchError(context.Canceled))
		Expect(task.State).To(Equal(flow.Failed))
	})

	It("bounds the message when many tasks fail, and keeps every cause", func(ctx SpecContext) {
		for i := range 99 {
			g.Add(flow.Task{Name: strconv.Itoa(i), Run: func(context.Context) error { return errors.New("no") }})
		}
		g.Add(flow.Task{Name: "last", Run: fail})
		_, err := g.Run(ctx, flow.Options{KeepGoing: true, Parallelism: 1})
		Expect(strings.Split(err.Error(), "\n")).To(And(HaveLen(21), ContainElement("and 80 more, which the report lists")))
		Expect(err).To(MatchError(errBoom))
	})

	Context("when the caller's context ends", func() {
		It("starts nothing if it has ended before", func(ctx SpecContext) {
			ended, cancel := context.WithCancelCause(ctx)
			cancel(errBoom)
			task, err := runOne(ended, flow.Task{Run: succeed, Undo: fail})
			Expect(err).To(And(MatchError(context.Canceled), MatchError(errBoom), MatchError(`flow "test" stopped after 0 of 1 tasks: boom`)))
			Expect(task).To(Equal(flow.TaskReport{Name: "a"}))
		})

		It("names the task and its status, and undoes on a live context with the caller's values", func(ctx SpecContext) {
			type key struct{}
			caller, cancel := context.WithCancel(context.WithValue(ctx, key{}, "kept"))
			defer cancel()
			var seen []any
			task, err := runOne(caller, flow.Task{
				Run:  func(ctx context.Context) error { flow.Status(ctx, "1 of 3"); cancel(); return block(ctx) },
				Undo: func(ctx context.Context) error { seen = []any{ctx.Err() == nil, ctx.Value(key{})}; return nil },
			})
			Expect(err).To(And(MatchError(context.Canceled), MatchError(`task "a": context canceled (last status: "1 of 3")`)))
			Expect(task.State).To(Equal(flow.Canceled))
			Expect(seen).To(Equal([]any{true, "kept"}))
		}, patience)

		It("succeeds if every task did", func(ctx SpecContext) {
			caller, cancel := context.WithCancel(ctx)
			defer cancel()
			Expect(runOne(caller, flow.Task{Run: func(context.Context) error { cancel(); return nil }, Undo: fail})).Error().NotTo(HaveOccurred())
		})
	})

	Context("undoing", func() {
		It("joins errors and panics after the cause, and carries on", func(ctx SpecContext) {
			a := g.Add(flow.Task{Name: "a", Run: succeed, Undo: func(context.Context) error { panic("oh") }})
			g.Add(flow.Task{Name: "b", After: after(a), Run: fail, Undo: func(context.Context) error { return errors.New("stuck") }})
			report, err := g.Run(ctx, flow.Options{})
			Expect(err).To(MatchError(HavePrefix("task \"b\": boom\nundo task \"b\": stuck\nundo task \"a\": panic: oh")))
			Expect(report.Tasks[1].UndoErr).To(MatchError("stuck"))
			first, _ := errors.AsType[*flow.TaskError](err)
			Expect(first).To(Equal(&flow.TaskError{Task: "b", Err: errBoom}))
		})

		It("ends a stuck Undo at the timeout and still calls the rest", func(ctx SpecContext) {
			a := g.Add(flow.Task{Name: "a", Run: succeed, Undo: succeed})
			g.Add(flow.Task{Name: "b", After: after(a), Run: fail, Undo: block})
			report, err := g.Run(ctx, flow.Options{UndoTimeout: 10 * time.Millisecond})
			Expect(err).To(MatchError(context.DeadlineExceeded))
			Expect(report.Tasks[0].Undone).To(BeTrue())
		}, patience)
	})

	It("fails a task whose goroutine exits, and runs the rest", func(ctx SpecContext) {
		g.Add(flow.Task{Name: "exits", Run: func(context.Context) error { runtime.Goexit(); return nil }})
		g.Add(flow.Task{Name: "next", Run: succeed})
		report, err := g.Run(ctx, flow.Options{Parallelism: 1, KeepGoing: true})
		Expect(err).To(MatchError(`task "exits": its goroutine exited without returning`))
		Expect(report.Tasks[1].State).To(Equal(flow.Succeeded))
	}, patience)

	It("sends each change as an event, in order", func(ctx SpecContext) {
		a := g.Add(flow.Task{Name: "a", Skip: true, Run: fail, Undo: fail})
		g.Add(flow.Task{
			Name: "b", After: after(a), Retry: flow.Retry{Attempts: 2, Delay: 1},
			Run:  func(ctx context.Context) error { flow.Status(ctx, "trying"); return errBoom },
			Undo: func(ctx context.Context) error { flow.Status(ctx, "removing"); return nil },
		})
		var events []string
		_, err := g.Run(ctx, flow.Options{Observer: func(e flow.Event) {
			events = append(events, strings.TrimSpace(fmt.Sprintf("%s %q %s #%d %d/%d %s", e.Kind, e.Task, e.State, e.Attempt, e.Done, e.Total, e.Status)))
		}})
		Expect(err).To(MatchError(errBoom))
		Expect(events).To(Equal([]string{
			`FlowStarted "" running #0 0/2`,
			`TaskEnded "a" skipped #0 1/2`,
			`TaskStarted "b" running #1 1/2`,
			`TaskStatus "b" running #1 1/2 trying`,
			`TaskRetrying "b" running #1 1/2`,
			`TaskEnded "b" failed #2 2/2`,
			`UndoStarted "b" failed #2 2/2`,
			`TaskStatus "b" failed #2 2/2 removing`,
			`UndoEnded "b" failed #2 2/2`,
			`FlowEnded "" failed #0 2/2`,
		}))
	})

	It("fails, and undoes, when the observer panics", func(ctx SpecContext) {
		g.Add(flow.Task{Name: "a", Run: block, Undo: succeed})
		report, err := g.Run(ctx, flow.Options{Observer: func(e flow.Event) {
			if e.Kind != flow.FlowStarted {
				panic(errBoom)
			}
		}})
		Expect(err).To(And(MatchError(errBoom), MatchError(HavePrefix(`flow "test": observer: panic: boom`))))
		Expect(report.Tasks[0].Undone).To(BeTrue())
	}, patience)

	It("runs one graph several times at once", func(ctx SpecContext) {
		g = chain(100)
		errs := make([]error, 4)
		var runs sync.WaitGroup
		for i := range errs {
			runs.Go(func() { _, errs[i] = g.Run(ctx, flow.Options{}) })
		}
		runs.Wait()
		Expect(errs).To(HaveEach(Succeed()))
	})
})

func chain(tasks int) *flow.Graph {
	g := flow.New("chain")
	var last []flow.ID
	for i := range tasks {
		last = after(g.Add(flow.Task{Name: strconv.Itoa(i), Run: succeed, After: last}))
	}
	return g
}

func fanOut(tasks int) *flow.Graph {
	g := flow.New("fan-out")
	root := after(g.Add(flow.Task{Name: "root", Run: succeed}))
	for i := range tasks - 1 {
		g.Add(flow.Task{Name: strconv.Itoa(i), Run: succeed, After: root})
	}
	return g
}

// BenchmarkRun builds and runs graphs of empty tasks.
func BenchmarkRun(b *testing.B) {
	for _, shape := range []func(int) *flow.Graph{chain, fanOut} {
		for _, tasks := range []int{10_000, 100_000} {
			for _, observer := range []func(flow.Event){nil, func(flow.Event) {}} {
				empty, _ := shape(1).Run(b.Context(), flow.Options{})
				b.Run(fmt.Sprintf("%s/tasks=%d/observer=%t", empty.Name, tasks, observer != nil), func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						if _, err := shape(tasks).Run(b.Context(), flow.Options{Observer: observer}); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
		}
	}
}
