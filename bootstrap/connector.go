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

// eachLimit is how many calls of Each's function run at once.
const eachLimit = 32

// Connector holds one login to each machine, and the Bastion that they go
// through. It is safe for concurrent use. A link that drops is redialled by the
// next operation. Until the task from [AddTo] has succeeded it has no machines
// and gives [ErrNotReady], as the zero value does.
type Connector struct {
	mu       sync.Mutex
	config   Config
	machines []Machine
	links    map[string]*sshtarget.Conn // by machine name
	bastions []*bastion.Bastion         // one for each run of the graph, latest first
	hungUp   bool
	failed   bool // the flow did, which decides whether the Bastion is kept
}

// Machines returns a copy of the machines: the Worker's, oldest first and then
// by name, followed by the self-managed ones by name. A rerun gives the same
// order. It is never empty once the Connector is ready.
func (c *Connector) Machines() []Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cloneMachines(c.machines)
}

// Connect returns a handle on the login to the named machine. Closing it ends
// its own operations and leaves the shared link up; it need not be closed.
//
// A Machine that is gone, has failed or was replaced gives [ErrMachineGone].
// If the bootstrap cluster cannot tell within 2 s, it is taken to be there.
func (c *Connector) Connect(ctx context.Context, machine string) (*sshtarget.Conn, error) {
	config, machines, links, err := c.ready(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(machines, func(m Machine) bool { return m.Name == machine })
	if i < 0 {
		var names []string
		for _, m := range machines {
			names = append(names, m.Name)
		}
		return nil, fmt.Errorf("%w: %q is not among %q", ErrUnknownMachine, machine, names)
	}
	if err := knownGone(ctx, config, machines[i:i+1])[machine]; err != nil {
		return nil, &MachineError{Machine: machine, Err: err}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return links[machine].Borrow(), nil
}

// Each calls fn for every machine, up to 32 at once, and returns when all calls
// have. The handle that fn gets is closed when it returns. One machine's failure
// or panic does not stop the others: each is a [*MachineError], and they are
// joined in the order of [Connector.Machines].
func (c *Connector) Each(ctx context.Context, fn func(context.Context, Machine, *sshtarget.Conn) error) error {
	config, machines, links, err := c.ready(ctx)
	if err != nil {
		return err
	}
	gone, copies := knownGone(ctx, config, machines), cloneMachines(machines)
	errs := inParallel(len(machines), eachLimit, func(i int) error {
		if err := errors.Join(ctx.Err(), gone[machines[i].Name]); err != nil {
			return err
		}
		conn := links[machines[i].Name].Borrow()
		defer conn.Close()
		return fn(ctx, copies[i], conn)
	})
	for i, err := range errs {
		if err != nil {
			errs[i] = &MachineError{Machine: machines[i].Name, Err: err}
		}
	}
	return errors.Join(errs...)
}

// Disconnect hangs up on the machines and the bastion, and deletes nothing.
// Later calls give net.ErrClosed, except that Close still removes the Bastion.
func (c *Connector) Disconnect() error {
	bastions, _ := c.hangUp()
	var errs []error
	for _, b := range bastions {
		errs = append(errs, b.Disconnect())
	}
	return errors.Join(errs...)
}

// Close hangs up and, if this run holds the Bastion and was not told to keep it,
// deletes it and waits until it is gone. The deletion is requested even if ctx
// has ended. The Worker and its machines stay. Close may be called twice, but
// not while the tasks from [AddTo] run.
func (c *Connector) Close(ctx context.Context) error {
	bastions, failed := c.hangUp()
	leave := (*bastion.Bastion).Close
	if failed {
		leave = (*bastion.Bastion).Abort
	}
	var errs []error
	for _, b := range bastions {
		errs = append(errs, leave(b, ctx))
	}
	return errors.Join(errs...)
}

// abort is Close for a flow that has failed.
func (c *Connector) abort(ctx context.Context) error {
	c.mu.Lock()
	c.failed = true
	c.mu.Unlock()
	return c.Close(ctx)
}

func (c *Connector) hangUp() (bastions []*bastion.Bastion, failed bool) {
	c.mu.Lock()
	c.hungUp = true
	links, bastions, failed := c.links, c.bastions, c.failed
	c.mu.Unlock()
	for _, link := range links {
		_ = link.Close() // never fails
	}
	return bastions, failed
}

// reset prepares for a run of the graph, which may not be the first.
func (c *Connector) reset() {
	_ = c.Disconnect()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.machines, c.links, c.hungUp, c.failed = nil, nil, false, false
}

// hold keeps the earlier handles too: one of them is the holder until b takes over.
func (c *Connector) hold(b *bastion.Bastion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bastions = append([]*bastion.Bastion{b}, c.bastions...)
}

// adopt takes the links of machines out of byIdentity.
func (c *Connector) adopt(config Config, machines []Machine, byIdentity map[string]*sshtarget.Conn) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hungUp {
		return errHungUp
	}
	c.config, c.machines, c.links = config, machines, map[string]*sshtarget.Conn{}
	for _, m := range machines {
		c.links[m.Name] = byIdentity[config.identity(m)]
		delete(byIdentity, config.identity(m))
	}
	return nil
}

var errHungUp = fmt.Errorf("the Connector has hung up: %w", net.ErrClosed)

// ready returns what adopt set, which is never changed in place.
func (c *Connector) ready(ctx context.Context) (Config, []Machine, map[string]*sshtarget.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.links == nil:
		return Config{}, nil, nil, ErrNotReady
	case c.hungUp:
		return Config{}, nil, nil, errHungUp
	}
	return c.config, c.machines, c.links, ctx.Err()
}
