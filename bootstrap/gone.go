package bootstrap

import (
	"context"
	"fmt"
	"slices"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// goneCheckTimeout keeps a slow bootstrap cluster from holding up SSH.
const goneCheckTimeout = 2 * time.Second

// machineObjects are Machine objects by name. Nil means that they are not known.
type machineObjects map[string]*machinev1alpha1.Machine

// readMachines reads the Machine objects of machines, without a retry. If that fails
// it returns nil and no error, because the bootstrap cluster may have been deleted
// by now.
func (c Config) readMachines(ctx context.Context, machines []Machine) machineObjects {
	if c.Client == nil || c.Worker == nil || !slices.ContainsFunc(machines, func(m Machine) bool { return !m.SelfManaged }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, goneCheckTimeout)
	defer cancel()
	options := &client.ListOptions{Namespace: c.Worker.Namespace}
	if len(machines) == 1 {
		// A Get would need one more RBAC verb, so we list by name. The selector goes in Raw,
		// which a cache or a fake client ignores; they would refuse a FieldSelector.
		options.Raw = &metav1.ListOptions{FieldSelector: "metadata.name=" + machines[0].Name}
	}
	var list machinev1alpha1.MachineList
	if err := c.Client.List(ctx, &list, options); err != nil {
		return nil
	}
	objects := machineObjects{}
	for i := range list.Items {
		objects[list.Items[i].Name] = &list.Items[i]
	}
	return objects
}

// gone returns, for each of machines, an ErrMachineGone if its Machine is known
// to be deleted, replaced or failed, and else nil.
func (objects machineObjects) gone(machines []Machine) []error {
	gone := make([]error, len(machines))
	for i, m := range machines {
		switch object := objects[m.Name]; {
		case m.SelfManaged, objects == nil:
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
