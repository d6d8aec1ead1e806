package flow

import (
	"context"
	"sync"
)

// statusKey is the context key of the func(string) that receives a status.
type statusKey struct{}

// Status says what the caller is doing or waiting for, such as "2 of 3 machines
// have an address". The text goes to the task or the [WithStatus] call that ctx
// comes from; if there are several, to the innermost. If there is none, Status
// does nothing. It is safe for concurrent use.
//
// A task's status replaces its previous one, and becomes a [TaskStatus] event
// unless the text is unchanged or the task has ended. When the flow itself runs
// in another flow's task or under WithStatus, the status is passed on there
// too, as "task name: text".
func Status(ctx context.Context, msg string) {
	if receive, ok := ctx.Value(statusKey{}).(func(string)); ok {
		receive(msg)
	}
}

// WithStatus returns a context whose [Status] calls go to fn, one at a time,
// instead of to an enclosing task. A nil fn drops them.
func WithStatus(ctx context.Context, fn func(string)) context.Context {
	var mu sync.Mutex
	return context.WithValue(ctx, statusKey{}, func(msg string) {
		mu.Lock()
		defer mu.Unlock()
		if fn != nil {
			fn(msg)
		}
	})
}

func (c *call) setStatus(msg string) {
	c.run.mu.Lock()
	defer c.run.mu.Unlock()
	if c.ended || msg == c.status {
		return
	}
	c.status = msg
	c.run.emit(c.task, Event{Kind: TaskStatus, Status: msg})
	if msg != "" {
		msg = ": " + msg
	}
	Status(c.run.caller, c.Name+msg)
}
