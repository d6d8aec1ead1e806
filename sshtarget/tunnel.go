package sshtarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
)

// DialContext opens a connection from the machine to addr, which the machine
// resolves. The network is "tcp" ("tcp4" and "tcp6" mean the same) or "unix".
// The context bounds only the dial; the connection ends with c or its link.
//
// It has working deadlines and a CloseWrite method, and its Close never
// blocks. If the link drops, it fails with [ErrConnectionLost], not io.EOF. If
// the server says that it forbids forwarding, as OpenSSH does for TCP only, or c
// is closed, the error is marked with [flow.Permanent]. A tunnel runs as the
// login user, also under [Conn.Sudo].
func (c *Conn) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := c.dialTunnel(ctx, tunnelAddr{network, addr})
	if err != nil {
		if c.handle.life.Err() != nil {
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
	ctx, cancel, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer cancel()
	for retried := false; ; retried = true {
		l, err := c.link(ctx)
		if err != nil {
			return nil, err
		}
		channel, err := l.openTunnel(ctx, channelType, payload)
		if err == nil {
			return newTunnel(c.handle.life, l, channel, to), nil
		}
		// A link may have died unnoticed. No data was sent, so a second try is safe.
		if retried || !errors.Is(err, ErrConnectionLost) {
			return nil, err
		}
	}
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
		// sshd ends the whole link over a NUL in a name.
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

func (l *link) openTunnel(ctx context.Context, channelType string, payload []byte) (ssh.Channel, error) {
	opened, failed := make(chan ssh.Channel), make(chan error, 1)
	l.spawn(func() {
		channel, requests, err := l.client.OpenChannel(channelType, payload)
		if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
			failed <- explainRefusal(refusal, channelType, l.client.ServerVersion())
			return
		} else if err != nil {
			l.end(l.lostTo(io.EOF)) // nothing else makes an open fail
			return
		}
		select {
		case opened <- channel:
		case <-ctx.Done():
			_ = channel.Close()
		case <-l.done:
		}
		ssh.DiscardRequests(requests)
	})
	select {
	case channel := <-opened:
		return channel, nil
	case err := <-failed:
		return nil, err
	case <-l.done:
		return nil, l.err()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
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
