package link

import (
	"cmp"
	"context"
	"io"
	"net"
	"sync"

	"github.com/go-logr/logr"

	"github.com/gardenboot/gardenboot/flow"
)

// Forward is sshtarget.Conn.Forward, except that the caller must close local.
func (c *Conn) Forward(ctx context.Context, local net.Listener, remote string) error {
	if _, _, err := (tunnelAddr{"tcp", remote}).openRequest(); err != nil {
		return err
	}
	ctx, end := c.Begin(ctx)
	defer end()
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	context.AfterFunc(ctx, func() { _ = local.Close() })

	for {
		near, err := local.Accept()
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		connections.Go(func() {
			// If we close this connection early, the client must not take that for
			// the end of the remote stream. So send a TCP reset, unless the remote
			// side has ended its stream.
			resetOnClose(near, true)
			defer func() { _ = near.Close() }()
			far, err := c.DialContext(ctx, "tcp", remote)
			switch {
			case err == nil:
				spliceConns(ctx, near, far)
			case flow.IsPermanent(err):
				stop(err)
			case ctx.Err() == nil:
				logr.FromContextOrDiscard(ctx).Error(err, "Could not forward a connection", "from", near.RemoteAddr().String())
			}
		})
	}
}

// spliceConns copies both ways until both have ended, one fails or ctx ends.
func spliceConns(ctx context.Context, near, far net.Conn) {
	hangUp := func() { _, _ = near.Close(), far.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	passEnd := func(dst net.Conn, err error) {
		half, canHalfClose := dst.(interface{ CloseWrite() error })
		if err == nil && canHalfClose {
			err = half.CloseWrite()
		}
		if err != nil || !canHalfClose {
			hangUp()
		}
	}
	var back sync.WaitGroup
	back.Go(func() {
		_, err := io.Copy(near, far)
		resetOnClose(near, err != nil)
		passEnd(near, err)
	})
	_, err := io.Copy(far, near)
	passEnd(far, err)
	back.Wait()
}

// resetOnClose sets whether closing conn sends a TCP reset instead of a FIN. It
// does nothing for other kinds of connection.
func resetOnClose(conn net.Conn, reset bool) {
	linger := -1 // send what is queued, in the background
	if reset {
		linger = 0
	}
	if tcp, ok := conn.(interface{ SetLinger(seconds int) error }); ok {
		_ = tcp.SetLinger(linger)
	}
}
