package flow_test

import (
	"context"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/flow"
)

var _ = Describe("Status", func() {
	var seen []string
	record := func(msg string) { seen = append(seen, msg) }
	observer := flow.Options{Observer: func(e flow.Event) {
		if e.Kind == flow.TaskStatus {
			record(e.Task + " says " + e.Status)
		}
	}}
	say := func(messages ...string) func(context.Context) error {
		return func(ctx context.Context) error {
			for _, msg := range messages {
				flow.Status(ctx, msg)
			}
			return nil
		}
	}
	graphOf := func(name string, run func(context.Context) error) *flow.Graph {
		g := flow.New(name)
		g.Add(flow.Task{Name: name, Run: run})
		return g
	}
	BeforeEach(func() { seen = nil })

	It("reaches WithStatus one call at a time, and nobody otherwise", func(ctx SpecContext) {
		flow.Status(ctx, "lost")
		flow.Status(flow.WithStatus(flow.WithStatus(ctx, record), nil), "dropped")
		with := flow.WithStatus(ctx, record)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { flow.Status(with, "x") })
		}
		callers.Wait()
		Expect(seen).To(And(HaveLen(20), HaveEach("x")))
	})

	It("leaves a flow that runs under WithStatus, without repeats", func(ctx SpecContext) {
		Expect(graphOf("a", say("one", "one", "two")).Run(flow.WithStatus(ctx, record), flow.Options{})).Error().NotTo(HaveOccurred())
		Expect(seen).To(Equal([]string{"a: one", "a: two"}))
	})

	It("reaches the observers of an inner and an outer flow", func(ctx SpecContext) {
		Expect(graphOf("outer", func(ctx context.Context) error {
			_, err := graphOf("inner", say("hello")).Run(ctx, observer)
			return err
		}).Run(ctx, observer)).Error().NotTo(HaveOccurred())
		Expect(seen).To(Equal([]string{"inner says hello", "outer says inner: hello"}))
	}, patience)

	It("can be reworded inside a task", func(ctx SpecContext) {
		Expect(graphOf("a", func(ctx context.Context) error {
			return say("up")(flow.WithStatus(ctx, func(msg string) { flow.Status(ctx, "m1 is "+msg) }))
		}).Run(ctx, observer)).Error().NotTo(HaveOccurred())
		Expect(seen).To(Equal([]string{"a says m1 is up"}))
	}, patience)

	It("is dropped once the task has ended", func(ctx SpecContext) {
		var leaked context.Context
		Expect(graphOf("a", func(ctx context.Context) error { leaked = ctx; return nil }).Run(ctx, observer)).Error().NotTo(HaveOccurred())
		flow.Status(leaked, "late")
		Expect(seen).To(BeEmpty())
	})
})
