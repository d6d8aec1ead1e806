package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/flow"
)

// ErrClusterOwnsMachines says that no machine was deleted or replaced, because a
// cluster runs on them or that could not be ruled out. See [CheckNoCluster].
var ErrClusterOwnsMachines = guard.ErrRefused

// CheckNoCluster checks that no cluster runs on the Worker's machines. An update,
// [Worker.Destroy] and the handover's Destroy call it before they delete or replace
// machines. It returns nil if [Config.Force] is set, or if no handover has given the
// machines to an init.
//
// If init has succeeded, or a run is just starting it, the error is
// [ErrClusterOwnsMachines]. If it has failed or was last seen running,
// CheckNoCluster calls Prepare and logs in to init's machine as [AttachOne] does. It
// returns the same error if init still runs there, if it has left a cluster behind,
// or if the machine does not answer.
func CheckNoCluster(ctx context.Context, c Config) error {
	var v validator
	v.client(c, &extensionsv1alpha1.Worker{})
	v.workerName(c.Worker)
	if err := v.err(); err != nil || c.Force {
		return err
	}
	machine, err := guard.Judge(ctx, c.Client, c.Worker)
	if err != nil || machine == "" {
		return err
	}
	flow.Status(ctx, "asking "+machine+" whether it runs a cluster")
	c.Observer, c.Pools = nil, nil
	conn, err := AttachOne(ctx, c, func(_ context.Context, machines []Machine) (Machine, error) {
		if i := slices.IndexFunc(machines, func(m Machine) bool { return m.Name == machine }); i >= 0 {
			return machines[i], nil
		}
		return Machine{}, ErrMachineGone
	})
	if err != nil {
		return notAsked(machine, err)
	}
	if err := c.withDefaults().ask(ctx, conn, machine); err != nil {
		return errors.Join(err, conn.Close(ctx))
	}
	if err := conn.Close(ctx); err != nil {
		return fmt.Errorf("%w: %w", guard.ErrBastionLeft, err)
	}
	return nil
}

func (c Config) ask(ctx context.Context, conn *Connector, machine string) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeouts.Login)
	defer cancel()
	login, err := conn.Connect(ctx, machine)
	if err == nil {
		err = guard.Ask(ctx, login.Sudo())
	}
	if err == nil || errors.Is(err, ErrClusterOwnsMachines) {
		return err
	}
	return notAsked(machine, err)
}

func notAsked(machine string, cause error) error {
	return fmt.Errorf("%w: init may have left one on %s, which could not be asked:\n%w", ErrClusterOwnsMachines, machine, cause)
}
