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

// Conn is a login to one machine, made by [Dial] or [Wait]; the zero value is of
// no use. It is safe for concurrent use.
//
// When the link drops, the operations in flight return [ErrConnectionLost] and
// are never repeated; the next one logs in again.
type Conn struct {
	machine   shell.Machine
	abandoned *transfer.AbandonedStages
}

// Dial logs in to t. It tries each address once, in order, and starts the next
// when one fails or is slow to answer. The first to log in wins; if none does,
// the error lists each address with its cause, and is marked with
// [flow.Permanent] only if all of these are. The context bounds only the dial:
// the caller closes the Conn.
func Dial(ctx context.Context, t Target, c Config) (*Conn, error) {
	return openConn(ctx, t, c, false)
}

// Wait is [Dial] for a machine that may still be booting. It retries each
// address until one logs in or ctx ends, and then gives each one's last cause.
// Meanwhile it reports the causes through [flow.Status]. Refused logins are
// retried slowly enough not to set off sshd's PerSourcePenalties.
//
// It gives up early on what waiting cannot cure: a wrong Config, a host key
// that differs from a remembered one (but not from a [Pinned] one), and
// addresses whose errors are all marked with [flow.Permanent], as that of a
// bastion that forbids forwarding is.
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

// Connected reports whether the latest login is still up, as far as is known. It
// sends nothing. If not, the next operation logs in again.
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

// Borrow returns a new handle on the same link, to give to code that will
// close it. Its Close ends only its own operations and tunnels. Closing c
// closes it too.
func (c *Conn) Borrow() *Conn {
	borrowed := *c
	borrowed.machine.Conn = c.machine.Borrow()
	return &borrowed
}

// Close ends all operations and tunnels, and hangs up unless c is borrowed. It
// does not wait for the server, except up to 2 s for extra logins that are under way,
// since sshd penalises unfinished ones. It is final: later operations give
// [net.ErrClosed]. Closing again does nothing, and the error is always nil.
//
// A command may go on running on the machine: to end it, cancel it first.
func (c *Conn) Close() error {
	c.machine.Close()
	return nil
}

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
	return c.machine.DialContext(ctx, network, addr)
}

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
	return c.describe(fmt.Sprintf("forward %s to %s", local.Addr(), remote), c.machine.Forward(ctx, local, remote))
}

// Interact gives the user at the terminal in and out a login shell on the
// machine, or root's on [Conn.Sudo], and returns when it ends. The remote
// terminal has the type in $TERM and follows the size of the local one, which is
// raw meanwhile and restored however Interact ends. The shell's failure is an
// [*ExitError]. The end of ctx hangs up the remote terminal.
func (c *Conn) Interact(ctx context.Context, in, out *os.File) error {
	return c.describe("interactive shell", c.machine.Interact(ctx, in, out))
}
