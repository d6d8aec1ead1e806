package link

import (
	"errors"
	"sync"
	"time"

	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

// These follow the defaults of sshd's PerSourcePenalties. Each failed login
// adds a number of seconds to the client address's penalty, which runs down in
// real time. At 15 s, sshd refuses connections from that address. Behind a
// bastion, all clients have the same address.
const (
	failedLoginPenalty = 5 * time.Second
	noLoginPenalty     = time.Second
	penaltyBudget      = 13 * time.Second // some versions round to whole seconds
)

const (
	firstLoginPause = 500 * time.Millisecond
	maxLoginPause   = 10 * time.Second
)

// penalties estimates our current penalty at a server, so that we can space our
// logins and never get locked out. The zero value allows a login at once.
type penalties struct {
	mu        sync.Mutex
	clearAt   time.Time     // when our penalties will have worn off
	reserved  time.Duration // what the extra logins under way cost if they fail
	pause     time.Duration
	pauseEnds time.Time

	refusal error // of the last login, which is not repeated before retryAt
	retryAt time.Time
}

// nextLogin returns when another login may start, given the number that are
// under way. Thanks to loginGate, only one of them can be refused. The others
// then give up, at the smaller penalty.
func (p *penalties) nextLogin(underWay int) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.affordableAt(failedLoginPenalty + time.Duration(underWay)*noLoginPenalty)
}

// affordableAt returns when a further penalty would leave us within the budget.
func (p *penalties) affordableAt(penalty time.Duration) time.Time {
	return later(p.pauseEnds, p.clearAt.Add(p.reserved+penalty-penaltyBudget))
}

// reserve counts penalty against the budget until release, if it fits now. If
// the server has just refused a login, it returns that error; see
// recentRefusal.
func (p *penalties) reserve(penalty time.Duration) (reserved bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Before(p.retryAt) {
		return false, p.refusal
	}
	if p.reserved+penalty > penaltyBudget || now.Before(p.affordableAt(penalty)) {
		return false, nil
	}
	p.reserved += penalty
	return true, nil
}

func (p *penalties) release(penalty time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reserved -= penalty
}

// noteRefusal remembers err if it is a refused login or a wrong host key. For a
// while we then return it without connecting, so that a caller that retries in
// a loop cannot get us locked out. After other errors we connect again at once.
func (p *penalties) noteRefusal(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if errors.Is(err, ErrAuth) || errors.Is(err, hostkey.ErrMismatch) {
		p.refusal, p.retryAt = err, p.affordableAt(failedLoginPenalty)
	}
}

// recentRefusal returns the last refusal while it is too early for another login.
func (p *penalties) recentRefusal() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().Before(p.retryAt) {
		return p.refusal
	}
	return nil
}

func (p *penalties) loggedIn() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pause = 0
}

func (p *penalties) failed(now time.Time, penalty time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if penalty == 0 {
		return
	}
	p.clearAt = later(p.clearAt, now).Add(penalty)
	if penalty >= failedLoginPenalty {
		// Log watchers such as sshguard count failed logins, so pause longer after
		// each one.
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
