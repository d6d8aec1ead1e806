package sshtarget

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// link is one login. Once dead it stays dead, and the Conn makes another.
type link struct {
	client   *ssh.Client
	addr     string
	hostKey  ssh.PublicKey
	done     chan struct{} // closed when the link is dead or closed
	sessions sessionPool

	wire     *wire
	routines *routines
	cause    atomic.Pointer[error]
	ended    sync.Once
}

// start watches over a link whose login has succeeded.
func (l *link) start(keepAlive time.Duration) {
	l.spawn(func() { l.end(l.lostTo(l.client.Wait())) })
	l.spawn(func() { l.keepAlive(keepAlive) })
}

// spawn runs fn in a goroutine that the owning Conn's Close waits for. It must
// return once the link has ended.
func (l *link) spawn(fn func()) { l.routines.spawn(fn) }

// err returns why the link ended, wrapping ErrConnectionLost or net.ErrClosed,
// or nil while it lives. After a broken read it is set a moment before done is
// closed, while what had arrived is still being handed out.
func (l *link) err() error {
	if cause := l.cause.Load(); cause != nil {
		return *cause
	}
	if broken := l.wire.broken.Load(); broken != nil {
		cause := l.lostTo(*broken)
		l.cause.CompareAndSwap(nil, &cause)
		return *l.cause.Load()
	}
	return nil
}

func (l *link) lostTo(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: %s hung up", ErrConnectionLost, l.addr)
	}
	// The cause is kept as text: io.EOF or net.ErrClosed from the layer below
	// must not look like an orderly end of this one.
	return fmt.Errorf("%w: %s: %s", ErrConnectionLost, l.addr, clipRemote(err.Error()))
}

// close hangs up without waiting for the server.
func (l *link) close() { l.end(net.ErrClosed) }

func (l *link) end(cause error) {
	l.ended.Do(func() {
		l.cause.CompareAndSwap(nil, &cause)
		l.spawn(func() { _ = l.wire.Close() }) // a foreign Dialer's Close may block
		close(l.done)
	})
}

// keepAlive pings a quiet link and ends one that stays silent. It counts ticks
// rather than time, so that a process that was suspended asks before it judges.
func (l *link) keepAlive(interval time.Duration) {
	const ticksPerInterval, intervalsToDeath = 4, 3
	ticker := time.NewTicker(max(interval/ticksPerInterval, time.Millisecond))
	defer ticker.Stop()
	var pinging atomic.Bool
	for quiet := 0; ; {
		select {
		case <-l.done:
			return
		case <-ticker.C:
		}
		quiet++
		switch {
		case l.wire.moved.Swap(false):
			quiet = 0
		case quiet >= intervalsToDeath*ticksPerInterval:
			l.end(fmt.Errorf("%w: %s was silent for %s", ErrConnectionLost, l.addr, intervalsToDeath*interval))
			return
		case quiet >= ticksPerInterval && pinging.CompareAndSwap(false, true):
			l.spawn(func() {
				defer pinging.Store(false)
				_, _, _ = l.client.SendRequest("keepalive@openssh.com", true, nil) // the wire notes the answer
			})
		}
	}
}
