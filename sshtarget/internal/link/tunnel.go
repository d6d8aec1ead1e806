package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
)

// DialContext is sshtarget.Conn.DialContext.
func (c *Conn) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := c.dialTunnel(ctx, tunnelAddr{network, addr})
	if err != nil {
		if c.life.Err() != nil {
			err = flow.Permanent(err)
		}
		return nil, fmt.Errorf("dial %s through %s: %w", addr, c.Name(), err)
	}
	return conn, nil
}

func (c *Conn) dialTunnel(ctx context.Context, to tunnelAddr) (net.Conn, error) {
	channelType, payload, err := to.openRequest()
	if err != nil {
		return nil, flow.Permanent(err)
	}
	ctx, end := c.Begin(ctx)
	defer end()
	channel, err := c.openChannel(ctx, math.MaxInt64, func(l *Link) (*Session, error) { return l.open(ctx, channelType, payload, nil) })
	if refusal, ok := err.(*ssh.OpenChannelError); ok { //nolint:errorlint // a wrapped one is a jump host's
		return nil, explainRefusal(refusal, channelType, c.Latest().client.ServerVersion())
	} else if err != nil {
		return nil, err
	}
	return newTunnel(c.life, channel.Link, channel, to), nil
}

const socketChannel = "direct-streamlocal@openssh.com"

// tunnelAddr is an address as the machine sees it.
type tunnelAddr struct{ network, addr string }

func (a tunnelAddr) Network() string { return a.network }
func (a tunnelAddr) String() string  { return a.addr }

func (a tunnelAddr) openRequest() (channelType string, payload []byte, err error) {
	switch a.network {
	case "tcp", "tcp4", "tcp6":
		host, portText, err := net.SplitHostPort(a.addr)
		if err != nil {
			return "", nil, err
		}
		port, err := strconv.ParseUint(portText, 10, 16)
		// sshd would close the whole connection if the name had a NUL byte.
		if err != nil || strings.ContainsRune(host, 0) {
			return "", nil, errors.New("want host:port with a numeric port")
		}
		return "direct-tcpip", ssh.Marshal(struct {
			Host       string
			Port       uint32
			Origin     string
			OriginPort uint32
		}{Host: cmp.Or(host, "localhost"), Port: uint32(port), Origin: "127.0.0.1"}), nil
	case "unix":
		if strings.ContainsRune(a.addr, 0) {
			return "", nil, errors.New("the path holds a NUL byte")
		}
		return socketChannel, ssh.Marshal(struct {
			Path, Reserved string
			ReservedNumber uint32
		}{Path: a.addr}), nil
	}
	return "", nil, fmt.Errorf("SSH carries tcp and unix, not %q", a.network)
}

// vagueServer matches the releases of OpenSSH that also say "prohibited" when a
// name does not resolve.
var vagueServer = regexp.MustCompile(`-OpenSSH_([1-6]\.|7\.[0-4])`)

func explainRefusal(refusal *ssh.OpenChannelError, channelType string, serverVersion []byte) error {
	const settings = "check AllowTcpForwarding, DisableForwarding and PermitOpen in its sshd_config, and the key's options in authorized_keys"
	switch cause := (clippedError{refusal}); {
	case refusal.Reason != ssh.Prohibited && channelType == socketChannel: // sshd gives one answer to all of these
		return fmt.Errorf("nothing listens there, the login user may not open it, or AllowStreamLocalForwarding forbids it: %w", cause)
	case refusal.Reason != ssh.Prohibited:
		return cause
	case vagueServer.Match(serverVersion):
		return fmt.Errorf("the server cannot resolve the name, or forbids it; %s: %w", settings, cause)
	default:
		return flow.Permanent(fmt.Errorf("the server forbids it; %s: %w", settings, cause))
	}
}

// tunnelLinger is how long a closed tunnel may take to send its last write.
const tunnelLinger = 5 * time.Second

// tunnel turns an SSH channel into a net.Conn. A channel has no deadlines, so
// each direction goes through a net.Pipe, which does.
type tunnel struct {
	in, out  net.Conn // the caller's ends
	addr     tunnelAddr
	life     context.Context
	end      context.CancelCauseFunc
	readErr  atomic.Pointer[error] // why in ended, if the peer did not end it
	writeErr atomic.Pointer[error]
}

func newTunnel(parent context.Context, l *Link, channel ssh.Channel, addr tunnelAddr) *tunnel {
	t := &tunnel{addr: addr}
	t.life, t.end = context.WithCancelCause(parent)
	var inPump, outPump net.Conn
	t.in, inPump = net.Pipe()
	t.out, outPump = net.Pipe()
	sent := make(chan struct{})
	// A channel may report a dropped link as EOF, even before the link itself
	// knows. So check, and record the real reason.
	noteLoss := func(reason *atomic.Pointer[error], check func() error) {
		if t.life.Err() != nil {
			return
		}
		if err := check(); err != nil {
			reason.Store(&err)
		}
	}

	l.Go(func() {
		if _, err := io.Copy(inPump, channel); err == nil {
			noteLoss(&t.readErr, l.checkEOF)
		} else {
			noteLoss(&t.readErr, l.Check) // reading writes window updates
		}
		_ = inPump.Close()
	})
	l.Go(func() {
		defer close(sent)
		if _, err := io.Copy(channel, outPump); err == nil {
			_ = channel.CloseWrite()
		} else {
			noteLoss(&t.writeErr, l.Check)
		}
		_ = outPump.Close()
	})
	l.Go(func() {
		select {
		case <-l.Done:
			// Data that has arrived but was not read yet is lost with the link, as
			// after a TCP reset.
			t.end(l.Err())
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
	return &net.OpError{Op: op, Net: t.addr.network, Addr: t.addr, Err: err}
}

// CloseWrite tells the peer that no more data follows. Reading goes on.
func (t *tunnel) CloseWrite() error { return t.out.Close() }

func (t *tunnel) Close() error {
	t.end(net.ErrClosed)
	return errors.Join(t.in.Close(), t.out.Close())
}

func (t *tunnel) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero} }

func (t *tunnel) RemoteAddr() net.Addr { return t.addr }

func (t *tunnel) SetDeadline(at time.Time) error {
	return cmp.Or(t.SetReadDeadline(at), t.SetWriteDeadline(at))
}

// SetReadDeadline ignores the pipe's error. A pipe refuses a deadline once
// either end is closed, but then it never blocks anyway. We fail only if the
// whole tunnel has ended.
func (t *tunnel) SetReadDeadline(at time.Time) error {
	_ = t.in.SetReadDeadline(at)
	return context.Cause(t.life)
}

func (t *tunnel) SetWriteDeadline(at time.Time) error {
	_ = t.out.SetWriteDeadline(at)
	return context.Cause(t.life)
}
