package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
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

	// Timeout bounds all attempts together. Zero: no limit.
	Timeout time.Duration

	// Retry says how often Run is tried. Zero: once.
	Retry Retry

	// Undo is called once if the flow fails and this task had started, however
	// the task itself ended, so it must cope with work half done. It runs after
	// the Undo of every task that depends on this one. Nil: nothing to undo.
	Undo func(context.Context) error
}

// Retry says how a failed task is tried again. The zero value means one attempt.
type Retry struct {
	// Attempts counts the first attempt too. Negative: until the task's Timeout,
	// or without one, until the flow is cancelled.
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
	nodes []*node // in the order of Add, which is a valid order to run them in
}

type node struct {
	Task  // with After only if it holds a foreign ID, for validate to name
	after []int
}

// New returns an empty graph. The name appears in events and in the report.
func New(name string) *Graph {
	return &Graph{name: name}
}

// Add adds a copy of t and returns the ID by which later tasks depend on it.
// After takes only IDs that Add returned, so no cycle can be written. What is
// wrong with t is reported by [Graph.Run], before anything starts.
func (g *Graph) Add(t Task) ID {
	n := &node{Task: t, after: make([]int, 0, len(t.After))}
	n.After = nil
	for _, dep := range t.After {
		if dep.graph == g {
			n.after = append(n.after, dep.index)
		}
	}
	if len(n.after) < len(t.After) {
		n.After = slices.Clone(t.After)
	}
	slices.Sort(n.after)
	n.after = slices.Compact(n.after)
	g.nodes = append(g.nodes, n)
	return ID{graph: g, index: len(g.nodes) - 1}
}

func (g *Graph) validate(o Options) error {
	var faults []error
	names := make(map[string]struct{}, len(g.nodes))
	for index, n := range g.nodes {
		fault := func(problem string) {
			faults = append(faults, fmt.Errorf("flow %q: task %d (%q) %s", g.name, index+1, n.Name, problem))
		}
		known := len(names)
		names[n.Name] = struct{}{}
		if n.Name == "" {
			fault("has no Name")
		} else if len(names) == known {
			fault("repeats the Name of an earlier task")
		}
		if n.Run == nil {
			fault("has no Run")
		}
		if n.Timeout < 0 || n.Retry.Delay < 0 || n.Retry.MaxDelay < 0 {
			fault("has a negative Timeout, Retry.Delay or Retry.MaxDelay")
		}
		for i, dep := range n.After {
			if dep.graph != g {
				fault(fmt.Sprintf("has an ID in After[%d] that this graph's Add did not return", i))
			}
		}
	}
	if o.Parallelism < 0 {
		faults = append(faults, fmt.Errorf("flow %q: Options.Parallelism is %d; use zero for no limit", g.name, o.Parallelism))
	}
	if o.UndoTimeout < 0 {
		faults = append(faults, fmt.Errorf("flow %q: Options.UndoTimeout is %s; use zero for the default", g.name, o.UndoTimeout))
	}
	return errors.Join(faults...)
}

// dependants returns, for each task, the tasks that name it in After.
func (g *Graph) dependants() [][]int {
	counts, edges := make([]int, len(g.nodes)), 0
	for _, n := range g.nodes {
		for _, dep := range n.after {
			counts[dep]++
			edges++
		}
	}
	lists, backing := make([][]int, len(g.nodes)), make([]int, edges)
	for i, n := range g.nodes {
		lists[i], backing = backing[:0:counts[i]], backing[counts[i]:]
		for _, dep := range n.after {
			lists[dep] = append(lists[dep], i)
		}
	}
	return lists
}
