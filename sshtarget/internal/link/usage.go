package link

import (
	"sync"
	"time"
)

// maxRetestPause is the longest time between two requests to a server that seems full.
const maxRetestPause = 10 * time.Second

// sessionUsage tells when a request for a session is likely to be granted, since sshd
// logs an error for each one that it refuses. The server does not say what its limit
// is, so we take the most sessions that it has allowed at once.
type sessionUsage struct {
	mu                     sync.Mutex
	open, unanswered, most int
	lastRefusal            time.Time
	retestPause            time.Duration
}

func (u *sessionUsage) asking() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unanswered++
}

func (u *sessionUsage) answered(granted bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unanswered--
	if !granted {
		u.lastRefusal = time.Now()
		return
	}
	if u.open++; u.open > u.most {
		u.most, u.retestPause = u.open, 0
	}
}

func (u *sessionUsage) ended() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.open--
}

// hasRoom reports whether the server has allowed more sessions before than are in use.
func (u *sessionUsage) hasRoom() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.open+u.unanswered < u.most
}

// retestLimit reports whether to ask although there seems to be no room: the server may
// have refused for a reason that has passed. Each yes doubles the pause before the next.
func (u *sessionUsage) retestLimit() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.unanswered > 0 || time.Since(u.lastRefusal) < u.retestPause {
		return false
	}
	u.retestPause = min(max(2*u.retestPause, 2*probeInterval), maxRetestPause)
	return true
}
