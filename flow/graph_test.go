package flow_test

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/flow"
)

var _ = Describe("A graph", func() {
	It("that is malformed names every fault and starts nothing", func(ctx SpecContext) {
		g, touched := flow.New("g"), false
		foreign := flow.New("other").Add(flow.Task{Name: "a", Run: succeed})
		g.Add(flow.Task{Name: "a", Run: func(context.Context) error { touched = true; return nil }})
		g.Add(flow.Task{Name: "a", Run: succeed})
		g.Add(flow.Task{Name: "b", After: after(foreign, flow.ID{})})
		g.Add(flow.Task{Run: succeed, Timeout: -1})

		report, err := g.Run(ctx, flow.Options{Parallelism: -1, UndoTimeout: -1, Observer: func(flow.Event) { touched = true }})
		Expect(strings.Split(err.Error(), "\n")).To(Equal([]string{
			`flow "g": task 2 ("a") repeats the Name of an earlier task`,
			`flow "g": task 3 ("b") has no Run`,
			`flow "g": task 3 ("b") has an ID in After[0] that this graph's Add did not return`,
			`flow "g": task 3 ("b") has an ID in After[1] that this graph's Add did not return`,
			`flow "g": task 4 ("") has no Name`,
			`flow "g": task 4 ("") has a negative Timeout, Retry.Delay or Retry.MaxDelay`,
			`flow "g": Options.Parallelism is -1; use zero for no limit`,
			`flow "g": Options.UndoTimeout is -1ns; use zero for the default`,
		}))
		Expect(touched).To(BeFalse())
		Expect(report.Tasks).To(HaveEach(HaveField("State", flow.Pending)))
	})

	It("plans by stage, with a repeated dependency once", func() {
		g := flow.New("g")
		a := g.Add(flow.Task{Name: "a", Run: succeed})
		b := g.Add(flow.Task{Name: "b", Run: succeed, After: after(a), Skip: true})
		g.Add(flow.Task{Name: "c", Run: succeed, After: after(b, a, b)})
		g.Add(flow.Task{Name: "d", Run: succeed})
		Expect(g.Plan()).To(Equal([]flow.Step{
			{Name: "a"}, {Name: "d"},
			{Name: "b", After: []string{"a"}, Stage: 1, Skip: true},
			{Name: "c", After: []string{"a", "b"}, Stage: 2},
		}))
	})

	It("keeps names text in Mermaid", func() {
		g := flow.New("g")
		g.Add(flow.Task{Name: "a\"] --> x\n<b>`#1;%%", Run: succeed})
		Expect(g.Mermaid()).To(Equal("flowchart TD\n    t0[\"a#34;#93; --#62; x #60;b#62;#96;#35;1#59;#37;#37;\"]\n"))
	})
})
