package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

const (
	// silentHeadStart is how long we wait for an address to answer before we also
	// try the next.
	silentHeadStart = 250 * time.Millisecond
	// answeredHeadStart is how long we wait for an address that has answered. It
	// will most likely succeed, and sshd would penalise us for a second
	// connection that we then abandon.
	answeredHeadStart = 2 * time.Second

	firstRetry = 100 * time.Millisecond
	maxRetry   = 700 * time.Millisecond
)

// dial tries a machine's addresses until one logs in, much as Happy Eyeballs
// does. Each address is retried on its own, so a dead one holds up no other.
type dial struct {
	config     Config
	goroutines *goroutines // of the links that it makes
	penalties  *penalties
	retry      bool
	candidates []*candidate
	gate       loginGate
}

// candidate is the state of one address.
type candidate struct {
	addr     string
	running  *login // nil between tries
	started  time.Time
	due      time.Time // of the next try
	backoff  time.Duration
	finished bool
	err      error
	// reachedIn is how long the last try took, if it reached the server: either
	// it was refused, or it gave up because the same server had refused another
	// address. It is zero otherwise.
	reachedIn time.Duration
}

type loginResult struct {
	candidate *candidate
	link      *Link
	err       error
}

func (d *dial) run(ctx context.Context, addrs []string) (*Link, error) {
	for _, addr := range addrs {
		d.candidates = append(d.candidates, &candidate{addr: addr})
	}
	d.gate.refusals = map[string]refusedLogin{}
	var logins goroutines
	defer logins.wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	results := make(chan loginResult)
	for ctx.Err() == nil {
		var wake <-chan time.Time
		next, at := d.next()
		switch wait := time.Until(at); {
		case next != nil && wait <= 0:
			d.start(ctx, next, &logins, results)
			continue
		case next != nil:
			wake = time.After(wait)
		case !slices.ContainsFunc(d.candidates, func(c *candidate) bool { return c.running != nil }):
			return nil, d.failure(nil)
		}

		select {
		case <-ctx.Done():
		case <-wake:
		case result := <-results:
			if result.err == nil {
				return result.link, nil
			}
			if ctx.Err() == nil { // a cancellation must not replace the last real error
				d.failed(ctx, result.candidate, result.err)
			}
		}
	}
	return nil, d.failure(context.Cause(ctx))
}

// next returns the address to try next, if any, and when.
func (d *dial) next() (next *candidate, at time.Time) {
	underWay := 0
	for _, c := range d.candidates {
		switch {
		case c.running != nil:
			underWay++
			at = later(at, later(c.started.Add(c.headStart()), c.running.timer.aloneUntil()))
		case !c.finished && (next == nil || c.due.Before(next.due)):
			next = c
		}
	}
	if next != nil {
		at = later(at, next.due)
	}
	if d.retry {
		at = later(at, d.penalties.nextLogin(underWay))
	}
	return next, at
}

func (c *candidate) headStart() time.Duration {
	// If we know that this address reaches the server, give it time to finish
	// before another starts. Otherwise a quicker address that is refused would
	// interrupt a slow one on every try.
	if c.reachedIn > 0 || c.running.answered() {
		return c.reachedIn + answeredHeadStart
	}
	return silentHeadStart
}

func (d *dial) start(ctx context.Context, c *candidate, logins *goroutines, results chan<- loginResult) {
	// This try gives up if the same server refuses another address. With retry,
	// only a refusal from now on counts, since the machine may have got our key
	// since the last one.
	var since time.Time
	if d.retry {
		since = time.Now()
	}
	lg := &login{addr: c.addr, config: d.config, goroutines: d.goroutines}
	lg.beforeAuth = func(ctx context.Context, key ssh.PublicKey) error { return d.gate.enter(ctx, lg, key, since) }
	c.running, c.started = lg, time.Now()
	logins.spawn(func() {
		l, err := lg.run(ctx)
		select {
		case results <- loginResult{c, l, err}:
		case <-ctx.Done():
			if l != nil {
				l.Close()
			}
		}
	})
}

func (d *dial) failed(ctx context.Context, c *candidate, err error) {
	now := time.Now()
	d.penalties.failed(now, c.running.penalty())
	refused := errors.Is(err, ErrAuth)
	d.gate.leave(c.running, refused)
	c.running, c.err, c.reachedIn = nil, err, 0
	if refused || errors.Is(err, errSameServer) {
		c.reachedIn = now.Sub(c.started)
	}
	c.finished = !d.retry || flow.IsPermanent(err) || hostkey.IsFinalMismatch(err)
	c.backoff = min(max(2*c.backoff, firstRetry), maxRetry)
	c.due = now.Add(c.backoff - rand.N(c.backoff/4)) // jitter, so that machines do not retry in step
	if hostkey.IsFinalMismatch(err) {
		// The host key is wrong for good, so stop retrying. But this address may
		// just belong to another machine by now, so addresses that have not been
		// tried yet still get one try.
		d.retry = false
		for _, other := range d.candidates {
			other.finished = other.finished || other.err != nil
		}
	}

	logr.FromContextOrDiscard(ctx).V(1).Info("SSH login failed", "target", d.config.Label, "address", c.addr, "cause", err.Error())
	if d.retry {
		flow.Status(ctx, fmt.Sprintf("waiting for SSH on %s: %v", d.config.Label, d.failure(nil)))
	}
}

// failure returns an error that lists each address with its last error, after
// ended if that is not nil. It is marked as permanent only if the error of
// every address is.
func (d *dial) failure(ended error) error {
	mayRecover := slices.ContainsFunc(d.candidates, func(c *candidate) bool { return !flow.IsPermanent(c.err) })
	var causes causeErrors
	if ended != nil {
		causes = append(causes, ended)
	}
	for _, c := range d.candidates {
		switch {
		case mayRecover && flow.IsPermanent(c.err):
			causes = append(causes, fmt.Errorf("%s: %w", c.addr, unmarkedError{c.err}))
		case c.err != nil:
			causes = append(causes, addressError{c.addr, c.err})
		case c.running != nil && !c.running.answered():
			causes = append(causes, fmt.Errorf("%s: no answer", c.addr))
		case c.running != nil:
			causes = append(causes, fmt.Errorf("%s: the server answered, but the login did not finish", c.addr))
		default:
			causes = append(causes, fmt.Errorf("%s: not tried yet", c.addr))
		}
	}
	return causes
}
