package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// eachLoginTimeout is short, because the machines of Each should have booted long ago.
const eachLoginTimeout = 30 * time.Second

var errNoBastion = errors.New("it cannot be reached without the Bastion")

// Each logs in to the machines of c and calls fn for those that answer. Unlike
// [Attach], it does not wait for missing machines, and one that is down does not
// hold up the others. Each login has 30 s, unless c.Timeouts.Login is set. Up to
// limit machines are served at once, in the order of [ListMachines]; zero means 32.
//
// The error joins a [*MachineError] for each machine that did not answer, for
// which fn failed, or that is not [MachineState.Usable].
//
// The Bastion is shared or made, and then removed, as in Attach. Any error counts
// as a failure for KeepOnFailure. If the Bastion cannot be opened, only machines
// with a Via of their own are served.
func Each(ctx context.Context, c Config, limit int, fn func(context.Context, Machine, *sshtarget.Conn) error) error {
	c, err := c.preparedForEach(ctx)
	if err != nil {
		return err
	}
	var found poolState
	machines, err := gatherMachines(ctx, c, func(ctx context.Context, c Config) (_ []Machine, err error) {
		found, err = readWorkerAndPools(ctx, c, c.workerKey())
		return found.machines, err
	})
	if err != nil {
		return err
	}

	var (
		errs []error
		b    *bastion.Bastion
	)
	if len(machines) == 0 {
		errs = append(errs, errors.New("no machine has an address"))
	} else if c.needsBastion(machines...) {
		options := *c.Bastion
		options.Guest = true
		if b, err = bastion.Open(ctx, c.Client, options); err != nil {
			errs = append(errs, err)
		} else {
			c = c.through(b)
		}
	}
	for i, err := range inParallel(len(machines), cmp.Or(limit, eachLimit), func(i int) error {
		if b == nil && c.needsBastion(machines[i]) {
			return errNoBastion
		}
		return c.serve(ctx, machines[i], fn)
	}) {
		if err != nil {
			errs = append(errs, &MachineError{Machine: machines[i].Name, Err: err})
		}
	}
	for _, m := range found.unusable() {
		errs = append(errs, &MachineError{Machine: m.Name, Err: m.whyUnusable()})
	}

	if b != nil {
		leave := b.Close
		if len(errs) > 0 {
			leave = b.Abort
		}
		errs = append(errs, leave(context.WithoutCancel(ctx)))
	}
	return errors.Join(errs...)
}

// preparedForEach calls Prepare, fills in the defaults and makes the checks of [Attach].
func (c Config) preparedForEach(ctx context.Context) (Config, error) {
	phases := (&run{config: &c, attach: true}).ownPhases()
	phases.Check(phase.Prepare, func(context.Context) error {
		c.Timeouts.Login = cmp.Or(c.Timeouts.Login, eachLoginTimeout)
		return nil
	})
	err := phases.Preflight(ctx)
	return c, err
}

// serve logs in to m alone, calls fn and hangs up. The caller adds m's name to the error.
func (c Config) serve(ctx context.Context, m Machine, fn func(context.Context, Machine, *sshtarget.Conn) error) error {
	var login Connector
	err := login.logIn(ctx, c, []Machine{m}, false)
	if _, timedOut := errors.AsType[*WaitError](err); timedOut {
		return err // whole, for its hint
	} else if named, ok := errors.AsType[*MachineError](err); ok {
		return named.Err
	} else if err != nil {
		return err
	}
	defer func() { _ = login.Disconnect() }() // it has no Bastion, so it cannot fail
	if err := ctx.Err(); err != nil {
		return err
	}
	return fn(ctx, login.Machines()[0], login.logins.links[m.Name])
}
