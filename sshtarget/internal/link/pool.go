package link

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// probeInterval is how often one of the callers that wait for a session
	// checks whether to ask the server again. A server accepts a new session only
	// a moment after it has closed an old one.
	probeInterval = 100 * time.Millisecond

	// If a link fails within staleLinkWindow of our opening a session, we assume
	// that it had already dropped, and try again on a new one.
	staleLinkWindow = time.Second

	// farRoundTrip is the latency from which a link counts as far. Only then is
	// it worth the effort to save round trips.
	farRoundTrip = 10 * time.Millisecond
	// maxQuiet is how long after the server's last packet we assume, without a
	// ping, that the link is alive.
	maxQuiet = time.Second
)

// sessionPool hands out the sessions of a link, and makes callers wait when the
// server's MaxSessions is reached. The server does not tell us that limit. The
// pool keeps one spare session, so that a command can be cancelled while all
// others are in use. If the latency is high, it also opens the next session in
// advance, so that a command takes one round trip instead of two.
type sessionPool struct {
	mu    sync.Mutex
	first *firstSessions // nil before the first try, and after one that failed

	next         chan *Session // is open, and goes to whoever asks first
	openingAhead atomic.Bool

	usage   sessionUsage
	freed   chan struct{} // gets a value when a session ends
	prober  chan struct{} // full while a waiter is polling
	waiting atomic.Int32
	fastest atomic.Int64 // the quickest opening so far

	// sole is set for a server that can run only one session at a time. We then keep no
	// session for cancelling, and use freed as a lock: it holds a token while no session is open.
	sole   bool
	logins chan struct{} // has a value for each extra login under way
}

// firstSessions is one try to open a link's first session and its spare one.
type firstSessions struct {
	done  chan struct{} // closed once spare and err are set, and the first session is in next
	spare *Session      // nil if the server allows only one
	err   error
}

// Session opens a session on the live link. ctx must come from [Conn.Begin].
func (c *Conn) Session(ctx context.Context) (*Session, error) {
	return c.openChannel(ctx, staleLinkWindow, func(l *Link) (*Session, error) {
		if l.sessions.sole {
			return c.soleSession(ctx, l)
		}
		return l.Session(ctx)
	})
}

// roundTrip estimates the link's latency. It is zero before the first session.
func (l *Link) roundTrip() time.Duration { return time.Duration(l.sessions.fastest.Load()) }

// IsFar reports whether a round trip is known to take long enough to matter.
func (l *Link) IsFar() bool { return l.roundTrip() >= farRoundTrip }

// SessionWanted reports whether anyone queues for a session.
func (l *Link) SessionWanted() bool { return l.sessions.waiting.Load() > 0 }

// Spare returns the session that is kept for sending signals, always the same
// one. It is nil if the server allows only one session.
func (l *Link) Spare(ctx context.Context) (*Session, error) {
	p := &l.sessions
	if p.sole {
		return nil, nil
	}
	p.mu.Lock()
	if p.next == nil {
		p.next = make(chan *Session, 1)
	}
	try := p.first
	if try == nil {
		try = &firstSessions{done: make(chan struct{})}
		p.first = try
		l.Go(func() { l.openFirst(try) })
	}
	p.mu.Unlock()
	if err := l.Await(ctx, try.done); err != nil {
		return nil, err
	}
	return try.spare, try.err
}

// openFirst opens the first session and the spare one in the same round trip.
func (l *Link) openFirst(try *firstSessions) {
	p := &l.sessions
	defer close(try.done)
	var other sync.WaitGroup
	other.Go(func() { try.spare, _ = l.TrySession(context.Background()) }) // if this fails, a cancellation needs another login
	first, err := l.TrySession(context.Background())
	other.Wait()
	if first == nil {
		first, try.spare = try.spare, nil
	}
	if first != nil {
		p.next <- first
		return
	}
	try.err = err
	if isRefusal(err) {
		try.err = fmt.Errorf("the server allows no session (is MaxSessions 0?): %w", err)
	}
	// The server may have been short of something for a moment, so the next caller tries again.
	p.mu.Lock()
	defer p.mu.Unlock()
	p.first = nil
}

