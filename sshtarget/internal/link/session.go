package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// probeInterval is how often one of those who wait for a session asks again
	// although none has ended: a server frees a place a moment after it closes one.
	probeInterval = 100 * time.Millisecond

	// staleLinkWindow is how soon a link must fail on opening a session to count
	// as one that had dropped unnoticed.
	staleLinkWindow = time.Second
)

// Session is an open SSH channel: a session, or the channel under a tunnel.
type Session struct {
	ssh.Channel
	Link *Link
	// Exited is closed once the process has ended, or the channel has.
	Exited chan struct{}
	exit   *ExitError // nil if the server sent no status

	released func() // if set, it follows Release
}

// sessionPool queues for the sessions of a link, whose number the server limits
// and does not tell. It keeps a spare one, so that a command can be cancelled
// while all others are taken.
type sessionPool struct {
	once     sync.Once
	prepared chan struct{} // closed once first, spare and err are set
	first    chan *Session
	spare    *Session // nil if the server allows only one
	err      error

	freed   chan struct{} // gets a value when a session ends
	prober  chan struct{} // full while a waiter is polling
	waiting atomic.Int32
	fastest atomic.Int64 // the quickest opening so far

	// With sole there is no spare session, and freed has a value while there is none at all.
	sole   bool
	logins chan struct{} // has a value for each extra login under way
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

// RoundTrip estimates the link's latency. It is zero before the first session.
func (l *Link) RoundTrip() time.Duration { return time.Duration(l.sessions.fastest.Load()) }

// SessionWanted reports whether anyone queues for a session.
func (l *Link) SessionWanted() bool { return l.sessions.waiting.Load() > 0 }

// Spare returns the session that is kept for signals, always the same one. It is
// nil if the server allows only one session.
func (l *Link) Spare(ctx context.Context) (*Session, error) {
	p := &l.sessions
	if p.sole {
		return nil, nil
	}
	p.once.Do(func() {
		p.prepared, p.first = make(chan struct{}), make(chan *Session, 1)
		l.Go(l.prepare)
	})
	if err := l.Await(ctx, p.prepared); err != nil {
		return nil, err
	}
	return p.spare, p.err
}

// prepare opens the first session and the spare one in the same round trip.
func (l *Link) prepare() {
	p := &l.sessions
	defer close(p.prepared)
	var other sync.WaitGroup
	other.Go(func() { p.spare, _ = l.TrySession(context.Background()) }) // without it, cancelling logs in again
	first, err := l.TrySession(context.Background())
	other.Wait()
	if first == nil {
		first, p.spare = p.spare, nil
	}
	switch {
	case first != nil:
		p.first <- first
	case isRefusal(err):
		p.err = fmt.Errorf("the server allows no session (is MaxSessions 0?): %w", err)
	default:
		p.err = err
	}
}

// Session waits until the server allows another session, and opens it.
func (l *Link) Session(ctx context.Context) (*Session, error) {
	if _, err := l.Spare(ctx); err != nil {
		return nil, err
	}
	p := &l.sessions
	select {
	case s := <-p.first:
		return s, nil
	default:
	}
	for queued := p.waiting.Load() > 0; ; queued = true {
		if queued {
			if err := l.queue(ctx); err != nil {
				return nil, err
			}
		}
		if s, err := l.TrySession(ctx); !isRefusal(err) {
			return s, err
		}
	}
}

// queue returns when it is worth asking for a session again.
func (l *Link) queue(ctx context.Context) error {
	p := &l.sessions
	p.waiting.Add(1)
	defer p.waiting.Add(-1)
	var probe <-chan time.Time
	for prober := p.prober; ; {
		select {
		case prober <- struct{}{}:
			defer func() { <-p.prober }()
			prober, probe = nil, time.After(probeInterval)
		case <-probe:
			return nil
		case <-p.freed:
			return nil
		case <-l.Done:
			return l.Err()
		case <-ctx.Done():
			return fmt.Errorf("wait for a free session (the server's MaxSessions is reached): %w", ContextError(ctx))
		}
	}
}

// TrySession asks for a session once, without queueing or keeping a spare one.
func (l *Link) TrySession(ctx context.Context) (*Session, error) {
	began := time.Now()
	s, err := l.open(ctx, "session", nil, l.sessions.freed)
	if took := time.Since(began); err == nil && (l.RoundTrip() == 0 || took < l.RoundTrip()) {
		l.sessions.fastest.Store(int64(took))
	}
	return s, err
}

// open opens a channel, and tells freed, unless that is nil or full, when it has
// ended. A channel that opens after ctx has ended is closed.
func (l *Link) open(ctx context.Context, kind string, payload []byte, freed chan<- struct{}) (*Session, error) {
	opened, failed := make(chan *Session), make(chan error, 1)
	l.Go(func() {
		channel, requests, err := l.client.OpenChannel(kind, payload)
		if err != nil {
			if !isRefusal(err) {
				err = l.LostOr(err)
			}
			failed <- err
			return
		}
		s := &Session{Channel: channel, Link: l, Exited: make(chan struct{})}
		select {
		case opened <- s:
		case <-ctx.Done():
			s.Release()
		case <-l.Done:
		}
		s.serve(requests)
		select {
		case freed <- struct{}{}:
		default:
		}
	})
	select {
	case s := <-opened:
		return s, nil
	case err := <-failed:
		return nil, err
	case <-l.Done:
		return nil, l.Err()
	case <-ctx.Done():
		return nil, ContextError(ctx)
	}
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*ssh.OpenChannelError](err)
	return refused
}

// serve answers the server's requests until it has closed the session.
func (s *Session) serve(requests <-chan *ssh.Request) {
	for request := range requests {
		if exit := parseExit(request); exit != nil && s.exit == nil {
			s.exit = exit
			close(s.Exited)
		}
		_ = request.Reply(false, nil) // a keepalive only needs some answer
	}
	if s.exit == nil {
		close(s.Exited)
	}
}

// Release closes the session without waiting on a link that may be silent.
func (s *Session) Release() {
	s.Link.Go(func() {
		_ = s.Close()
		if s.released != nil {
			s.released()
		}
	})
}

// Exec asks the server to run a command line in the session.
func (s *Session) Exec(command string) error { return s.Request("exec", String(command)) }

// Request sends a request, and waits for the server to grant it.
func (s *Session) Request(kind string, payload []byte) error {
	ok, err := s.SendRequest(kind, true, payload)
	if err != nil {
		return s.Link.LostOr(err)
	}
	if !ok {
		return fmt.Errorf("the server refused the %q request: check its sshd_config and the key's options in authorized_keys", kind)
	}
	return nil
}

// Wait waits for the process. It returns nil if that exited with 0, and an
// [*ExitError] if it failed.
func (s *Session) Wait() error {
	<-s.Exited
	switch {
	case s.exit == nil:
		return s.Link.LostOr(errors.New("the session ended without an exit status"))
	case s.exit.Code == 0:
		return nil
	default:
		exit := *s.exit
		return &exit
	}
}

// String encodes a string for a request's payload.
func String(s string) []byte { return ssh.Marshal(struct{ Value string }{s}) }
