package sshtarget

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
)

const (
	// stagger is the head start of an address that has not answered.
	stagger = 250 * time.Millisecond
	// answeredStagger is that of one that has. It will most likely win, and the
	// server would count the abandoned second connection against us.
	answeredStagger = 2 * time.Second

	firstRetry = 100 * time.Millisecond
	maxRetry   = 700 * time.Millisecond
)

// race tries a machine's addresses until one logs in. Each address is retried
// on its own, so a dead one never holds up the others.
type race struct {
	target   Target
	config   Config
	routines *routines // of the links
	pacer    *pacer
	retry    bool
	lanes    []*lane
	turns    turns
}

// lane is the state of one address.
type lane struct {
	addr     string
	running  *login
	started  time.Time
	due      time.Time
	backoff  time.Duration
	finished bool
	err      error
	needed   time.Duration // by the last login, if it was refused or gave way to a refused one
	heard    atomic.Bool   // set by the running login
}

type laneResult struct {
	lane *lane
	link *link
	err  error
}

func (r *race) run(ctx context.Context, addrs []string) (*link, error) {
	for _, addr := range addrs {
		r.lanes = append(r.lanes, &lane{addr: addr})
	}
	var logins routines
	defer logins.wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	results := make(chan laneResult)
	for ctx.Err() == nil {
		var wake <-chan time.Time
		next, at := r.next()
		switch wait := time.Until(at); {
		case next != nil && wait <= 0:
			r.start(ctx, next, &logins, results)
			continue
		case next != nil:
			wake = time.After(wait)
		case !slices.ContainsFunc(r.lanes, func(l *lane) bool { return l.running != nil }):
			return nil, r.failure(nil)
		}

		select {
		case <-ctx.Done():
		case <-wake:
		case result := <-results:
			if result.err == nil {
				return result.link, nil
			}
			if ctx.Err() == nil { // else it would replace the last real cause
				r.failed(ctx, result.lane, result.err)
			}
		}
	}
	return nil, r.failure(context.Cause(ctx))
}

// next returns the address whose turn comes next, if any, and when.
func (r *race) next() (next *lane, at time.Time) {
	underWay := 0
	for _, l := range r.lanes {
		switch {
		case l.running != nil:
			underWay++
			at = later(at, l.started.Add(l.headStart()))
		case !l.finished && (next == nil || l.due.Before(next.due)):
			next = l
		}
	}
	if next != nil {
		at = later(at, next.due)
	}
	if r.retry {
		at = later(at, r.pacer.notBefore(underWay))
	}
	return next, at
}

func (l *lane) headStart() time.Duration {
	// An address known to reach the server gets the time to finish alone. A slow
	// one would otherwise give way to a quicker one's refusal for ever.
	if l.needed > 0 || l.heard.Load() {
		return l.needed + answeredStagger
	}
	return stagger
}

func (r *race) start(ctx context.Context, l *lane, logins *routines, results chan<- laneResult) {
	// To Dial, every refusal is final. Wait tries again, as often as the pacer allows.
	var since time.Time
	if r.retry {
		since = time.Now()
	}
	l.heard.Store(false)
	lg := &login{
		name: r.target.Name, addr: l.addr, config: r.config, routines: r.routines,
		heard:    func() { l.heard.Store(true) },
		takeTurn: func(ctx context.Context, key ssh.PublicKey) error { return r.turns.take(ctx, l, key, since) },
	}
	l.running, l.started = lg, time.Now()
	logins.spawn(func() {
		won, err := lg.run(ctx)
		select {
		case results <- laneResult{l, won, err}:
		case <-ctx.Done():
			if won != nil {
				won.close()
			}
		}
	})
}

func (r *race) failed(ctx context.Context, l *lane, err error) {
	now := time.Now()
	r.pacer.failed(now, l.running.penalty())
	refused := errors.Is(err, ErrAuth)
	r.turns.end(l, refused)
	l.running, l.err, l.needed = nil, err, 0
	if refused || errors.Is(err, errSameServer) {
		l.needed = now.Sub(l.started)
	}
	l.finished = !r.retry || flow.IsPermanent(err) || isSettledMismatch(err)
	l.backoff = min(max(2*l.backoff, firstRetry), maxRetry)
	l.due = now.Add(l.backoff - rand.N(l.backoff/4)) // jitter, so that machines do not retry in step
	if isSettledMismatch(err) {
		// An address that has not been tried still gets its turn: this one may
		// have passed to another machine.
		r.retry = false
		for _, other := range r.lanes {
			other.finished = other.finished || other.err != nil
		}
	}

	logr.FromContextOrDiscard(ctx).V(1).Info("SSH login failed", "target", r.target.Label, "address", l.addr, "cause", err.Error())
	if r.retry {
		flow.Status(ctx, fmt.Sprintf("waiting for SSH on %s: %v", r.target.Label, r.failure(nil)))
	}
}

// failure lists each address with its last cause, after ended if there is one.
// It is permanent only if every address is hopeless.
func (r *race) failure(ended error) error {
	hope := slices.ContainsFunc(r.lanes, func(l *lane) bool { return !flow.IsPermanent(l.err) })
	var causes causeErrors
	if ended != nil {
		causes = append(causes, ended)
	}
	for _, l := range r.lanes {
		switch {
		case hope && flow.IsPermanent(l.err):
			causes = append(causes, fmt.Errorf("%s: %w", l.addr, unmarkedError{l.err}))
		case l.err != nil:
			causes = append(causes, fmt.Errorf("%s: %w", l.addr, l.err))
		case l.running != nil && !l.heard.Load():
			causes = append(causes, fmt.Errorf("%s: no answer", l.addr))
		case l.running != nil:
			causes = append(causes, fmt.Errorf("%s: the server answered, but the login did not finish", l.addr))
		default:
			causes = append(causes, fmt.Errorf("%s: not tried yet", l.addr))
		}
	}
	return causes
}
