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
func (t *task) attempts() (State, error) {
	ctx := t.forward.context(t.run.ctx)
	var timedOut error
	if limit := t.node.Timeout; limit > 0 {
		timedOut = &wrapError{msg: "timed out after " + limit.String(), causes: []error{context.DeadlineExceeded}}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, timedOut)
		defer cancel()
	}

	retry := t.node.Retry
	var previous error
	for attempt, delay := 1, retry.firstDelay(); ; attempt, delay = attempt+1, retry.nextDelay(delay) {
		err := protect(ctx, t.node.Run)
		if err == nil {
			return Succeeded, nil
		}
		if _, panicked := errors.AsType[*PanicError](err); panicked {
			return Failed, err
		}
		if ctx.Err() != nil {
			if errors.Is(context.Cause(ctx), timedOut) {
				return Failed, t.interrupted(ctx, attempt, err, previous)
			}
			if causedBy(ctx, err) || causedBy(t.run.caller, err) {
				return Canceled, t.interrupted(ctx, attempt, err, previous)
			}
			return Failed, err
		}
		if IsPermanent(err) || (retry.Attempts >= 0 && attempt >= retry.Attempts) {
			if attempt > 1 {
				err = fmt.Errorf("after %d attempts: %w", attempt, err)
			}
			return Failed, err
		}
		if !t.pause(ctx, delay, err) {
			if errors.Is(context.Cause(ctx), timedOut) {
				return Failed, t.interrupted(ctx, attempt, err, nil)
			}
			return Canceled, t.interrupted(ctx, attempt, err, nil)
		}
		previous = err
	}
}

// pause announces a retry, waits, and reports whether the next attempt may begin.
func (t *task) pause(ctx context.Context, delay time.Duration, err error) bool {
	r := t.run
	r.mu.Lock()
	r.emit(t, Event{Kind: TaskRetrying, Err: err})
	r.mu.Unlock()

	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	t.report.Attempts++
	return true
}

// interrupted describes a task whose context ended. The attempt that was cut
// short often says no more than that, so the one before it is kept too.
func (t *task) interrupted(ctx context.Context, attempts int, last, previous error) error {
	cause := context.Cause(ctx)
	text := last.Error()
	var notes []string
	if attempts > 1 {
		notes = append(notes, fmt.Sprintf("%d attempts", attempts))
	}
	if status := t.forward.lastStatus(); status != "" && !strings.Contains(text, status) {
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

func causedBy(ctx context.Context, err error) bool {
	return ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)))
}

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