// Session waits until the server allows another session, and returns it.
func (l *Link) Session(ctx context.Context) (*Session, error) {
	spare, err := l.Spare(ctx)
	if err != nil {
		return nil, err
	}
	s, err := l.takeOrOpen(ctx)
	if err != nil {
		return nil, err
	}
	if s.ahead {
		if err := l.confirmAlive(ctx); err != nil {
			s.Release()
			return nil, err
		}
		select {
		case <-s.Exited: // the server has closed it for being idle
			return l.Session(ctx)
		default:
		}
	}
	if spare != nil && l.IsFar() && !l.SessionWanted() {
		l.Go(l.openAhead)
	}
	return s, nil
}

// confirmAlive checks the link before we use a session that was opened in
// advance. The link may have dropped since, and once a command is sent, nobody
// can tell whether it has run. To save the round trip, we skip the check on a
// far link if we have just heard from the server.
func (l *Link) confirmAlive(ctx context.Context) error {
	if l.IsFar() && l.conn.quietFor() < maxQuiet {
		return nil
	}
	_, err := Interruptible(ctx, func() (struct{}, error) { return struct{}{}, l.Ping() })
	return err
}

func (l *Link) openAhead() {
	p := &l.sessions
	if busy := p.openingAhead.Swap(true); busy {
		return
	}
	defer p.openingAhead.Store(false)
	if len(p.next) > 0 {
		return
	}
	if s, err := l.TrySession(context.Background()); err == nil { // else the next caller finds out why
		s.ahead = true
		p.next <- s
	}
}

func (l *Link) takeOrOpen(ctx context.Context) (*Session, error) {
	p := &l.sessions
	select {
	case s := <-p.next:
		return s, nil
	default:
	}
	if !l.SessionWanted() {
		if s, err := l.TrySession(ctx); !isRefusal(err) {
			return s, err
		}
	}
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	for {
		if s, err := l.awaitTurn(ctx); s != nil || err != nil {
			return s, err
		}
		if s, err := l.TrySession(ctx); !isRefusal(err) {
			return s, err
		}
	}
}

// awaitTurn waits while the server has no room for a session. It returns one
// that was opened in advance, or nil when it is time to ask the server again.
func (l *Link) awaitTurn(ctx context.Context) (*Session, error) {
	p := &l.sessions
	var probe <-chan time.Time
	for prober := p.prober; ; {
		select {
		case prober <- struct{}{}:
			defer func() { <-p.prober }()
			prober, probe = nil, time.Tick(probeInterval)
		case s := <-p.next:
			return s, nil
		case <-probe:
			if p.usage.hasRoom() || p.usage.retestLimit() {
				return nil, nil
			}
		case <-p.freed:
			if p.usage.hasRoom() { // else another caller has taken that place
				return nil, nil
			}
		case <-l.Done:
			return nil, l.Err()
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for a free session (the server's MaxSessions is reached): %w", ContextError(ctx))
		}
	}
}

// TrySession asks for a session once, without queueing or keeping a spare one.
func (l *Link) TrySession(ctx context.Context) (*Session, error) {
	began := time.Now()
	s, err := l.open(ctx, "session", nil, &l.sessions)
	if took := time.Since(began); err == nil && (l.roundTrip() == 0 || took < l.roundTrip()) {
		l.sessions.fastest.Store(int64(took))
	}
	return s, err
}

// sessionEnded wakes one of those who wait for a session.
func (p *sessionPool) sessionEnded() {
	p.usage.ended()
	if p.waiting.Load() > 0 {
		time.Sleep(5 * time.Millisecond) // sshd refuses a request that it reads together with our close
	}
	select {
	case p.freed <- struct{}{}:
	default:
	}
}
