package link

import (
	"context"
	"sync"
	"time"
)

// loginTimer ends a login that takes too long. It stands still while a key signs,
// since an agent may be waiting for a person to confirm or to touch a key.
type loginTimer struct {
	mu       sync.Mutex
	outer    *loginTimer // of the login that is dialling through this one
	timer    *time.Timer
	deadline time.Time
	pauses   int // under way
	pausedAt time.Time
	resumed  time.Time
}

type loginTimerKey struct{}

// start returns a context that ends with cause once limit is used up.
func (t *loginTimer) start(ctx context.Context, limit time.Duration, cause error) (context.Context, context.CancelFunc) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outer, _ = ctx.Value(loginTimerKey{}).(*loginTimer)
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, loginTimerKey{}, t))
	t.deadline, t.timer = time.Now().Add(limit), time.AfterFunc(limit, func() { cancel(cause) })
	return ctx, func() { t.timer.Stop(); cancel(nil) }
}

// pause stops t, and the timers of the logins that wait for it, until resume.
func (t *loginTimer) pause() {
	for ; t != nil; t = t.outer {
		t.mu.Lock()
		if t.pauses == 0 {
			t.timer.Stop()
			t.pausedAt = time.Now()
		}
		t.pauses++
		t.mu.Unlock()
	}
}

func (t *loginTimer) resume() {
	for ; t != nil; t = t.outer {
		t.mu.Lock()
		t.pauses--
		if t.pauses == 0 {
			t.resumed = time.Now()
			t.deadline = t.deadline.Add(t.resumed.Sub(t.pausedAt))
			t.timer.Reset(time.Until(t.deadline))
		}
		t.mu.Unlock()
	}
}

// aloneUntil returns until when no other login to the machine should go ahead,
// so that a person is not asked twice. It is long past if no key has signed.
func (t *loginTimer) aloneUntil() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pauses > 0 {
		return time.Now().Add(answeredHeadStart)
	}
	return t.resumed.Add(answeredHeadStart)
}

// timeoutError is a step's error after the loginTimer has run out. It matches
// context.DeadlineExceeded, although the step saw a cancellation.
type timeoutError struct{ error }

func (timeoutError) Unwrap() error { return context.DeadlineExceeded }
