package bootstrap

import (
	"context"
	"fmt"
	"slices"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// goneCheckTimeout keeps a slow bootstrap cluster from holding up SSH.
const goneCheckTimeout = 2 * time.Second

// goneMachines returns, for each of machines, an ErrMachineGone if its Machine
// was deleted, replaced or has failed, and else nil. No answer counts as nil:
// the bootstrap cluster may have been thrown away by now.
func (c Config) goneMachines(ctx context.Context, machines []Machine) []error {
	gone := make([]error, len(machines))
	if c.Client == nil || c.Worker == nil || !slices.ContainsFunc(machines, func(m Machine) bool { return !m.SelfManaged }) {
		return gone
	}
	ctx, cancel := context.WithTimeout(ctx, goneCheckTimeout)
	defer cancel()
	var list machinev1alpha1.MachineList
	if err := c.Client.List(ctx, &list, client.InNamespace(c.Worker.Namespace)); err != nil {
		return gone
	}
	objects := map[string]*machinev1alpha1.Machine{}
	for i := range list.Items {
		objects[list.Items[i].Name] = &list.Items[i]
	}
	for i, m := range machines {
		switch object := objects[m.Name]; {
		case m.SelfManaged:
		case object == nil:
			gone[i] = fmt.Errorf("%w: it was deleted", ErrMachineGone)
		case m.UID != "" && object.UID != m.UID:
			gone[i] = fmt.Errorf("%w: another took its name", ErrMachineGone)
		case retired(object):
			gone[i] = fmt.Errorf("%w: it has failed or is being deleted", ErrMachineGone)
		}
	}
	return gone
}
