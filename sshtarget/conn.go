package sshtarget

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// Conn is a login to one machine, made by [Dial] or [Wait]; the zero value is of
// no use. It is safe for concurrent use.
//
// When the link drops, the operations in flight return [ErrConnectionLost] and
// are never repeated; the next one logs in again.
type Conn struct {
	*machine
	handle *handle
	sudo   bool
}

// handle is the life of one Conn and its Sudo views.
type handle struct {
	life  context.Context // ends with net.ErrClosed
	end   context.CancelCauseFunc
	owner bool
}

func newHandle(parent context.Context, owner bool) *handle {
	life, end := context.WithCancelCause(parent)
	return &handle{life: life, end: end, owner: owner}
}

// machine is the state that all handles share.
type machine struct {
	target    Target
	config    Config
	root      *handle
	jumps     []*Conn
	routines  routines
	pacer     pacer
	abandoned abandonedStages

	mu      sync.Mutex
	current *link   // the latest, dead or alive; nil before a jump host's first use
	redial  *redial // the latest
}

// redial is one login that all waiting operations share.
type redial struct {
	done    chan struct{}
	link    *link
	err     error
	expires time.Time // until then, err stands in for another try
}

// newConn returns a Conn that has not logged in yet.
func newConn(t Target, c Config) (*Conn, error) {
	c, configErr := c.withDefaults()
	resolved, targetErr := t.resolve(c.Port)
	if err := errors.Join(targetErr, configErr); err != nil {
		return nil, fmt.Errorf("connect to %q: %w", resolved.Label, err)
	}
	m := &machine{target: resolved, config: c, root: newHandle(context.Background(), true)}
	for _, jump := range c.Jumps {
		jump.Config.Via = m.config.Via
		hop, err := newConn(jump.Target, jump.Config)
		if err != nil {
			return nil, fmt.Errorf("jump host of %s: %w", resolved.Label, err)
		}
		m.jumps, m.config.Via = append(m.jumps, hop), hop
	}
	return &Conn{machine: m, handle: m.root}, nil
}

// Name returns the target's Label, or else its Name.
func (c *Conn) Name() string { return c.target.Label }

// Addr returns the address of the latest login, as host:port.
func (c *Conn) Addr() string { return c.latest().addr }

// HostKey returns the key or certificate that the server showed at the latest
// login.
func (c *Conn) HostKey() ssh.PublicKey { return c.latest().hostKey }

func (m *machine) latest() *link {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current
}

// Sudo returns a view of c whose commands and file operations run as root,
// through sudo unless the login is root. Closing either closes both.
func (c *Conn) Sudo() *Conn { return &Conn{machine: c.machine, handle: c.handle, sudo: true} }

// Borrow returns a new handle on the same link, to give to code that will
// close it. Its Close ends only its own operations and tunnels. Closing c
// closes it too.
func (c *Conn) Borrow() *Conn {
	return &Conn{machine: c.machine, handle: newHandle(c.handle.life, false), sudo: c.sudo}
}

// Close ends all operations and tunnels, and hangs up unless c is borrowed. It
// never waits for the server. It is final: later operations give
// [net.ErrClosed]. Closing again does nothing, and the error is always nil.
//
// A command may go on running on the machine: to end it, cancel it first.
func (c *Conn) Close() error {
	c.handle.end(net.ErrClosed)
	if !c.handle.owner {
		return nil
	}
	if l := c.latest(); l != nil {
		l.close()
	}
	c.routines.wait()
	for _, hop := range slices.Backward(c.jumps) {
		_ = hop.Close()
	}
	return nil
}

// begin starts an operation. Its context also ends, with the cause
// net.ErrClosed, when the handle is closed.
func (c *Conn) begin(ctx context.Context) (context.Context, context.CancelFunc, error) {
	if c.handle.life.Err() != nil {
		return nil, nil, net.ErrClosed
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.handle.life, func() { cancel(net.ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }, nil
}

// link returns the live link. After a drop, one login serves all who wait, and
// goes on when one of them gives up.
func (c *Conn) link(ctx context.Context) (*link, error) {
	if c.handle.life.Err() != nil {
		return nil, net.ErrClosed
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	l, pending := c.liveOrRedial(ctx)
	if l != nil {
		return l, nil
	}
	select {
	case <-pending.done:
		return pending.link, pending.err
	case <-c.handle.life.Done():
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, fmt.Errorf("connect to %s: %w", c.Name(), context.Cause(ctx))
	}
}

func (m *machine) liveOrRedial(ctx context.Context) (*link, *redial) {
	m.mu.Lock()
	defer m.mu.Unlock()
	addrs := m.target.Addrs
	if m.current != nil {
		if m.current.err() == nil {
			return m.current, nil
		}
		addrs = winnerFirst(addrs, m.current.addr)
	}
	if last := m.redial; last != nil {
		select {
		case <-last.done:
			if last.err != nil && time.Now().Before(last.expires) {
				return nil, last
			}
		default:
			return nil, last
		}
	}
	pending := &redial{done: make(chan struct{})}
	m.redial = pending
	m.routines.spawn(func() { m.runRedial(context.WithoutCancel(ctx), addrs, pending) })
	return nil, pending
}

func (m *machine) runRedial(ctx context.Context, addrs []string, pending *redial) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.root.life, cancel)()
	l, err := m.logIn(ctx, addrs, false)

	m.mu.Lock()
	defer m.mu.Unlock()
	defer close(pending.done)
	switch {
	case m.root.life.Err() != nil:
		if l != nil {
			l.close()
		}
		pending.err = net.ErrClosed
	case err != nil:
		pending.err = fmt.Errorf("connect to %s: %w", m.target.Label, err)
		// A caller that retries in a loop must not get us locked out. A link that
		// merely broke again is redialled at once.
		if errors.Is(err, ErrAuth) || errors.Is(err, ErrHostKeyMismatch) {
			pending.expires = m.pacer.notBefore(0)
		}
	default:
		m.current, pending.link = l, l
	}
}

// extraLink logs in once more, to the same address and host key. The caller
// closes the link; it ends with the handle at the latest.
func (c *Conn) extraLink(ctx context.Context) (*link, error) {
	ctx, cancel, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	defer cancel()
	main, err := c.link(ctx)
	if err != nil {
		return nil, err
	}
	r := race{target: c.target, config: c.config, routines: &c.routines, pacer: &pacer{}}
	r.config.HostKeys = Pinned(main.hostKey)
	l, err := r.run(ctx, []string{main.addr})
	if err != nil {
		return nil, fmt.Errorf("connect to %s once more: %w", c.Name(), err)
	}
	l.spawn(func() {
		select {
		case <-c.handle.life.Done():
			l.close()
		case <-l.done:
		}
	})
	return l, nil
}
