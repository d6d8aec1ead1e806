package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

// MachineState is a Machine object, with what machine-controller-manager reports
// about it. Its text comes from the cluster unchanged, so clean it before you print it.
type MachineState struct {
	Machine
	// Phase is the Machine's phase, "Terminating" once it is deleted, or "no status yet".
	Phase string
	// LastError describes its last operation, if that failed or is a deletion.
	LastError string
	// Usable says that [ListMachines] returns it: it is in a pool of the Worker,
	// has an address, and is not failed, crash-looping or terminating.
	Usable bool
}

// ListMachineStates returns every Machine in namespace. The usable ones come
// first, in the order of [ListMachines], and then the others by name. If the
// namespace has no Worker, the Machines that are left are listed as unusable.
//
// If pools are named, Machines of other pools are left out. A Machine whose pool
// is unknown is always listed, since it may belong to one of them.
func ListMachineStates(ctx context.Context, c client.Client, namespace string, pools ...string) ([]MachineState, error) {
	config := Config{Client: c, Pools: pools}
	var v validator
	v.client(config, &extensionsv1alpha1.Worker{}, &machinev1alpha1.Machine{})
	v.Require(namespace != "", "namespace: is required")
	if err := v.err(); err != nil {
		return nil, err
	}
	var workers extensionsv1alpha1.WorkerList
	if err := await.List(ctx, c, &workers, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	worker := &extensionsv1alpha1.Worker{}
	worker.Namespace = namespace
	if len(workers.Items) > 0 {
		worker = &workers.Items[0]
		v.pools(config, worker)
	}
	if err := v.err(); err != nil {
		return nil, err
	}
	found, err := readPools(ctx, config, worker)
	states := slices.DeleteFunc(slices.Clone(found.states), func(s MachineState) bool { return !s.Usable })
	slices.SortFunc(states, func(a, b MachineState) int { return compareMachines(a.Machine, b.Machine) })
	return append(states, found.unusable()...), err
}

// stateOf describes a Machine of the named pool, which the Worker need not have.
func stateOf(object *machinev1alpha1.Machine, w *extensionsv1alpha1.Worker, poolName string) MachineState {
	pool, inWorker := extensionsv1alpha1.WorkerPool{Name: poolName}, false
	if i := slices.Index(poolNames(w), poolName); i >= 0 {
		pool, inWorker = w.Spec.Pools[i], true
	}
	s := MachineState{
		Machine: Machine{
			Name: object.Name, UID: object.UID, Created: object.CreationTimestamp.Time,
			ProviderID: object.Spec.ProviderID, Addresses: object.Status.Addresses,
			Pool: pool.Name, Region: w.Spec.Region, Zone: zoneOf(object, w, pool), InstanceType: pool.MachineType,
		},
		Phase:  cmp.Or(string(object.Status.CurrentStatus.Phase), "no status yet"),
		Usable: inWorker && !broken(object) && hasAddress(object),
	}
	if object.DeletionTimestamp != nil {
		s.Phase = string(machinev1alpha1.MachineTerminating)
	}
	// A deletion that is stuck keeps the state Processing, and says why in its description.
	if last := object.Status.LastOperation; last.State == machinev1alpha1.MachineStateFailed || last.Type == machinev1alpha1.MachineOperationDelete {
		s.LastError = last.Description
	}
	return s
}

// whyUnusable is the error for a Machine that we cannot log in to.
func (s MachineState) whyUnusable() error {
	return fmt.Errorf("it has no usable address (%s)", safetext.Line(strings.TrimSuffix(s.Phase+": "+s.LastError, ": ")))
}

// retired reports whether a Machine will never work again.
func retired(m *machinev1alpha1.Machine) bool {
	phase := m.Status.CurrentStatus.Phase
	return m.DeletionTimestamp != nil || phase == machinev1alpha1.MachineFailed || phase == machinev1alpha1.MachineTerminating
}

// broken reports whether a Machine is retired, or its creation keeps failing.
func broken(m *machinev1alpha1.Machine) bool {
	return retired(m) || m.Status.CurrentStatus.Phase == machinev1alpha1.MachineCrashLoopBackOff
}

func hasAddress(m *machinev1alpha1.Machine) bool {
	return slices.ContainsFunc(m.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Address != "" })
}
