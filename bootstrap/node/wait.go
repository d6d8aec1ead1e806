package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

// Wait calls [Initialize] for each machine as soon as its Node has registered,
// and keeps trying while the API server restarts. It returns a Result for each
// Node that was initialised, in the order of machines, even if it also returns
// an error.
//
// A machine that is refused does not stop the others. The error joins a
// [*bootstrap.MachineError] for each such machine. If two machines have the
// same node name, both are refused. If ctx ends first, the error holds a
// [*bootstrap.WaitError].
func Wait(ctx context.Context, c client.Client, machines []bootstrap.Machine) ([]Result, error) {
	if c == nil {
		return nil, fmt.Errorf("wait for the Nodes: %w", errNoClient)
	}
	jobs := newJobs(machines)
	wait := await.Wait{Object: "the Nodes", Watch: []await.Source{{List: &corev1.NodeList{}}}}
	waitErr := await.Until(ctx, c, wait, func(ctx context.Context) (await.State, error) {
		var nodes corev1.NodeList
		if err := await.List(ctx, c, &nodes); err != nil {
			return await.State{}, err
		}
		for i := range jobs {
			if err := jobs[i].try(ctx, c, &nodes); err != nil {
				return await.State{}, err
			}
		}
		return progress(jobs), nil
	})

	var results []Result
	errs := []error{waitErr}
	for _, j := range jobs {
		if j.done {
			results = append(results, j.result)
		} else if j.refusal != nil {
			errs = append(errs, &bootstrap.MachineError{Machine: j.machine.Name, Err: j.refusal})
		}
	}
	return results, errors.Join(errs...)
}

// Task returns [Wait] as a step of a flow, with a Timeout of 10 minutes; set its
// After. Both functions are called when the step starts, so they may use what
// earlier steps made: [bootstrap.Connector.Machines] fits the second.
func Task(cluster func(context.Context) (client.Client, error), machines func() []bootstrap.Machine) flow.Task {
	return flow.Task{Name: "Initialize the Nodes", Timeout: 10 * time.Minute, Run: func(ctx context.Context) error {
		c, err := cluster(ctx)
		if err != nil {
			return err
		}
		_, err = Wait(ctx, c, machines())
		return err
	}}
}

// job is the progress of one machine.
type job struct {
	machine bootstrap.Machine
	result  Result
	done    bool
	refusal error
}

func newJobs(machines []bootstrap.Machine) []job {
	ids, jobs := identity.OfAll(machines), make([]job, len(machines))
	for i, m := range machines {
		jobs[i] = job{machine: m, result: Result{Machine: m.Name}}
		for _, name := range ids[i].NodeNames {
			if claimants := identity.Claimants(ids, name); len(claimants) > 1 {
				jobs[i].refusal = fmt.Errorf("%w: the machines %s claim the node name %s", ErrContradiction, identity.Machines(claimants), name)
			}
		}
	}
	return jobs
}

// try initialises the machine's Node if it has registered. It returns only the
// error of a failed API request, which the wait then retries or gives up on.
// Any other error is kept in j.refusal, and affects only this machine.
func (j *job) try(ctx context.Context, c client.Client, nodes *corev1.NodeList) error {
	if j.done || j.refusal != nil {
		return nil
	}
	var request *await.RequestError
	switch err := initialize(ctx, c, j.machine, nodes, &j.result); {
	case err == nil:
		j.done = true
		logr.FromContextOrDiscard(ctx).Info("Node is initialized", "node", j.result.Node, "machine", j.machine.Name, "changes", j.result.Changes)
	case errors.As(err, &request):
		return err
	case !errors.Is(err, ErrNotRegistered):
		j.refusal = err
	}
	return nil
}

func progress(jobs []job) await.State {
	const named = 3
	var (
		state   await.State
		done    int
		awaited []string
	)
	for _, j := range jobs {
		switch {
		case j.done:
			done++
		case j.refusal != nil:
			state.LastError = fmt.Sprintf("machine %s: %v", j.machine.Name, j.refusal)
		default:
			awaited = append(awaited, strings.Join(identity.Of(j.machine).NodeNames, " or "))
		}
	}
	state.Done = len(awaited) == 0
	state.Phase = fmt.Sprintf("%d of %d Nodes are initialized", done, len(jobs))
	if len(awaited) > named {
		awaited = slices.Replace(awaited, named, len(awaited), "...")
	}
	state.Hint = fmt.Sprintf("not registered: %s; does the kubelet run, and has it got its client certificate?", strings.Join(awaited, ", "))
	return state
}
