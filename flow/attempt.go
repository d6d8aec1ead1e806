package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"
)

const defaultDelay = 100 * time.Millisecond

// attempts calls the task's Run until it succeeds or may not be tried again.
func (c *call) attempts(ctx context.Context) (State, error) {
	var timedOut error
	if c.Timeout > 0 {
		timedOut = &wrapError{msg: "timed out after " + c.Timeout.String(), causes: []error{context.DeadlineExceeded}}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout, timedOut)
		defer cancel()
	}

	var previous error
	for attempt, delay := 1, c.Retry.firstDelay(); ; attempt, delay = attempt+1, c.Retry.nextDelay(delay) {
		err := protect(ctx, c.Run)
		_, panicked := errors.AsType[*PanicError](err)
		switch {
		case err == nil:
			return Succeeded, nil
		case panicked:
			return Failed, err
		case ctx.Err() != nil && errors.Is(context.Cause(ctx), timedOut):
			return Failed, c.interrupted(ctx, attempt, err, previous)
		case ctx.Err() != nil && (causedBy(ctx, err) || causedBy(c.run.caller, err)):
			return Canceled, c.interrupted(ctx, attempt, err, previous)
		case ctx.Err() != nil:
			return Failed, err
		case IsPermanent(err), c.Retry.Attempts >= 0 && attempt >= c.Retry.Attempts:
			if attempt > 1 {
				err = fmt.Errorf("after %d attempts: %w", attempt, err)
			}
			return Failed, err
		}

		c.run.mu.Lock()
		c.run.emit(c.task, Event{Kind: TaskRetrying, Err: err})
		c.run.mu.Unlock()
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			if errors.Is(context.Cause(ctx), timedOut) {
				return Failed, c.interrupted(ctx, attempt, err, nil)
			}
			return Canceled, c.interrupted(ctx, attempt, err, nil)
		}
		c.run.mu.Lock()
		c.report.Attempts++
		c.run.mu.Unlock()
		previous = err
	}
}

// interrupted builds the error of a task whose context has ended. The last
// attempt often says only "context canceled", so the error also has the task's
// last status and the error of the attempt before.
func (c *call) interrupted(ctx context.Context, attempts int, last, previous error) error {
	c.run.mu.Lock()
	status := c.status
	c.run.mu.Unlock()
	cause := context.Cause(ctx)
	text := last.Error()
	var notes []string
	if attempts > 1 {
		notes = append(notes, fmt.Sprintf("%d attempts", attempts))
	}
	if status != "" && !strings.Contains(text, status) {
		notes = append(notes, fmt.Sprintf("last status: %q", status))
	}
	e := &wrapError{msg: cause.Error(), causes: []error{last, cause, ctx.Err()}}
	if strings.Contains(text, e.msg) { // the task has named the cause itself
		e.msg, text = text, e.msg
	}
	if len(notes) > 0 {
		e.msg += " (" + strings.Join(notes, ", ") + ")"
	}
	if text != cause.Error() && text != ctx.Err().Error() {
		e.msg += ": " + text
	}
	if previous != nil && causedBy(ctx, last) {
		e.msg += "; the attempt before: " + previous.Error()
		e.causes = append(e.causes, previous)
	}
	return e
}

// causedBy reports whether ctx has ended and err is the result of that.
func causedBy(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)))
}

// protect turns a panic of fn into an error.
func protect(ctx context.Context, fn func(context.Context) error) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &PanicError{Value: v, Stack: debug.Stack()}
		}
	}()
	return fn(ctx)
}

func (r Retry) firstDelay() time.Duration {
	delay := cmp.Or(r.Delay, defaultDelay)
	return min(delay, cmp.Or(r.MaxDelay, delay))
}

func (r Retry) nextDelay(delay time.Duration) time.Duration {
	switch {
	case r.MaxDelay == 0:
		return delay
	case delay > r.MaxDelay/2:
		return r.MaxDelay
	}
	return 2 * delay
}
