package sshtarget

import (
	"context"
	"sync"
	"time"
)

// routines is a wait group that may grow while it is waited for.
type routines struct {
	mu      sync.Mutex
	running int
	idle    chan struct{} // closed when running falls to zero
}

func (r *routines) spawn(fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running++; r.running == 1 {
		r.idle = make(chan struct{})
	}
	go func() {
		defer r.finished()
		fn()
	}()
}

func (r *routines) finished() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running--; r.running == 0 {
		close(r.idle)
	}
}

// wait returns when all have ended. Ours end at once when told to; the limit
// is for one that is stuck in the caller's Dialer, Signer or Writer.
func (r *routines) wait() {
	const limit = 500 * time.Millisecond
	r.mu.Lock()
	idle := r.idle
	r.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-time.After(limit):
	}
}

// inBackground returns when do does or ctx ends. do must end with its session.
func inBackground[T any](ctx context.Context, do func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := do()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var none T
		return none, contextError(ctx)
	}
}
