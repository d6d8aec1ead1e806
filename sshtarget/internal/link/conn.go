package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/singleflight"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

// Config says how to reach one machine. The caller has checked it and filled in
// all defaults. See sshtarget.Target and sshtarget.Config.
type Config struct {
	Name, Label string
	Addrs       []string // each is host:port
	User        string
	// Signers returns the keys for one login. Those of an ssh-agent stop waiting
	// for a signature when the context ends.
	Signers                func(context.Context) []ssh.Signer
	HostKeys               hostkey.Checker
	Dial                   func(ctx context.Context, network, addr string) (net.Conn, error)
	DialTimeout, KeepAlive time.Duration
	NoExtraLogins          bool
	// Jumps are the hosts that Dial passes through. They are closed with the Conn.
	Jumps []*Conn
}

// Conn is a handle on a machine. It is safe for concurrent use.
type Conn struct {
	*machine
	life context.Context // ends with net.ErrClosed
	end  context.CancelCauseFunc
}

// machine is what a Conn shares with the handles that were borrowed from it.
type machine struct {
	config     Config
	owner      *Conn
	goroutines goroutines
	redials    singleflight.Group
	penalties  penalties

	// An extra login that is under way is not cancelled with the operation that
	// asked for it, since sshd penalises unfinished logins. Close gives it time
	// to finish.
	extraLogins goroutines
	extraLife   context.Context
	endExtra    context.CancelFunc

	current atomic.Pointer[Link] // dead or alive; nil before the first login
}

// New returns a Conn that has not logged in yet. Its first operation does so.
func New(config Config) *Conn {
	c := &Conn{machine: &machine{config: config}}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.extraLife, c.endExtra = context.WithCancel(context.Background())
	c.owner = c
	return c
}

// Name returns what people call the machine.
func (c *Conn) Name() string { return c.config.Label }

// Latest returns the link of the last login, which may have dropped since.
func (c *Conn) Latest() *Link { return c.current.Load() }

// Borrow returns a handle whose Close ends only its own operations.
func (c *Conn) Borrow() *Conn {
	life, end := context.WithCancelCause(c.life)
	return &Conn{machine: c.machine, life: life, end: end}
}

// Close ends the handle's operations. Unless the handle is borrowed, it also
// closes the SSH connection and those to the jump hosts.
func (c *Conn) Close() {
	c.end(net.ErrClosed)
	if c != c.owner {
		return
	}
	if l := c.Latest(); l != nil {
		l.Close()
	}
	c.extraLogins.waitUpTo(finishLoginsWithin)
	c.endExtra()
	c.extraLogins.wait()
	c.goroutines.wait()
	for _, jump := range slices.Backward(c.config.Jumps) {
		jump.Close()
	}
}

// Begin returns the context for one operation. It also ends, with the cause
// net.ErrClosed, when the handle is closed.
func (c *Conn) Begin(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.life.Err() != nil {
		cancel(net.ErrClosed) // AfterFunc would do so only a moment later
	}
	stop := context.AfterFunc(c.life, func() { cancel(net.ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }
}

// Connect logs in. With retry it goes on trying as sshtarget.Wait does.
func (c *Conn) Connect(ctx context.Context, retry bool) error {
	addrs := c.config.Addrs
	if last := c.Latest(); last != nil { // what worked before comes first
		others := slices.DeleteFunc(slices.Clone(addrs), func(addr string) bool { return addr == last.Addr })
		addrs = append([]string{last.Addr}, others...)
	}
	d := dial{config: c.config, goroutines: &c.goroutines, penalties: &c.penalties, retry: retry}
	l, err := d.run(ctx, addrs)
	if err == nil {
		err = c.rememberHostKey(ctx, l, retry)
	}
	if err != nil {
		return fmt.Errorf("connect to %s: %w", c.Name(), err)
	}
	c.penalties.loggedIn()
	logr.FromContextOrDiscard(ctx).V(1).Info("Logged in over SSH", "target", c.Name(), "address", l.Addr, "hostKey", hostkey.Fingerprints(l.HostKey))
	c.current.Store(l)
	if c.owner.life.Err() != nil { // Close may have missed this link
		l.Close()
	}
	return nil
}

// rememberHostKey stores the link's host key, and closes the link if it cannot.
// With retry it keeps trying, since the store may be a remote service with a
// short outage.
func (c *Conn) rememberHostKey(ctx context.Context, l *Link, retry bool) error {
	stored := false
	defer func() {
		if !stored { // also if the caller's store panics
			l.Close()
		}
	}()
	for {
		attempt, cancel := context.WithTimeout(ctx, c.config.DialTimeout)
		err := c.config.HostKeys.Remember(attempt, c.config.Name, l.HostKey)
		cancel()
		if err == nil {
			stored = true
			return nil
		}
		if retry && !isHopeless(err) {
			flow.Status(ctx, fmt.Sprintf("waiting to store the host key of %s: %v", c.Name(), err))
			select {
			case <-time.After(maxRetry):
				continue
			case <-ctx.Done():
				err = causeErrors{context.Cause(ctx), err}
			}
		}
		return err
	}
}

func isHopeless(err error) bool { return flow.IsPermanent(err) || errors.Is(err, hostkey.ErrMismatch) }

// Link returns a live link, and logs in again if the last one has dropped.
// Callers that ask at the same time share that login, and it goes on if one of
// them gives up. ctx must come from [Conn.Begin].
func (c *Conn) Link(ctx context.Context) (*Link, error) {
	if ctx.Err() != nil {
		return nil, ContextError(ctx)
	}
	if l := c.Latest(); l != nil && l.Err() == nil {
		return l, nil
	}
	select {
	case result := <-c.redials.DoChan("", func() (any, error) { return nil, c.owner.redial(context.WithoutCancel(ctx)) }):
		return c.Latest(), result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("connect to %s: %w", c.Name(), ContextError(ctx))
	}
}

func (c *Conn) redial(ctx context.Context) error {
	defer c.goroutines.add()()
	ctx, end := c.Begin(ctx)
	defer end()
	if l := c.Latest(); l != nil && l.Err() == nil { // another redial has just finished
		return nil
	}
	if refusal := c.penalties.recentRefusal(); refusal != nil {
		return refusal
	}
	err := c.Connect(ctx, false)
	c.penalties.noteRefusal(err)
	return err
}

// Reconnect tries to log in until it succeeds, ctx ends, or an error shows that
// waiting will not help.
func (c *Conn) Reconnect(ctx context.Context) error {
	const firstPause, maxPause = 50 * time.Millisecond, 5 * time.Second
	ctx, end := c.Begin(ctx)
	defer end()
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		_, err := c.Link(ctx)
		if err == nil || ctx.Err() != nil || isHopeless(err) {
			return err
		}
		flow.Status(ctx, err.Error())
	}
}

// openChannel calls open with the current link. That link may have dropped
// without our noticing. So if open loses the connection within retryWithin, it
// is called once more with a new link. This is safe, since nothing has been
// sent on a channel that did not open.
func (c *Conn) openChannel(ctx context.Context, retryWithin time.Duration, open func(*Link) (*Session, error)) (*Session, error) {
	for first := true; ; first = false {
		l, err := c.Link(ctx)
		if err != nil {
			return nil, err
		}
		began := time.Now()
		s, err := open(l)
		if !first || !errors.Is(err, ErrConnectionLost) || time.Since(began) > retryWithin {
			return s, err
		}
	}
}
