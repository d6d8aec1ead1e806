package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

// The defaults of sshd's PerSourcePenalties. Penalties add up, wear off in real
// time, and lock the client's address out once 15 s are outstanding. Behind a
// bastion, that address is everybody's.
const (
	failedLoginPenalty = 5 * time.Second
	noLoginPenalty     = time.Second
	penaltyBudget      = 13 * time.Second // some versions round to whole seconds
)

const (
	firstLoginPause = 500 * time.Millisecond
	maxLoginPause   = 10 * time.Second
)

// penalties estimates what a server holds against us, so that our logins can be
// spaced to never get us locked out. The zero value allows a login at once.
type penalties struct {
	clearAt   time.Time // when our penalties will have worn off
	pause     time.Duration
	pauseEnds time.Time
}

// nextLogin returns when a login may start beside those under way. Thanks to
// loginGate, only one of them can be refused, and the others then give up.
func (p *penalties) nextLogin(underWay int) time.Time {
	atStake := failedLoginPenalty + time.Duration(underWay)*noLoginPenalty
	return later(p.pauseEnds, p.clearAt.Add(atStake-penaltyBudget))
}

func (p *penalties) failed(now time.Time, penalty time.Duration) {
	if penalty == 0 {
		return
	}
	p.clearAt = later(p.clearAt, now).Add(penalty)
	if penalty >= failedLoginPenalty {
		// Log watchers such as sshguard count failures instead, so slow down further.
		p.pause = min(max(2*p.pause, firstLoginPause), maxLoginPause)
		p.pauseEnds = later(p.pauseEnds, now.Add(p.pause))
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

var errSameServer = errors.New("the same server")

// loginGate allows one authentication at a time per server. A machine can have
// several addresses, which we dial in parallel, and sshd penalises each failed
// login. Servers are told apart by their host key.
type loginGate struct {
	mu     sync.Mutex
	latest map[string]*authentication // by address
}

// authentication is the part of a login that follows the key exchange.
type authentication struct {
	hostKey ssh.PublicKey
	timer   *loginTimer
	// blocksUntil is when others stop waiting for it, so that a route which has
	// stalled holds up no other. It is zero once it has ended.
	blocksUntil time.Time
	ended       chan struct{}
	refusedAt   time.Time
}

// enter waits until lg may offer its keys. It fails if the server
// has refused them at another address after since.
func (g *loginGate) enter(ctx context.Context, lg *login, hostKey ssh.PublicKey, since time.Time) error {
	for {
		ended, until, err := g.tryEnter(lg, hostKey, since)
		if ended == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ended:
		case <-time.After(time.Until(until)):
		}
	}
}

// tryEnter returns a channel and a time if another authentication is in the way.
func (g *loginGate) tryEnter(lg *login, hostKey ssh.PublicKey, since time.Time) (ended <-chan struct{}, until time.Time, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	for otherAddr, other := range g.latest {
		blocksUntil := later(other.blocksUntil, other.timer.aloneUntil())
		switch {
		case otherAddr == lg.addr || !hostkey.Same(other.hostKey, hostKey):
		case other.refusedAt.After(since):
			return nil, now, fmt.Errorf("%w as %s", errSameServer, otherAddr)
		case !other.blocksUntil.IsZero() && now.Before(blocksUntil):
			ended, until = other.ended, blocksUntil
		}
	}
	if g.latest == nil {
		g.latest = map[string]*authentication{}
	}
	if ended == nil {
		g.latest[lg.addr] = &authentication{hostKey: hostKey, timer: &lg.timer, blocksUntil: now.Add(answeredHeadStart), ended: make(chan struct{})}
	}
	return ended, until, nil
}

// leave notes that the login at addr has failed, whether or not it had entered.
func (g *loginGate) leave(addr string, refused bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	a := g.latest[addr]
	if a == nil || a.blocksUntil.IsZero() {
		return
	}
	if refused {
		a.refusedAt = time.Now()
	}
	a.blocksUntil = time.Time{}
	close(a.ended)
}
