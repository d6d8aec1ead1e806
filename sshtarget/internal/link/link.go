package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// Link is one authenticated SSH connection. It never reconnects: a [Conn]
// replaces it instead.
type Link struct {
	// Addr is the address that was dialled, and HostKey what the server showed.
	Addr    string
	HostKey ssh.PublicKey
	// Done is closed when the link has dropped or was closed.
	Done chan struct{}

	client     *ssh.Client
	conn       *watchedConn
	goroutines *goroutines
	sessions   sessionPool
	uploads    uploadLinks
	cause      atomic.Pointer[error]
	ended      sync.Once
}

func newLink(client *ssh.Client, lg *login) *Link {
	l := &Link{Addr: lg.addr, HostKey: lg.trustedKey(), Done: make(chan struct{}), client: client, conn: &lg.conn, goroutines: lg.goroutines}
	l.uploads.init(lg.config.NoExtraLogins || lg.askedPerson)
	l.sessions.logins = make(chan struct{}, MaxExtraLogins)
	l.sessions.freed, l.sessions.prober = make(chan struct{}, 64), make(chan struct{}, 1)
	if oneSessionServer.Match(client.ServerVersion()) {
		l.sessions.sole = true
		l.sessions.freed <- struct{}{}
	}
	l.Go(func() { l.end(l.lostTo(client.Wait())) })
	l.Go(func() { l.keepAlive(lg.config.KeepAlive) })
	return l
}

// Go runs fn in a goroutine that the Conn's Close waits for. It must return once
// the link has ended.
func (l *Link) Go(fn func()) { l.goroutines.spawn(fn) }

// Err returns nil while the link is up, and otherwise an error that wraps
// ErrConnectionLost or net.ErrClosed. After a failed read it returns the error
// a moment before Done is closed, while the data that had arrived is still
// being delivered.
func (l *Link) Err() error {
	if cause := l.cause.Load(); cause != nil {
		return *cause
	}
	if broken := l.conn.broken.Load(); broken != nil {
		cause := l.lostTo(*broken)
		l.cause.CompareAndSwap(nil, &cause)
		return *l.cause.Load()
	}
	return nil
}

func (l *Link) lostTo(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: %s hung up", ErrConnectionLost, l.Addr)
	}
	// Quote err instead of wrapping it. An io.EOF or net.ErrClosed from the
	// connection below must not look as if this link had been closed on purpose.
	return fmt.Errorf("%w: %s: %s", ErrConnectionLost, l.Addr, clip(err.Error()))
}

// Close hangs up without waiting for the server.
func (l *Link) Close() { l.end(net.ErrClosed) }

func (l *Link) end(cause error) {
	l.ended.Do(func() {
		l.cause.CompareAndSwap(nil, &cause)
		l.Go(func() { _ = l.conn.Close() }) // Close may block on a connection from the caller's Dialer
		close(l.Done)
	})
}

// keepAlive pings a quiet link, and ends one that stays silent. It counts ticks
// instead of measuring time, so that after this process was suspended it sends
// a ping before it gives up.
func (l *Link) keepAlive(interval time.Duration) {
	const ticksPerInterval, intervalsToDeath = 4, 3
	ticker := time.NewTicker(max(interval/ticksPerInterval, time.Millisecond))
	defer ticker.Stop()
	var pinging atomic.Bool
	for quiet := 0; ; {
		select {
		case <-l.Done:
			return
		case <-ticker.C:
		}
		quiet++
		if moved := l.conn.moved.Swap(false); moved {
			quiet = 0
		}
		switch {
		case quiet >= intervalsToDeath*ticksPerInterval:
			l.end(fmt.Errorf("%w: %s was silent for %s", ErrConnectionLost, l.Addr, intervalsToDeath*interval))
			return
		case quiet >= ticksPerInterval && !pinging.Load():
			pinging.Store(true)
			l.Go(func() {
				defer pinging.Store(false)
				_ = l.Ping() // watchedConn notes the answer
			})
		}
	}
}

// Await waits for event. It returns an error if the link or ctx ends first.
func (l *Link) Await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-l.Done:
		return l.Err()
	case <-ctx.Done():
		return ContextError(ctx)
	}
}

// Ping returns after a round trip, or with the reason why the link ended.
func (l *Link) Ping() error { return l.sendKeepalive(true) }

func (l *Link) sendKeepalive(wantReply bool) error {
	if _, _, err := l.client.SendRequest("keepalive@openssh.com", wantReply, nil); err != nil {
		<-l.Done
		return l.Err()
	}
	return nil
}

// LostOr returns the reason why the link ended if it has, and otherwise err. It
// pings the server to find out, which takes a round trip.
func (l *Link) LostOr(err error) error { return cmp.Or(l.Ping(), err) }

// checkEOF is called after a read from a channel has returned io.EOF. It
// returns nil if the server really ended the stream, and otherwise the reason
// why the link ended.
//
// x/crypto also returns io.EOF after a lost connection or a corrupt packet,
// before it reports the cause. But in those cases it never reads from the
// connection again, so we wait until it starts its next read or the link ends.
// A server that violates the channel protocol can still get past this. Only a
// round trip would show that, and such a server could just as well send a false
// EOF.
func (l *Link) checkEOF() error {
	if nextRead := l.conn.nextRead(); nextRead != nil {
		_ = l.Await(context.Background(), nextRead)
	}
	return l.Err()
}

// Check is called when a channel's stream has ended. It returns nil unless the
// end of the link caused that. Unlike checkEOF it also notices a failed write,
// and unlike Ping it does not wait for an answer.
func (l *Link) Check() error {
	if err := l.checkEOF(); err != nil {
		return err
	}
	return l.sendKeepalive(false)
}
