package sshtarget

import "time"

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

// pacer spaces the logins to one machine so that it never locks us out. The
// zero value allows a login at once.
type pacer struct {
	clearAt   time.Time // when our penalties will have worn off
	pause     time.Duration
	pauseEnds time.Time
}

// notBefore returns when a login may start beside those under way. As they take
// turns, one of them can be refused, and the others then give up, unless that
// refusal takes longer than a turn lasts.
func (p *pacer) notBefore(underWay int) time.Time {
	atStake := failedLoginPenalty + time.Duration(underWay)*noLoginPenalty
	return later(p.pauseEnds, p.clearAt.Add(atStake-penaltyBudget))
}

func (p *pacer) failed(now time.Time, penalty time.Duration) {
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
