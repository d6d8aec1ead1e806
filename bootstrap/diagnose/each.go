package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/printable"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// Each logs in to the machines of c and calls fn for those that answer. Unlike
// [bootstrap.Attach], it lets no machine hold up another, waits for none that is
// missing, and gives each login 30 s unless c.Timeouts.Login is set. Up to limit
// machines are served at once, in the order of [bootstrap.ListMachines]; zero means 32.
//
// The error joins a [*bootstrap.MachineError] for each machine that did not
// answer, for which fn failed, or that is among [Status.UnusableMachines]. The
// Bastion is shared or made, and then removed, as in Attach; any error counts as
// a failure for KeepOnFailure. If the Bastion cannot be opened, only machines
// with a Via of their own are served.
func Each(ctx context.Context, c bootstrap.Config, limit int, fn func(context.Context, bootstrap.Machine, *sshtarget.Conn) error) (err error) {
	c, machines, err := survey(ctx, c)
	if err != nil {
		return err
	}
	unusable, err := unusableErrors(ctx, c, machines)
	if err != nil {
		return err
	} else if len(machines) == 0 {
		return errors.Join(errors.New("no machine has an address"), unusable)
	}

	var bastionErr error
	if c.Bastion != nil && slices.ContainsFunc(machines, func(m bootstrap.Machine) bool { return m.Via == nil }) {
		var b *bastion.Bastion
		b, bastionErr = bastion.Open(ctx, c.Client, guestOptions(c))
		if bastionErr == nil {
			c.SSH.Via, c.ViaOutside = b, false
			defer func() {
				leave := b.Close
				if err != nil {
					leave = b.Abort
				}
				err = errors.Join(err, leave(context.WithoutCancel(ctx)))
			}()
		}
	}
	c.Bastion, c.Timeouts.Login = nil, cmp.Or(c.Timeouts.Login, 30*time.Second)

	errs := make([]error, len(machines))
	var group errgroup.Group
	group.SetLimit(cmp.Or(limit, 32))
	for i, m := range machines {
		group.Go(func() error {
			err := errNoBastion
			if bastionErr == nil || m.Via != nil {
				err = serve(ctx, c, m, fn)
			}
			if err != nil {
				errs[i] = &bootstrap.MachineError{Machine: m.Name, Err: err}
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return errors.Join(bastionErr, errors.Join(errs...), unusable)
}

var errNoBastion = errors.New("it cannot be reached without the Bastion")

// survey makes the checks of Attach, and returns the prepared Config and the machines.
func survey(ctx context.Context, c bootstrap.Config) (prepared bootstrap.Config, machines []bootstrap.Machine, err error) {
	prepare := c.Prepare
	c.Observer = nil
	c.Prepare = func(ctx context.Context, c *bootstrap.Config) (err error) {
		if prepare != nil {
			err = prepare(ctx, c)
		}
		prepared = *c
		return err
	}
	// AttachOne opens nothing if no machine is chosen.
	errSeen := errors.New("seen")
	_, err = bootstrap.AttachOne(ctx, c, func(_ context.Context, found []bootstrap.Machine) (bootstrap.Machine, error) {
		machines = found
		return bootstrap.Machine{}, errSeen
	})
	if !errors.Is(err, errSeen) {
		if task, ok := errors.AsType[*flow.TaskError](err); ok {
			err = task.Err // the caller has seen no task
		}
		return c, nil, err
	}
	if prepared.Worker != nil { // the caller need not know its type, which the Bastion takes
		return prepared, machines, await.Get(ctx, prepared.Client, prepared.Worker)
	}
	return prepared, machines, nil
}

func unusableErrors(ctx context.Context, c bootstrap.Config, usable []bootstrap.Machine) (unusable, err error) {
	if c.Worker == nil {
		return nil, nil
	}
	all, err := listMachines(ctx, c.Client, c.Worker.Namespace, c.Pools)
	for _, m := range without(all, usable) {
		state := strings.TrimSuffix(m.Phase+": "+m.LastError, ": ")
		unusable = errors.Join(unusable, &bootstrap.MachineError{Machine: m.Name, Err: fmt.Errorf("it has no usable address (%s)", printable.Line(state))})
	}
	return unusable, err
}

// guestOptions fills in what Attach would.
func guestOptions(c bootstrap.Config) bastion.Options {
	o := *c.Bastion
	o.Guest = true
	o.Timeout, o.CleanupTimeout = cmp.Or(o.Timeout, c.Timeouts.Bastion), cmp.Or(o.CleanupTimeout, c.Timeouts.Cleanup)
	if o.Via == nil {
		o.Via = c.SSH.Via
	}
	if c.Worker != nil {
		o.Name, o.Namespace, o.Type = cmp.Or(o.Name, c.Worker.Name), cmp.Or(o.Namespace, c.Worker.Namespace), cmp.Or(o.Type, c.Worker.Spec.Type)
	}
	return o
}

func serve(ctx context.Context, c bootstrap.Config, m bootstrap.Machine, fn func(context.Context, bootstrap.Machine, *sshtarget.Conn) error) error {
	login, err := bootstrap.Connect(ctx, c, []bootstrap.Machine{m})
	if err == nil {
		defer func() { _ = login.Disconnect() }() // it has no Bastion, so it cannot fail
		err = login.Each(ctx, fn)
	}
	// Each names the machine itself, but a wait that ran out also has its hint to give.
	if named, ok := errors.AsType[*bootstrap.MachineError](err); ok && named.Error() == err.Error() {
		return named.Err
	}
	return err
}
