package flow

import (
	"fmt"
	"time"
)

// EventKind says what an [Event] reports. The zero value is no kind. Observers
// should ignore kinds that they do not know.
type EventKind int

// The kinds of event.
const (
	// FlowStarted is the first event of a run.
	FlowStarted EventKind = iota + 1
	// TaskStarted comes once, before the task's first attempt.
	TaskStarted
	// TaskStatus carries a new [Status] of a task or of its Undo.
	TaskStatus
	// TaskRetrying says that an attempt failed and another follows after a pause.
	TaskRetrying
	// TaskEnded gives a task's final State. It is the only event of a skipped
	// task. A task that the flow never reached has no event at all.
	TaskEnded
	// UndoStarted comes before a task's Undo is called.
	UndoStarted
	// UndoEnded comes after it returned.
	UndoEnded
	// FlowEnded is the last event of a run.
	FlowEnded
)

// String returns the constant's name.
func (k EventKind) String() string {
	names := [...]string{"FlowStarted", "TaskStarted", "TaskStatus", "TaskRetrying", "TaskEnded", "UndoStarted", "UndoEnded", "FlowEnded"}
	if k < FlowStarted || int(k) > len(names) {
		return fmt.Sprintf("EventKind(%d)", int(k))
	}
	return names[k-1]
}

// Event is one change in a running flow. Fields that do not apply to its Kind
// are zero.
type Event struct {
	// Kind says what happened.
	Kind EventKind
	// Time says when.
	Time time.Time
	// Flow is the graph's name.
	Flow string
	// Task is the task's name; empty for FlowStarted and FlowEnded.
	Task string
	// State is the task's state after the event; for FlowEnded, the flow's.
	State State
	// Attempt counts the attempts that the task has begun.
	Attempt int
	// Status is the text of a TaskStatus event, as the task gave it.
	Status string
	// Err is why the attempt, task, Undo or flow failed.
	Err error
	// Undone is set in an UndoEnded event, unless the Undo returned [ErrNothingToUndo].
	Undone bool
	// Elapsed is how long the task, Undo or flow took, in the events that end one.
	Elapsed time.Duration
	// Done counts the tasks that have ended, out of Total.
	Done, Total int
}
