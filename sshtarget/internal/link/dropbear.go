package link

import (
	"context"
	"regexp"
	"strings"
	"time"
)

// oneSessionServer matches the servers on which we run one session at a time.
// Dropbear 2022.82 to 2024.86 has a bug: when the process of one session exits,
// it closes any session that has not started yet, and crashes on the command
// that follows. Builds that hide their version are included.
var oneSessionServer = regexp.MustCompile(`^SSH-2\.0-dropbear($|_202[24]\.)`)

// IsDropbear tells whether the server is Dropbear.
func (l *Link) IsDropbear() bool {
	return strings.HasPrefix(string(l.client.ServerVersion()), "SSH-2.0-dropbear")
}

// soleSession opens a session on a server that can run only one at a time. If l
// is busy, it makes another SSH connection for this session.
func (c *Conn) soleSession(ctx context.Context, l *Link) (*Session, error) {
	// A session that was just released takes a round trip to end.
	impatient := time.After(probeInterval + l.roundTrip())
	for {
		select {
		case <-l.sessions.freed:
			s, err := l.TrySession(ctx)
			if isRefusal(err) {
				l.sessions.freed <- struct{}{}
			}
			return s, err
		case <-impatient:
			if extra, err := c.owner.ExtraLink(ctx); err == nil { // if that fails, keep waiting for l
				return extra.lastSession(ctx)
			}
		case <-l.Done:
			return nil, l.Err()
		case <-ctx.Done():
			return nil, ContextError(ctx)
		}
	}
}

// lastSession opens the only session of an extra link, which is closed once
// that session has been released and has ended.
func (l *Link) lastSession(ctx context.Context) (*Session, error) {
	s, err := l.TrySession(ctx)
	if err != nil {
		l.Close()
		return nil, err
	}
	s.released = func() {
		<-s.Exited
		l.Close()
	}
	return s, nil
}
