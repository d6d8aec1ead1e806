package sshtarget

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// tunnelLinger is how long a closed tunnel may take to send its last write.
const tunnelLinger = 5 * time.Second

// tunnel makes a net.Conn of a channel, whose own calls cannot be interrupted.
// One pipe for each direction supplies the deadlines.
type tunnel struct {
	in, out  net.Conn // the caller's ends
	remote   tunnelAddr
	life     context.Context
	end      context.CancelCauseFunc
	readErr  atomic.Pointer[error] // why in ended, if the peer did not end it
	writeErr atomic.Pointer[error]
}

func newTunnel(parent context.Context, l *link, channel ssh.Channel, remote tunnelAddr) *tunnel {
	t := &tunnel{remote: remote}
	t.life, t.end = context.WithCancelCause(parent)
	var inPump, outPump net.Conn
	t.in, inPump = net.Pipe()
	t.out, outPump = net.Pipe()
	sent := make(chan struct{})
	// A channel may report a dead link as EOF, and before the link knows of it.
	noteLoss := func(reason *atomic.Pointer[error], check func() error) {
		if t.life.Err() != nil {
			return
		}
		if err := check(); err != nil {
			reason.Store(&err)
		}
	}

	l.spawn(func() {
		if _, err := io.Copy(inPump, channel); err == nil {
			noteLoss(&t.readErr, l.listening)
		} else {
			noteLoss(&t.readErr, l.intact) // reading writes window updates
		}
		_ = inPump.Close()
	})
	l.spawn(func() {
		defer close(sent)
		if _, err := io.Copy(channel, outPump); err == nil {
			_ = channel.CloseWrite()
		} else {
			noteLoss(&t.writeErr, l.intact)
		}
		_ = outPump.Close()
	})
	l.spawn(func() {
		select {
		case <-l.done:
			// What has arrived is lost with the link, as after a TCP reset.
			t.end(l.err())
		case <-t.life.Done():
		}
		_, _ = inPump.Close(), outPump.Close()
		select {
		case <-sent:
		case <-time.After(tunnelLinger):
		}
		_ = channel.Close()
	})
	return t
}

func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.in.Read(p)
	return n, t.explain("read", err, t.readErr.Load())
}

func (t *tunnel) Write(p []byte) (int, error) {
	n, err := t.out.Write(p)
	return n, t.explain("write", err, t.writeErr.Load())
}

// explain replaces the error of a pipe by the reason for which it was closed.
func (t *tunnel) explain(op string, err error, lost *error) error {
	switch {
	case err == nil:
		return nil
	case t.life.Err() != nil:
		err = context.Cause(t.life)
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = os.ErrDeadlineExceeded
	case lost != nil:
		err = *lost
	case errors.Is(err, io.EOF):
		return io.EOF
	}
	return &net.OpError{Op: op, Net: t.remote.network, Addr: t.remote, Err: err}
}

// CloseWrite tells the peer that no more data follows. Reading goes on.
func (t *tunnel) CloseWrite() error { return t.out.Close() }

func (t *tunnel) Close() error {
	t.end(net.ErrClosed)
	return errors.Join(t.in.Close(), t.out.Close())
}

func (t *tunnel) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.IPv4zero} }
func (t *tunnel) RemoteAddr() net.Addr { return t.remote }

func (t *tunnel) SetDeadline(at time.Time) error {
	return cmp.Or(t.SetReadDeadline(at), t.SetWriteDeadline(at))
}

// A pipe refuses a deadline once either end is closed, and then never blocks.
// That is an error only if the whole tunnel has ended.

func (t *tunnel) SetReadDeadline(at time.Time) error {
	_ = t.in.SetReadDeadline(at)
	return context.Cause(t.life)
}

func (t *tunnel) SetWriteDeadline(at time.Time) error {
	_ = t.out.SetWriteDeadline(at)
	return context.Cause(t.life)
}
