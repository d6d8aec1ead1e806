package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/sshtarget"
)

var errNoBastion = errors.New("it cannot be reached without the Bastion")

// Each logs in to the machines of c and calls fn for those that answer, in the order of
// [ListMachines]. Unlike [Attach], it does not wait for missing machines. Each login
// has 30 s, unless c.Timeouts.Login is set.
//
// Without options it serves 32 machines at once, and one that is down or fails does
// not hold up the others. With [AtOnce] it stops at the first such machine, and also
// if a pool has fewer Machines than its minimum.
//
// The error joins a [*MachineError] for each machine that did not answer, for
// which fn failed, that was skipped, or that is not [MachineState.Usable].
//
// The Bastion is shared or made, and then removed, as in Attach. Any error counts
// as a failure for KeepOnFailure. If the Bastion cannot be opened, only machines
// with a Via of their own can be reached.
func Each(ctx context.Context, c Config, fn func(context.Context, Machine, *sshtarget.Conn) error, options ...EachOption) error {
	return newRoll(fn, options...).logInAndRun(ctx, c)
}

// logInAndRun runs the roll on the machines of c, with a new login for each visit.
func (r *roll) logInAndRun(ctx context.Context, c Config) error {
	c, err := c.preparedForEach(ctx)
	if err != nil {
		return err
	}
	var found poolState
	usable, err := gatherMachines(ctx, c, func(ctx context.Context, c Config) (_ []Machine, err error) {
		worker := c.workerKey()
		found, err = readWorkerAndPools(ctx, c, worker)
		// A Machine that was deleted and not yet replaced is in no list, and is down all the same.
		if r.protectsQuorum() && found.missing > len(found.unusable()) && !extension.Migrating(worker) {
			r.stop = fmt.Errorf("%w, since a quorum may be lost: only %s", ErrSkipped, found.progress())
		}
		return found.machines, err
	})
	if err != nil {
		return err
	}
	all, unusable := slices.Clone(usable), map[string]error{}
	for _, m := range found.unusable() {
		all, unusable[m.Name] = append(all, m.Machine), m.whyUnusable()
	}
	if err := r.choose(all); err != nil {
		return err
	}

	var (
		errs []error
		b    *bastion.Bastion
	)
	visited := usable
	if !r.protectsQuorum() {
		visited = slices.DeleteFunc(slices.Clone(r.chosen), func(m Machine) bool { return unusable[m.Name] != nil })
	}
	if len(usable) == 0 {
		errs = append(errs, errors.New("no machine has an address"))
	} else if r.stop == nil && c.needsBastion(visited...) {
		options := *c.Bastion
		options.Guest = true
		if b, err = bastion.Open(ctx, c.Client, options); err != nil {
			errs = append(errs, err)
		} else {
			c = c.through(b)
		}
	}
	r.reach = func(ctx context.Context, m Machine, fn visitFunc) error {
		switch {
		case unusable[m.Name] != nil:
			return unusable[m.Name]
		case b == nil && c.needsBastion(m):
			return errNoBastion
		}
		return c.serve(ctx, m, fn)
	}
	errs = append(errs, r.run(ctx)...)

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
		c.Timeouts.Login = cmp.Or(c.Timeouts.Login, answerTimeout)
		return nil
	})
	err := phases.Preflight(ctx)
	return c, err
}

// serve logs in to m alone, calls fn and hangs up. The caller adds m's name to the error.
func (c Config) serve(ctx context.Context, m Machine, fn visitFunc) error {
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
	return fn(ctx, visit{machine: login.Machines()[0], conn: login.logins.links[m.Name], connector: &login})
}
