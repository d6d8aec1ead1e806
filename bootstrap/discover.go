package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// WaitMachines returns when each chosen pool has its Minimum of Machines with
// an address. Machines that are terminating, have failed or belong to another
// pool do not count. For a migrated Worker, any number of them will do. The
// result includes [Config.Static], and is in the order of [Connector.Machines].
//
// It uses Client, Worker, Pools, Static and Timeouts, and writes nothing. A
// wait that fails gives a [*WaitError].
func WaitMachines(ctx context.Context, c Config) ([]Machine, error) {
	return gatherMachines(ctx, c, waitManaged)
}

// ListMachines is [WaitMachines] without the wait: it returns the machines that
// have an address now, which may be none.
func ListMachines(ctx context.Context, c Config) ([]Machine, error) {
	return gatherMachines(ctx, c, func(ctx context.Context, c Config) ([]Machine, error) {
		found, err := readWorkerAndPools(ctx, c, c.workerKey())
		return found.machines, err
	})
}

// gatherMachines joins the self-managed machines to those that find returns.
func gatherMachines(ctx context.Context, c Config, find func(context.Context, Config) ([]Machine, error)) ([]Machine, error) {
	c = c.withDefaults()
	var v validator
	if c.Worker != nil || len(c.Static) == 0 {
		v.client(c, &extensionsv1alpha1.Worker{}, &machinev1alpha1.Machine{})
		v.workerName(c.Worker)
	} else {
		v.staticPools(c)
	}
	v.timeouts(c.Timeouts)
	if err := v.err(); err != nil {
		return nil, err
	}
	machines := c.Static
	if c.Worker != nil {
		managed, err := find(ctx, c)
		if err != nil {
			return nil, err
		}
		for _, m := range managed {
			v.Require(!slices.Contains(machineNames(c.Static), m.Name), "%w %q is also the name of a Machine", errs.GoOrTool("Static:", "--inventory:"), m.Name)
		}
		machines = append(machines, managed...)
	} else if len(c.Pools) > 0 {
		machines = slices.DeleteFunc(machines, func(m Machine) bool { return !slices.Contains(c.Pools, m.Pool) })
	}
	if err := v.err(); err != nil {
		return nil, err
	}
	sortMachines(machines)
	return machines, nil
}

func waitManaged(ctx context.Context, c Config) ([]Machine, error) {
	var (
		found poolState
		last  machineFailure // kept after the failed Machine is deleted
	)
	err := await.Until(ctx, c.Client, c.machineWait(), func(ctx context.Context) (_ await.State, err error) {
		worker := c.workerKey()
		found, err = readWorkerAndPools(ctx, c, worker)
		if err != nil {
			return await.State{}, err
		}
		last = cmp.Or(found.failure, last)
		verdict := extension.Judge(worker, extension.Baseline{})
		state := await.State{
			Phase: found.progress(), LastError: last.addTo(verdict.LastError),
			Hint: cmp.Or(verdict.Hint, found.hint), Codes: verdict.Codes,
		}
		switch {
		case extension.Migrating(worker) && len(found.machines) == 0:
			return state, flow.Permanent(errors.New("the Worker is migrated and has no usable Machine left in this cluster"))
		case extension.Migrating(worker):
			state.Done = true
		case worker.DeletionTimestamp != nil:
			return state, errors.New("the Worker is being deleted")
		default:
			state.Done = found.missing == 0 && len(found.machines)+len(c.Static) > 0
		}
		return state, nil
	})
	return found.machines, err
}

func (c Config) machineWait() await.Wait {
	return await.Wait{
		Object: "the Machines of " + await.Name(c.Worker), Timeout: c.Timeouts.Machines,
		Watch: []await.Source{{List: &machinev1alpha1.MachineList{}, Namespace: c.Worker.Namespace}},
	}
}

// poolState sums up the Machines of the chosen pools.
type poolState struct {
	states          []MachineState // by name; includes Machines whose pool is unknown
	machines        []Machine      // the usable ones
	wanted, missing int
	failure         machineFailure
	hint            string
}

func (s poolState) unusable() []MachineState {
	return slices.DeleteFunc(slices.Clone(s.states), func(m MachineState) bool { return m.Usable })
}

// machineFailure is what a Machine reports to have gone wrong; zero if nothing did.
type machineFailure struct{ machine, description string }

// addTo adds the failure to the Worker's error, unless that includes it.
func (f machineFailure) addTo(workerError string) string {
	if strings.Contains(workerError, f.description) {
		return workerError
	}
	return joinNonEmpty(workerError, fmt.Sprintf("Machine %s: %s", f.machine, f.description))
}

func (s poolState) progress() string {
	return fmt.Sprintf("%d of %d machines have an address", s.wanted-s.missing, s.wanted)
}

// readWorkerAndPools reads worker, and then its Machines.
func readWorkerAndPools(ctx context.Context, c Config, worker *extensionsv1alpha1.Worker) (poolState, error) {
	if err := await.Get(ctx, c.Client, worker); err != nil {
		return poolState{}, err
	}
	var v validator
	v.pools(c, worker)
	if err := v.err(); err != nil {
		return poolState{}, err
	}
	return readPools(ctx, c, worker)
}

func readPools(ctx context.Context, c Config, worker *extensionsv1alpha1.Worker) (poolState, error) {
	// The Machines are read first. A MachineDeployment is made before its Machines,
	// so the second list then has the deployment of every Machine in the first.
	var (
		machines    machinev1alpha1.MachineList
		deployments machinev1alpha1.MachineDeploymentList
	)
	for _, list := range []client.ObjectList{&machines, &deployments} {
		if err := await.List(ctx, c.Client, list, client.InNamespace(worker.Namespace)); err != nil {
			return poolState{}, err
		}
	}
	slices.SortFunc(machines.Items, func(a, b machinev1alpha1.Machine) int { return cmp.Compare(a.Name, b.Name) })

	var (
		result poolState
		usable = map[string]int{}
	)
	for i := range machines.Items {
		object := &machines.Items[i]
		name := poolOf(object, worker, deployments.Items)
		if name != "" && len(c.Pools) > 0 && !slices.Contains(c.Pools, name) {
			continue
		}
		state := stateOf(object, worker, name)
		result.states = append(result.states, state)
		if name == "" {
			result.hint = fmt.Sprintf("the pool of Machine %s is unknown: neither it nor its MachineDeployment has the label %s", object.Name, constants.LabelWorkerPool)
		}
		if !slices.Contains(poolNames(worker), name) {
			continue
		}
		if last := object.Status.LastOperation; last.State == machinev1alpha1.MachineStateFailed && object.DeletionTimestamp == nil {
			result.failure = machineFailure{machine: object.Name, description: last.Description}
		}
		switch {
		case state.Usable:
			result.machines = append(result.machines, state.Machine)
			usable[name]++
		case broken(object):
		case object.Status.CurrentStatus.Phase == "":
			result.hint = cmp.Or(result.hint, "a Machine has no status: is machine-controller-manager running, with its provider?")
		default:
			result.hint = "a Machine was created without addresses: machine-controller-manager reports them only if it is recent and runs with --target-kubeconfig=none"
		}
	}
	for _, pool := range chosenPools(worker, c.Pools) {
		result.wanted += int(pool.Minimum)
		result.missing += max(0, int(pool.Minimum)-usable[pool.Name])
	}
	if result.missing > 0 && result.hint == "" && result.failure == (machineFailure{}) {
		result.hint = "Machines are missing: are the extension and machine-controller-manager running?"
	}
	return result, nil
}
