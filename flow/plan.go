package flow

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// Step describes a task without running it.
type Step struct {
	// Name is the task's name.
	Name string
	// After names the tasks that it waits for, in the order they were added.
	After []string
	// Stage is the length of the longest chain of tasks before it. Tasks of one
	// stage do not depend on each other. Zero: it starts with the flow.
	Stage int
	// Skip says that the task would be skipped.
	Skip bool
}

// Plan lists what would run, by stage and then in the order of [Graph.Add], so
// that every step comes after those it waits for. It runs nothing, and does not
// report a malformed graph: [Graph.Run] does.
func (g *Graph) Plan() []Step {
	steps := make([]Step, len(g.tasks))
	for i, t := range g.tasks {
		step := Step{Name: t.Name, Skip: t.Skip}
		for _, dep := range g.dependencies(i) {
			step.After = append(step.After, steps[dep].Name)
			step.Stage = max(step.Stage, steps[dep].Stage+1)
		}
		steps[i] = step
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.Stage, b.Stage) })
	return steps
}

// Mermaid returns the graph as a Mermaid flowchart, with skipped tasks dashed.
// Names are escaped, so they stay text whatever they hold.
func (g *Graph) Mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	for i, t := range g.tasks {
		fmt.Fprintf(&b, "    t%d[\"%s\"]\n", i, mermaidText(t.Name))
		if t.Skip {
			fmt.Fprintf(&b, "    style t%d stroke-dasharray: 4 4\n", i)
		}
	}
	for i := range g.tasks {
		for _, dep := range g.dependencies(i) {
			fmt.Fprintf(&b, "    t%d --> t%d\n", dep, i)
		}
	}
	return b.String()
}

func mermaidText(s string) string {
	var b strings.Builder
	for _, r := range safetext.Line(s) {
		if r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" -.,/'()", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}
