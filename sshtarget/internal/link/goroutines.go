package link

import (
	"context"
	"sync"
	"time"
)

// goroutines is a wait group that may grow while it is waited for.
type goroutines struct {
	mu      sync.Mutex
	running int
	idle    chan struct{} // closed when running falls to zero
}

// add counts a goroutine until it calls done.
func (g *goroutines) add() (done func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running == 0 {
		g.idle = make(chan struct{})
	}
	g.running++
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.running--
		if g.running == 0 {
			close(g.idle)
		}
	}
}

func (g *goroutines) spawn(fn func()) {
	done := g.add()
	go func() {
		defer done()
		fn()
	}()
}

// wait returns when all have ended. Ours end at once when told to; the limit
// is for one that is stuck in the caller's Dialer, Signer or Writer.
func (g *goroutines) wait() { g.waitUpTo(500 * time.Millisecond) }

func (g *goroutines) waitUpTo(limit time.Duration) {
	g.mu.Lock()
	idle := g.idle
	g.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-time.After(limit):
	}
}

// Interruptible returns when do does or ctx ends. The calls of x/crypto take no
// context, so the caller must then make do end, by releasing its session.
func Interruptible[T any](ctx context.Context, do func() (T, error)) (T, error) {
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
		return none, ContextError(ctx)
	}
}
