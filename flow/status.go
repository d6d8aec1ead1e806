package flow

import (
	"context"
	"sync"
)

type statusKey struct{}

type statusSink interface{ setStatus(msg string) }

// Status says what the caller is doing or waiting for, such as "2 of 3 machines
// have an address". The text goes to the nearest task or [WithStatus] that ctx
// derives from; without either, Status does nothing. It is safe for concurrent
// use.
//
// A task's status replaces its previous one. It becomes a [TaskStatus] event
// unless it repeats that one or the task has ended. When the flow itself runs in
// another flow's task or under WithStatus, the status is passed on there too, as
// "task name: text".
func Status(ctx context.Context, msg string) {
	if sink := sinkOf(ctx); sink != nil {
		sink.setStatus(msg)
	}
}

// WithStatus returns a context whose [Status] calls go to fn, one at a time,
// instead of to an enclosing task. A nil fn drops them.
func WithStatus(ctx context.Context, fn func(string)) context.Context {
	return context.WithValue(ctx, statusKey{}, &funcSink{fn: fn})
}

func sinkOf(ctx context.Context) statusSink {
	sink, _ := ctx.Value(statusKey{}).(statusSink)
	return sink
}

type funcSink struct {
	mu sync.Mutex
	fn func(string)
}

func (s *funcSink) setStatus(msg string) {
	if s.fn == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fn(msg)
}

// call is one task's Run or Undo while it lasts. Each has its own, so that a
// goroutine left behind by Run cannot speak for the Undo.
type call struct {
	task   *task
	status string
	active bool
}

func (c *call) setStatus(msg string) {
	r := c.task.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if !c.active || msg == c.status {
		return
	}
	c.status = msg
	r.emit(c.task, Event{Kind: TaskStatus, Status: msg})
	if r.outer != nil {
		if msg != "" {
			msg = ": " + msg
		}
		r.outer.setStatus(c.task.node.Name + msg)
	}
}

func (c *call) lastStatus() string {
	c.task.run.mu.Lock()
	defer c.task.run.mu.Unlock()
	return c.status
}

func (c *call) context(parent context.Context) context.Context {
	return context.WithValue(parent, statusKey{}, c)
}
