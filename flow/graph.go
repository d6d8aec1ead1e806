package flow

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/gardenboot/gardenboot/internal/errs"
)

// Task is one step of a flow.
type Task struct {
	// Name identifies the task in progress lines, errors and the report. It is
	// required, and unique in its graph.
	Name string

	// Run does the work and must return when its context ends. It is required,
	// also with Skip. A panic in it becomes the task's error, a [*PanicError],
	// and is not retried.
	Run func(context.Context) error

	// After lists the tasks that must have succeeded, or been skipped, before
	// this one starts. Empty: it starts with the flow.
	After []ID

	// Skip leaves Run and Undo out. The task still waits for After, and its
	// dependants still run.
	Skip bool

	// Timeout limits the time for all attempts together. Zero: no limit.
	Timeout time.Duration

	// Retry says how often Run is tried. Zero: once.
	Retry Retry

	// Undo cleans up after Run. If the flow fails, it is called once for each
	// task that had started, whether that task succeeded or not, so it must cope
	// with half-done work. It runs after the Undo of every task that depends on
	// this one, and may return [ErrNothingToUndo]. Nil: nothing to undo.
	Undo func(context.Context) error
}

// Retry says how a failed task is tried again. The zero value means one attempt.
type Retry struct {
	// Attempts is how often Run is called at most, the first call included. If it
	// is negative, attempts go on until the task's Timeout, or until the flow is
	// cancelled.
	Attempts int

	// Delay is the pause after the first failure; zero means 100 ms. Later pauses
	// double until they reach MaxDelay. With a zero MaxDelay they stay at Delay.
	Delay, MaxDelay time.Duration
}

// ID stands for a task in the graph whose [Graph.Add] returned it. IDs are
// comparable. The zero ID belongs to no graph.
type ID struct {
	graph *Graph
	index int
}

// Graph is a set of tasks and their order. The zero value is an empty graph
// without a name. Once built, it may be run many times, also at once; Add must
// not be called at the same time as any other method.
type Graph struct {
	name  string
	tasks []Task // in the order of Add, which is a valid order to run them in
}

// New returns an empty graph. The name appears in events and in the report.
func New(name string) *Graph {
	return &Graph{name: name}
}

// Add adds a copy of t and returns its ID, which later tasks can list in After.
// Since a task can depend only on earlier ones, there can be no cycle. Add does
// not check t: [Graph.Run] does, before anything starts.
func (g *Graph) Add(t Task) ID {
	t.After = slices.Clone(t.After)
	g.tasks = append(g.tasks, t)
	return ID{graph: g, index: len(g.tasks) - 1}
}

// dependencies returns the indexes of the tasks in a task's After, in order and
// each once.
func (g *Graph) dependencies(index int) (indexes []int) {
	for _, dep := range g.tasks[index].After {
		if dep.graph == g {
			indexes = append(indexes, dep.index)
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

func (g *Graph) validate(o Options) error {
	var wrong errs.Problems
	names := map[string]bool{}
	for index, t := range g.tasks {
		require := func(ok bool, problem string) {
			if !ok {
				wrong.Addf("flow %q: task %d (%q) %s", g.name, index+1, t.Name, problem)
			}
		}
		require(t.Name != "", "has no Name")
		require(t.Name == "" || !names[t.Name], "repeats the Name of an earlier task")
		require(t.Run != nil, "has no Run")
		require(t.Timeout >= 0 && t.Retry.Delay >= 0 && t.Retry.MaxDelay >= 0, "has a negative Timeout, Retry.Delay or Retry.MaxDelay")
		for i, dep := range t.After {
			require(dep.graph == g, "has an ID in After["+strconv.Itoa(i)+"] that this graph's Add did not return")
		}
		names[t.Name] = true
	}
	wrong.Require(o.Parallelism >= 0, "flow %q: Options.Parallelism is %d; use zero for no limit", g.name, o.Parallelism)
	wrong.Require(o.UndoTimeout >= 0, "flow %q: Options.UndoTimeout is %s; use zero for the default", g.name, o.UndoTimeout)
	return wrong.Err(nil)
}
