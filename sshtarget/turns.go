package sshtarget

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

var errSameServer = errors.New("the same server")

// turns lets the lanes of a race offer their keys to a server one at a time. A
// slow server has logins under way at several of its addresses, and would count
// a refusal against us for each. Its host key tells it from other servers.
type turns struct {
	mu     sync.Mutex
	latest map[*lane]*turn
}

// turn is the part of a login that follows the key exchange.
type turn struct {
	hostKey   ssh.PublicKey
	expires   time.Time // so that a route which has stalled does not block the others
	over      chan struct{}
	ended     bool
	refusedAt time.Time
}

// take waits until l may offer its keys. It fails if the server has refused
// them at another address after since.
func (ts *turns) take(ctx context.Context, l *lane, hostKey ssh.PublicKey, since time.Time) error {
	for {
		ahead, err := ts.tryTake(l, hostKey, since)
		if ahead == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ahead.over:
		case <-time.After(time.Until(ahead.expires)):
		}
	}
}

func (ts *turns) tryTake(l *lane, hostKey ssh.PublicKey, since time.Time) (ahead *turn, err error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	now := time.Now()
	for other, t := range ts.latest {
		switch {
		case other == l || !sameKey(t.hostKey, hostKey):
		case t.refusedAt.After(since):
			return nil, fmt.Errorf("%w as %s", errSameServer, other.addr)
		case !t.ended && now.Before(t.expires):
			ahead = t
		}
	}
	if ahead == nil {
		if ts.latest == nil {
			ts.latest = map[*lane]*turn{}
		}
		ts.latest[l] = &turn{hostKey: hostKey, expires: now.Add(answeredStagger), over: make(chan struct{})}
	}
	return ahead, nil
}

// end notes that l's login has failed, whether or not it had got its turn.
func (ts *turns) end(l *lane, refused bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.latest[l]
	if t == nil || t.ended {
		return
	}
	if refused {
		t.refusedAt = time.Now()
	}
	t.ended = true
	close(t.over)
}
