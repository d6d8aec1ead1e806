package bootstrap

import (
	"context"
	"fmt"
	"slices"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

// goneCheckTimeout keeps a slow bootstrap cluster from holding up SSH.
const goneCheckTimeout = 2 * time.Second

// tracks reports whether the cluster has a Machine object for one of machines.
func (c Config) tracks(machines []Machine) bool {
	return c.Client != nil && c.Worker != nil && slices.ContainsFunc(machines, func(m Machine) bool { return !m.SelfManaged })
}

// goneMachines returns, by name, an ErrMachineGone for each of the Worker's
// machines that was deleted, replaced or has failed.
func goneMachines(ctx context.Context, c Config, machines []Machine) (map[string]error, error) {
	var list machinev1alpha1.MachineList
	if err := await.List(ctx, c.Client, &list, client.InNamespace(c.Worker.Namespace)); err != nil {
		return nil, err
	}
	objects := map[string]*machinev1alpha1.Machine{}
	for i := range list.Items {
		objects[list.Items[i].Name] = &list.Items[i]
	}
	gone := map[string]error{}
	for _, m := range machines {
		switch object := objects[m.Name]; {
		case m.SelfManaged:
		case object == nil:
			gone[m.Name] = fmt.Errorf("%w: it was deleted", ErrMachineGone)
		case m.UID != "" && object.UID != m.UID:
			gone[m.Name] = fmt.Errorf("%w: another took its name", ErrMachineGone)
		case retired(object):
			gone[m.Name] = fmt.Errorf("%w: it has failed or is being deleted", ErrMachineGone)
		}
	}
	return gone, nil
}

// knownGone is goneMachines, but takes no answer for none being gone: the
// bootstrap cluster may have been thrown away by now.
func knownGone(ctx context.Context, c Config, machines []Machine) map[string]error {
	if !c.tracks(machines) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, goneCheckTimeout)
	defer cancel()
	gone, _ := goneMachines(ctx, c, machines)
	return gone
}

// waitGone returns an ErrMachineGone as soon as one of machines goes. It only
// saves waiting for a timeout, so it returns nil if it cannot tell.
func waitGone(ctx context.Context, c Config, machines []Machine) error {
	if !c.tracks(machines) {
		return nil
	}
	var found error
	wait := c.machineWait()
	wait.Timeout = 0
	_ = await.Until(flow.WithStatus(ctx, nil), c.Client, wait, func(ctx context.Context) (await.State, error) {
		gone, err := goneMachines(ctx, c, machines)
		if i := slices.IndexFunc(machines, func(m Machine) bool { return gone[m.Name] != nil }); i >= 0 {
			found = &MachineError{Machine: machines[i].Name, Err: gone[machines[i].Name]}
		}
		return await.State{Done: found != nil}, err
	})
	return found
}
