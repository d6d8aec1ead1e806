package sshtarget

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/go-logr/logr"

	"github.com/gardenboot/gardenboot/flow"
)

// Forward is ssh -L: it carries each connection that local accepts to remote,
// a host:port as the machine sees it. It goes on after a link has dropped, and
// logs a connection that fails. If local hands out plain TCP connections, one
// that ends before the remote side has ended it is reset, also when Forward
// returns, and loses what its client has not yet received.
//
// It returns when ctx ends, c or local is closed, or the server forbids
// forwarding, and the error, never nil, says which. By then it has closed local
// and all connections.
func (c *Conn) Forward(ctx context.Context, local net.Listener, remote string) error {
	defer func() { _ = local.Close() }()
	return fmt.Errorf("forward %s to %s on %s: %w", local.Addr(), remote, c.Name(), c.forward(ctx, local, remote))
}

func (c *Conn) forward(ctx context.Context, local net.Listener, remote string) error {
	if _, _, err := (tunnelAddr{"tcp", remote}).openRequest(); err != nil {
		return err
	}
	ctx, finish, err := c.begin(ctx)
	if err != nil {
		return err
	}
	defer finish()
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
			// Until the far stream has ended, an orderly close would feign its end.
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
		if half, ok := dst.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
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

// resetOnClose chooses how Close ends a TCP connection. Other kinds have no choice.
func resetOnClose(conn net.Conn, reset bool) {
	linger := -1 // send what is queued, in the background
	if reset {
		linger = 0
	}
	if tcp, ok := conn.(interface{ SetLinger(seconds int) error }); ok {
		_ = tcp.SetLinger(linger)
	}
}
