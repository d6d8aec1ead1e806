package link

import (
	"context"
	"regexp"
	"strings"
	"time"
)

// Dropbear 2022.82 to 2024.86 closes a session that has not started yet when the
// process of another one exits, and crashes on the command that follows. So a link
// to it carries one session at a time. Some builds do not tell their version.
var oneSessionServer = regexp.MustCompile(`^SSH-2\.0-dropbear($|_202[24]\.)`)

// IsDropbear tells whether the server is Dropbear.
func (l *Link) IsDropbear() bool {
	return strings.HasPrefix(string(l.client.ServerVersion()), "SSH-2.0-dropbear")
}

// soleSession opens a session on l if that is free, and else on a login of its own.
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
			if extra, err := c.owner.ExtraLink(ctx); err == nil { // otherwise l is worth the wait
				return extra.lastSession(ctx)
			}
		case <-l.Done:
			return nil, l.Err()
		case <-ctx.Done():
			return nil, ContextError(ctx)
		}
	}
}

// lastSession opens a session, and closes l when that was released and has ended.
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
