package sshtarget

import (
	"context"
	"fmt"
	"net"
	"os"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
	"github.com/gardenboot/gardenboot/sshtarget/internal/transfer"
)

// Conn is an SSH connection to one machine, made by [Dial] or [Wait]. The zero
// value is not usable. It is safe for concurrent use.
//
// When the connection drops, the operations that are running return
// [ErrConnectionLost] and are not repeated. The next operation logs in again.
type Conn struct {
	machine   shell.Machine
	abandoned *transfer.AbandonedStages
}

// Dial logs in to t. It tries each address once, in order, and starts the next
// when one fails or is slow to answer. The first to log in wins. If none does,
// the error lists each address with its cause; it is marked with
// [flow.Permanent] only if all causes are. The context limits only the dial,
// and the caller must close the Conn.
func Dial(ctx context.Context, t Target, c Config) (*Conn, error) {
	return openConn(ctx, t, c, false)
}

// Wait is [Dial] for a machine that may still be booting. It retries each
// address until one logs in or ctx ends, and in that case returns the last
// error of each. Meanwhile it reports the errors through [flow.Status]. Refused
// logins are retried slowly enough that sshd's PerSourcePenalties do not block
// us.
//
// It gives up at once if waiting cannot help: if the Config is wrong, if the
// host key differs from a remembered one (but not from a [Pinned] one), or if
// every address has failed with an error marked with [flow.Permanent], as when
// the bastion forbids forwarding.
func Wait(ctx context.Context, t Target, c Config) (*Conn, error) {
	return openConn(ctx, t, c, true)
}

func openConn(ctx context.Context, t Target, c Config, retry bool) (*Conn, error) {
	conn, err := newLink(t, c)
	if err != nil {
		return nil, flow.Permanent(err)
	}
	if err := conn.Connect(ctx, retry); err != nil {
		conn.Close()
		return nil, err
	}
	return &Conn{machine: shell.New(conn), abandoned: &transfer.AbandonedStages{}}, nil
}

// Name returns the target's Label, or else its Name.
func (c *Conn) Name() string { return c.machine.Name() }

// Addr returns the address of the latest login, as host:port.
func (c *Conn) Addr() string { return c.machine.Latest().Addr }

// Connected reports whether the SSH connection is still up, as far as we know
// without sending anything. If it is not, the next operation logs in again.
func (c *Conn) Connected() bool { return c.machine.Latest().Err() == nil }

// HostKey returns the key or certificate that the server showed at the latest
// login.
func (c *Conn) HostKey() ssh.PublicKey { return c.machine.Latest().HostKey }

// Sudo returns a view of c whose commands and file operations run as root,
// through sudo unless the login is root. Closing either closes both.
func (c *Conn) Sudo() *Conn {
	view := *c
	view.machine.Sudo = true
	return &view
}

// Borrow returns another Conn that uses the same SSH connection, to give to
// code that will close it. Its Close ends only its own operations and tunnels.
// Closing c closes it too.
func (c *Conn) Borrow() *Conn {
	borrowed := *c
	borrowed.machine.Conn = c.machine.Borrow()
	return &borrowed
}

// Close ends all operations and tunnels, and closes the SSH connection unless c
// is borrowed. It does not wait for the server, with one exception: extra
// logins that are under way get up to 2 s, since sshd penalises unfinished
// ones. Later operations return [net.ErrClosed]. Closing again does nothing,
// and the error is always nil.
//
// A command may go on running on the machine: to end it, cancel it first.
func (c *Conn) Close() error {
	c.machine.Close()
	return nil
}

// DialContext opens a connection from the machine to addr, like ssh -W. A host
// name is resolved on the machine. The network is "tcp" ("tcp4" and "tcp6" mean
// the same) or "unix". The context limits only the dial. The result ends when c
// is closed or its SSH connection drops.
//
// The result supports deadlines and CloseWrite, and its Close never blocks. If
// the SSH connection drops, it fails with [ErrConnectionLost], not io.EOF. A
// tunnel runs as the login user, also under [Conn.Sudo].
//
// The error of the dial is marked with [flow.Permanent] if c is closed, or if
// the server says that it forbids forwarding. OpenSSH says so only for TCP.
func (c *Conn) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	return c.machine.DialContext(ctx, network, addr)
}

// Forward is ssh -L: it connects each client that local accepts to remote, a
// host:port as the machine sees it. It keeps listening when the SSH connection
// drops, and logs a connection that fails.
//
// If a forwarded connection breaks before the remote side has closed it, or
// Forward returns, a plain TCP client gets a reset and loses the data that it
// has not yet received. That way it cannot mistake the break for the end of the
// stream.
//
// Forward returns when ctx ends, c or local is closed, or the server forbids
// forwarding. Its error is never nil, and says which. By then it has closed
// local and all connections.
func (c *Conn) Forward(ctx context.Context, local net.Listener, remote string) error {
	defer func() { _ = local.Close() }()
	return c.describe(fmt.Sprintf("forward %s to %s", local.Addr(), remote), c.machine.Forward(ctx, local, remote))
}

// Interact runs a login shell on the machine, or root's on [Conn.Sudo], on the
// local terminal in and out. It returns when the shell ends, with an
// [*ExitError] if that failed. The remote terminal has the type in $TERM and
// follows the size of the local one. The local one is in raw mode meanwhile,
// and is always restored. When ctx ends, the remote terminal is hung up.
func (c *Conn) Interact(ctx context.Context, in, out *os.File) error {
	return c.describe("interactive shell", c.machine.Interact(ctx, in, out))
}
