package link

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
)

// Session is an open SSH channel: a session, or the channel under a tunnel.
type Session struct {
	ssh.Channel
	Link *Link
	// Exited is closed once the process has ended, or the channel has.
	Exited chan struct{}
	exit   *ExitError // nil if the server sent no status

	// InLogin is set from the request for a command until the first sign of that command.
	// The login's start-up files run meanwhile, and may hang.
	InLogin atomic.Bool

	ahead    bool   // it was opened before anyone asked for it
	released func() // if set, it follows Release
}

// open opens an SSH channel. A session is counted in pool until it has ended;
// for a tunnel, pool is nil. If the channel opens only after ctx has ended, it
// is closed again.
func (l *Link) open(ctx context.Context, kind string, payload []byte, pool *sessionPool) (*Session, error) {
	opened, failed := make(chan *Session), make(chan error, 1)
	l.Go(func() {
		// x/crypto never answers a request that is made while it shuts down, so
		// check first. Callers that wait for a session would ask at just that
		// moment, since all sessions end then.
		if err := l.Err(); err != nil {
			failed <- err
			return
		}
		if pool != nil {
			pool.usage.asking()
		}
		channel, requests, err := l.client.OpenChannel(kind, payload)
		if pool != nil {
			pool.usage.answered(err == nil)
		}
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
		if pool != nil {
			pool.sessionEnded()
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

// Release closes the session in the background, since closing can block if the
// network has stalled.
func (s *Session) Release() {
	s.Link.Go(func() {
		s.EndLogin()
		_ = s.Close()
		if s.released != nil {
			s.released()
		}
	})
}

// EndLogin lets the server send TERM to a login that has not reached its command. Closing
// the session would not end it, and sshd counts a session until its process has ended.
func (s *Session) EndLogin() {
	if s.InLogin.Load() {
		_, _ = s.SendRequest("signal", false, String(string(ssh.SIGTERM)))
	}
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
