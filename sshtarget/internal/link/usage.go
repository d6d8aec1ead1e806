package link

import (
	"sync"
	"time"
)

const (
	// maxRetestPause is the longest time between two requests to a server that seems full.
	maxRetestPause = 10 * time.Second
	// maxSurprises is how many unexpected refusals in a row make us lower our
	// estimate of the server's limit.
	maxSurprises = 3
)

// sessionUsage estimates whether the server would grant another session. We
// avoid asking in vain, since sshd logs an error for each refusal. The server
// does not say what its limit is, so we assume the most sessions that it has
// allowed at once.
type sessionUsage struct {
	mu                     sync.Mutex
	open, unanswered, most int
	surprises              int // refusals since the last grant, although there seemed to be room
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
		// most is too high if a session was granted before we had noticed the end of another.
		if u.unanswered == 0 && u.open < u.most {
			if u.surprises++; u.surprises >= maxSurprises {
				u.most, u.retestPause = u.open, 0
			}
		}
		return
	}
	u.surprises = 0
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

// retestLimit reports whether to ask for a session although there seems to be
// no room, since the server may have refused for a temporary reason. Each time
// it returns true, the pause before the next time doubles.
func (u *sessionUsage) retestLimit() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.unanswered > 0 || time.Since(u.lastRefusal) < u.retestPause {
		return false
	}
	u.retestPause = min(max(2*u.retestPause, 2*probeInterval), maxRetestPause)
	return true
}
