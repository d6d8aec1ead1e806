package link

import (
	"context"
	"sync"
	"time"
)

// loginTimer ends a login that takes too long. It is paused while a key signs,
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

// aloneUntil returns the time until which no other login to the machine should
// start, so that a person is not asked twice to confirm. If no key has signed,
// that time is long past.
func (t *loginTimer) aloneUntil() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pauses > 0 {
		return time.Now().Add(answeredHeadStart)
	}
	return t.resumed.Add(answeredHeadStart)
}

// timeoutError wraps the error of a step that the loginTimer has interrupted.
// The step saw only a cancellation, so this makes its error match
// context.DeadlineExceeded.
type timeoutError struct{ error }

func (timeoutError) Unwrap() error { return context.DeadlineExceeded }
