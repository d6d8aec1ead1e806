package sshtarget

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// probeInterval is how often the first in the queue asks again although no
	// session has ended: a server frees a place a moment after it closes one.
	probeInterval = 100 * time.Millisecond

	// staleLinkWindow is how soon a link must fail on opening a session to count
	// as one that had dropped unnoticed. Nothing has run yet, so it is redialled.
	staleLinkWindow = time.Second
)

// session is one SSH session channel.
type session struct {
	ssh.Channel
	link *link

	exited chan struct{} // closed once exit is set, or never will be
	exit   *ExitError
}

// sessionPool queues for the sessions of a link, whose number the server limits
// and does not tell. It keeps one back, so that a command can be cancelled
// while all others are taken.
type sessionPool struct {
	once    sync.Once
	primed  chan struct{} // closed once spare and primeErr are set
	first   chan *session
	freed   chan struct{}
	prober  chan struct{}
	waiting atomic.Int32
	fastest atomic.Int64 // the quickest opening so far, which is about a round trip

	primeErr error
	spare    *session // nil if the server allows only one
	control  controlShell
}

// session opens a session on the live link.
func (c *Conn) session(ctx context.Context) (*session, error) {
	l, err := c.link(ctx)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	s, err := l.session(ctx)
	if !errors.Is(err, ErrConnectionLost) || time.Since(began) > staleLinkWindow {
		return s, err
	}
	if l, err = c.link(ctx); err != nil {
		return nil, err
	}
	return l.session(ctx)
}

// prepare returns once the link has its first and its spare session.
func (l *link) prepare(ctx context.Context) error {
	p := &l.sessions
	p.once.Do(func() {
		p.primed, p.first = make(chan struct{}), make(chan *session, 1)
		p.freed, p.prober = make(chan struct{}, 64), make(chan struct{}, 1)
		l.spawn(l.prime)
	})
	if err := l.await(ctx, p.primed); err != nil {
		return err
	}
	return p.primeErr
}

// session waits its turn for a session.
func (l *link) session(ctx context.Context) (*session, error) {
	if err := l.prepare(ctx); err != nil {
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
		if s, err := l.trySession(ctx); !isRefusal(err) {
			return s, err
		}
	}
}

// prime opens the first session and the spare one in the same round trip.
func (l *link) prime() {
	p := &l.sessions
	defer close(p.primed)
	var other sync.WaitGroup
	other.Go(func() { p.spare, _ = l.openSession() }) // without it, cancelling logs in again
	first, err := l.openSession()
	other.Wait()
	if first == nil {
		first, p.spare = p.spare, nil
	}
	switch {
	case first != nil:
		p.first <- first
	case isRefusal(err):
		p.primeErr = fmt.Errorf("the server allows no session (is MaxSessions 0?): %w", err)
	default:
		p.primeErr = err
	}
}

// queue returns when it is worth asking for a session again.
func (l *link) queue(ctx context.Context) error {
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
		case <-l.done:
			return l.err()
		case <-ctx.Done():
			return fmt.Errorf("wait for a free session (the server's MaxSessions is reached): %w", contextError(ctx))
		}
	}
}

func (l *link) trySession(ctx context.Context) (*session, error) {
	type result struct {
		session *session
		err     error
	}
	opened := make(chan result)
	l.spawn(func() {
		s, err := l.openSession()
		select {
		case opened <- result{s, err}:
			return
		case <-ctx.Done():
		case <-l.done:
		}
		if err == nil {
			_ = s.Close()
		}
	})
	select {
	case r := <-opened:
		return r.session, r.err
	case <-l.done:
		return nil, l.err()
	case <-ctx.Done():
		return nil, contextError(ctx)
	}
}

func (l *link) openSession() (*session, error) {
	began := time.Now()
	channel, requests, err := l.client.OpenChannel("session", nil)
	if isRefusal(err) {
		return nil, err
	} else if err != nil {
		return nil, l.blame(err)
	}
	if took, fastest := int64(time.Since(began)), l.sessions.fastest.Load(); fastest == 0 || took < fastest {
		l.sessions.fastest.Store(took)
	}
	s := &session{Channel: channel, link: l, exited: make(chan struct{})}
	l.spawn(func() {
		s.serve(requests)
		select {
		case l.sessions.freed <- struct{}{}:
		default:
		}
	})
	return s, nil
}

// serve answers the server's requests until it has closed the session.
func (s *session) serve(requests <-chan *ssh.Request) {
	for request := range requests {
		if exit := parseExit(request); exit != nil && s.exit == nil {
			s.exit = exit
			close(s.exited)
		}
		_ = request.Reply(false, nil) // a keepalive only needs some answer
	}
	if s.exit == nil {
		close(s.exited)
	}
}

// release closes the session without waiting on a link that may be silent.
func (s *session) release() {
	s.link.spawn(func() { _ = s.Close() })
}

// request asks the server to start something in the session.
func (s *session) request(kind string, payload []byte) error {
	ok, err := s.SendRequest(kind, true, payload)
	if err != nil {
		return s.link.blame(err)
	}
	if !ok {
		return fmt.Errorf("the server refused the %q request: check its sshd_config and the key's options in authorized_keys", kind)
	}
	return nil
}

// result waits for the process and returns nil if it exited with 0.
func (s *session) result() error {
	<-s.exited
	switch {
	case s.exit == nil:
		return s.link.blame(errors.New("the session ended without an exit status"))
	case s.exit.Code == 0:
		return nil
	default:
		exit := *s.exit
		return &exit
	}
}

// await waits for an event that the link's end would keep from happening.
func (l *link) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-l.done:
		return l.err()
	case <-ctx.Done():
		return contextError(ctx)
	}
}

// ping returns after a round trip, or with the reason why the link ended.
func (l *link) ping() error {
	return l.probe(true)
}

// listening tells, without sending, that an io.EOF just read was the server's
// doing. The SSH library reports a lost link or a garbled packet as io.EOF too,
// and before it says why; but then it never reads from the wire again.
// A server's own breach of the channel protocol can still pass as an end: only
// a round trip would tell, and that server could as well send a false end.
func (l *link) listening() error {
	if nextRead := l.wire.idleUntil(); nextRead != nil {
		select {
		case <-nextRead:
		case <-l.done:
		}
	}
	return l.err()
}

// intact is listening for a stream that a failed write may have ended. It takes
// no round trip.
func (l *link) intact() error {
	if err := l.listening(); err != nil {
		return err
	}
	return l.probe(false)
}

func (l *link) probe(wantReply bool) error {
	if _, _, err := l.client.SendRequest("keepalive@openssh.com", wantReply, nil); err != nil {
		<-l.done
		return l.err()
	}
	return nil
}

// blame returns the reason why the link ended if it has, and otherwise err.
func (l *link) blame(err error) error {
	if lost := l.ping(); lost != nil {
		return lost
	}
	return err
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*ssh.OpenChannelError](err)
	return refused
}

// contextError is why ctx ended, and matches ctx.Err() as well as its cause.
func contextError(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, ctx.Err()) || errors.Is(cause, net.ErrClosed) {
		return cause
	}
	return fmt.Errorf("%w: %w", ctx.Err(), cause)
}

func sshString(s string) []byte {
	return ssh.Marshal(struct{ Value string }{s})
}
