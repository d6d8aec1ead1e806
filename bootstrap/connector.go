package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// Connector holds one login to each machine, and the Bastion that they go through.
// It is safe for concurrent use. If an SSH connection drops, the next operation
// reconnects. Until the task from [AddTo] has succeeded, a Connector has no machines
// and gives [ErrNotReady], as the zero value does.
type Connector struct {
	mu       sync.Mutex
	logins   logins
	bastions []*bastion.Bastion // one for each run of the graph, latest first
	hungUp   bool
	failed   bool // Abort was called, which may keep the Bastion
}

// logins are the result of one run. They are replaced, never changed.
type logins struct {
	config   Config
	machines []Machine
	links    map[string]*sshtarget.Conn // by machine name
}

// Machines returns a copy of the machines: the Worker's, oldest first and then
// by name, followed by the self-managed ones by name. A rerun gives the same
// order. It is never empty once the Connector is ready.
func (c *Connector) Machines() []Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cloneMachines(c.logins.machines)
}

// Connect returns a Conn that shares the SSH connection to the named machine.
// Closing the Conn ends only the operations that were started on it; it need not be
// closed.
//
// A Machine that is gone, has failed or was replaced gives [ErrMachineGone].
// Connect asks the bootstrap cluster for that one Machine, and takes it to be
// there if no answer comes within 2 s.
func (c *Connector) Connect(ctx context.Context, machine string) (*sshtarget.Conn, error) {
	s, err := c.ready(ctx)
	if err != nil {
		return nil, err
	}
	names := machineNames(s.machines)
	i := slices.Index(names, machine)
	if i < 0 {
		return nil, fmt.Errorf("%w: %q is not among %q", ErrUnknownMachine, machine, names)
	}
	if err := s.config.readMachines(ctx, s.machines[i:i+1]).gone(s.machines)[i]; err != nil {
		return nil, &MachineError{Machine: machine, Err: err}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.links[machine].Borrow(), nil
}

// Each calls fn for every machine, and returns when all calls have. The handle that
// fn gets is closed when it returns. A machine's failure or panic is a [*MachineError],
// and they are joined in the order of [Connector.Machines].
//
// Without options it serves 32 machines at once, and one failure does not stop the
// others. To restart something on a control plane, pass [AtOnce] and [WaitFor].
func (c *Connector) Each(ctx context.Context, fn func(context.Context, Machine, *sshtarget.Conn) error, options ...EachOption) error {
	s, err := c.ready(ctx)
	if err != nil {
		return err
	}
	r := newRoll(fn, options...)
	if err := r.choose(s.machines); err != nil {
		return err
	}
	names := machineNames(s.machines)
	gone := sync.OnceValue(func() []error { return s.config.readMachines(ctx, s.machines).gone(s.machines) })
	r.reach = func(ctx context.Context, m Machine, fn visitFunc) error {
		var err error
		if one := []Machine{m}; r.limit > 0 { // with a limit, minutes may pass between two machines
			err = s.config.readMachines(ctx, one).gone(one)[0]
		} else {
			err = gone()[slices.Index(names, m.Name)]
		}
		if err := errors.Join(ctx.Err(), err); err != nil {
			return err
		}
		m.Addresses = slices.Clone(m.Addresses)
		return fn(ctx, visit{machine: m, conn: s.links[m.Name], connector: c})
	}
	return errors.Join(r.run(ctx)...)
}

// Disconnect hangs up on the machines and the bastion, and deletes nothing.
// Later calls give net.ErrClosed, except that Close still removes the Bastion.
func (c *Connector) Disconnect() error {
	return c.hangUp(func(b *bastion.Bastion, _ bool) error { return b.Disconnect() })
}

// Close hangs up and, unless the Bastion is to be kept or another run uses it,
// deletes it and waits until it is gone. The deletion is requested even if ctx
// has ended. The Worker and its machines stay. Close may be called twice, but
// not while the tasks from [AddTo] run.
func (c *Connector) Close(ctx context.Context) error {
	return c.hangUp(func(b *bastion.Bastion, failed bool) error {
		if failed {
			return b.Abort(ctx)
		}
		return b.Close(ctx)
	})
}

// Abort is [Connector.Close] for a caller whose own work has failed. It leaves
// the Bastion in place if [bastion.Options.KeepOnFailure] is set, and a later
// Close then does so too.
func (c *Connector) Abort(ctx context.Context) error {
	c.mu.Lock()
	c.failed = true
	c.mu.Unlock()
	return c.Close(ctx)
}

// KeepBastionOnFailure turns [bastion.Options.KeepOnFailure] on for the rest of
// this run. Call it before a step after which a new Bastion may not work.
func (c *Connector) KeepBastionOnFailure() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.bastions {
		b.KeepOnFailure()
	}
}

// hangUp closes the SSH connections to the machines, and calls leave for each
// Bastion.
func (c *Connector) hangUp(leave func(b *bastion.Bastion, failed bool) error) (err error) {
	c.mu.Lock()
	c.hungUp = true
	links, bastions, failed := c.logins.links, c.bastions, c.failed
	c.mu.Unlock()
	for _, link := range links {
		_ = link.Close() // never fails
	}
	for _, b := range bastions {
		err = errors.Join(err, leave(b, failed))
	}
	return err
}

// reset prepares for a run of the graph, which may not be the first.
func (c *Connector) reset() {
	_ = c.Disconnect()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.logins, c.hungUp, c.failed = logins{}, false, false
}

// addBastion adds b, and keeps the Bastions of earlier runs of the graph. If b fails
// before it has taken the Bastion object over, an earlier one still has to delete
// it.
func (c *Connector) addBastion(b *bastion.Bastion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bastions = append([]*bastion.Bastion{b}, c.bastions...)
}

// adopt makes the Connector ready.
func (c *Connector) adopt(l logins) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hungUp {
		return errHungUp
	}
	c.logins = l
	return nil
}

var errHungUp = fmt.Errorf("the Connector has hung up: %w", net.ErrClosed)

func (c *Connector) ready(ctx context.Context) (logins, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.logins.links == nil:
		return logins{}, ErrNotReady
	case c.hungUp:
		return logins{}, errHungUp
	}
	return c.logins, ctx.Err()
}
