package phase

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gardenboot/gardenboot/flow"
)

// Run collects the work of each package, and puts it in order. The zero value
// has no work.
type Run struct {
	tasks  map[ID][]flow.Task
	checks map[Check][]func(context.Context) error
	// postponed holds the checks that wait for the CRDs. See askCluster.
	postponed []func(context.Context) error
}

type row struct {
	id    ID
	after []ID
}

func after(ids ...ID) []ID { return ids }

// Set gives a phase its tasks, in place of any that it had. Their After is
// filled in from the table.
func (r *Run) Set(id ID, tasks ...flow.Task) {
	if r.tasks == nil {
		r.tasks = map[ID][]flow.Task{}
	}
	r.tasks[id] = tasks
}

// Has reports whether the run has that phase.
func (r *Run) Has(id ID) bool { return len(r.tasks[id]) > 0 }

// Task returns the task of a phase that has exactly one, so that a package can add to it.
func (r *Run) Task(id ID) flow.Task { return r.tasks[id][0] }

// Tasks returns all tasks, in an order in which they can run one at a time.
func (r *Run) Tasks() (all []flow.Task) {
	for _, row := range table() {
		all = append(all, r.tasks[row.id]...)
	}
	return all
}

// AddTo adds the tasks to g, behind first, and returns the last of them.
func (r *Run) AddTo(g *flow.Graph, first ...flow.ID) (last flow.ID) {
	suffix := r.freeSuffix(g)
	ends := map[ID][]flow.ID{}                   // the tasks with which each phase is over
	ancestors := map[flow.ID]sets.Set[flow.ID]{} // all that each task waits for, directly or not
	add := func(task flow.Task, after []flow.ID) flow.ID {
		// An edge that others imply would only clutter the plan.
		implied := sets.New[flow.ID]()
		for _, id := range after {
			implied = implied.Union(ancestors[id])
		}
		task.Name += suffix
		task.After = slices.DeleteFunc(slices.Clone(after), implied.Has)
		id := g.Add(task)
		ancestors[id] = implied.Insert(after...)
		return id
	}

	for _, row := range table() {
		var after []flow.ID
		if row.id == Preflight {
			after = first
		}
		for _, id := range row.after {
			after = append(after, ends[id]...)
		}
		if !r.Has(row.id) {
			ends[row.id] = after
		}
		for _, task := range r.tasks[row.id] {
			task.Run = observed(row.id, task.Run)
			last = add(task, after)
			ends[row.id] = append(ends[row.id], last)
			if row.id == BeforeInit {
				after = []flow.ID{last}
			}
		}
	}
	return last
}

// freeSuffix keeps the task names unique when one graph holds two runs.
func (r *Run) freeSuffix(g *flow.Graph) string {
	taken := map[string]bool{}
	for _, step := range g.Plan() {
		taken[step.Name] = true
	}
	suffix := ""
	for n := 2; slices.ContainsFunc(r.Tasks(), func(t flow.Task) bool { return taken[t.Name+suffix] }); n++ {
		suffix = fmt.Sprintf(" (%d)", n)
	}
	return suffix
}
