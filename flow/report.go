package flow

import (
	"fmt"
	"slices"
	"time"
)

// State says how far a task got. The zero value is Pending. The numbers have no
// order: compare states for equality only.
type State int

// The states of a task.
const (
	// Pending: not started. In a report, the flow ended without reaching it.
	Pending State = iota
	// Running: started and not yet ended. A report never has this state.
	Running
	// Succeeded: Run returned nil.
	Succeeded
	// Skipped: reached, and left out because of [Task.Skip].
	Skipped
	// Failed: Run returned an error, panicked or timed out.
	Failed
	// Canceled: stopped by another task's failure or by the caller's context.
	Canceled
)

// String returns the state in lower case, such as "succeeded".
func (s State) String() string {
	names := [...]string{"pending", "running", "succeeded", "skipped", "failed", "canceled"}
	if s < 0 || int(s) >= len(names) {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return names[s]
}

// Report is the record of one run.
type Report struct {
	// Name is the graph's name.
	Name string
	// Start and End are when the run began and ended, Undos included.
	Start, End time.Time
	// Tasks has one entry for each task, in the order of [Graph.Add].
	Tasks []TaskReport
	// CriticalPath names the chain of tasks that decided how long the run took,
	// first to last: the task that ended last, the dependency that it waited for
	// longest, and so on. Empty if no task was reached.
	CriticalPath []string
}

// TaskReport is the record of one task.
type TaskReport struct {
	// Name is the task's name.
	Name string
	// State is how its Run ended; an Undo does not change it.
	State State
	// Attempts counts the calls of Run.
	Attempts int
	// Start is when the first attempt began, and End when the last one ended.
	// They are zero for a pending task, and equal for a skipped one.
	Start, End time.Time
	// Err is why the task failed or was cancelled.
	Err error
	// Undone says that Undo was called, and UndoErr what it returned. Both are zero
	// if that was [ErrNothingToUndo].
	Undone  bool
	UndoErr error
}

func (r *run) criticalPath() (path []string) {
	for t := r.lastEnded; t != nil; t = t.releasedBy {
		path = append(path, t.Name)
	}
	slices.Reverse(path)
	return path
}
