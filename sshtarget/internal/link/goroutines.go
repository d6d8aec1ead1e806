package link

import (
	"context"
	"sync"
	"time"
)

// goroutines is like a sync.WaitGroup, but goroutines may be added while
// someone waits, and the wait has a time limit.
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

// wait returns when all goroutines have ended, or after half a second. Our own
// code ends at once when told to. The limit is for a goroutine that is stuck in
// the caller's Dialer, Signer or Writer.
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

// Interruptible runs do in a goroutine, and returns when do returns or ctx
// ends. It is for the calls of x/crypto, which take no context. If ctx ends
// first, the caller must release its session, so that do ends too.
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
