package bootstrap

import (
	"context"
	"fmt"
	"time"

	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/flow"
)

// Run deploys the Worker, waits for its machines, opens the Bastion and logs in
// to every machine. The caller must Close the Connector; ctx bounds only Run.
//
// A wrong Config is [ErrInvalidConfig]. Run also refuses, before it creates
// anything, a cluster that lacks a CRD, a right to read or the Cluster object,
// that has another Worker in the namespace, or that Gardener manages. It never
// replaces or deletes a machine unless [Config.Update] is set; see [Worker.Deploy].
//
// After a failure or a cancellation, Run returns no Connector, and removes the
// Bastion unless it is to be kept. The removal can outlast ctx by
// [Timeouts.Cleanup].
func Run(ctx context.Context, c Config) (*Connector, error) {
	return (&run{config: &c}).runAlone(ctx)
}

// Attach is [Run] for a Worker that exists: it reads the Worker by name and
// never writes it. It does not wait for the Worker to be ready, only for its
// machines, so it also gets into a Worker that reports an error.
//
// If the Bastion exists already, Attach shares it. Closing the Connector then
// deletes it only if no other run uses it, and none has asked to keep it.
func Attach(ctx context.Context, c Config) (*Connector, error) {
	return (&run{config: &c, attach: true}).runAlone(ctx)
}

// AttachOne is [Attach] for a single machine, so it does not wait for others that
// are down or missing. choose picks the machine from what [ListMachines] returns,
// which may be an empty list. The Bastion is opened only after the choice, and not
// at all if choose fails or the machine has a Via of its own.
func AttachOne(ctx context.Context, c Config, choose func(context.Context, []Machine) (Machine, error)) (*Connector, error) {
	if choose == nil {
		return nil, fmt.Errorf("%w: AttachOne needs a function that chooses the machine", ErrInvalidConfig)
	}
	return (&run{config: &c, attach: true, choose: choose}).runAlone(ctx)
}

// AddTo adds the tasks of [Run] to g, behind after. The Connector works in tasks
// that come after the returned ID, and gives [ErrNotReady] before. A wrong
// Config fails the first task.
//
// If any task of g fails, the Connector hangs up and removes the Bastion as Run
// does. After a success the caller must Close it; doing so always is safe. The
// graph may be run again, but not twice at once.
func AddTo(g *flow.Graph, c Config, after ...flow.ID) (*Connector, flow.ID) {
	r := &run{config: &c}
	last := r.ownPhases().AddTo(g, after...)
	return r.connector, last
}

// runAlone runs the tasks in a graph of their own.
func (r *run) runAlone(ctx context.Context) (*Connector, error) {
	g := flow.New("bootstrap")
	r.ownPhases().AddTo(g)
	// Removing the Bastion is the only slow Undo, and Timeouts.Cleanup bounds that.
	const noLimit = 1000 * time.Hour
	if _, err := g.Run(ctx, flow.Options{Observer: r.config.Observer, UndoTimeout: noLimit}); err != nil {
		return nil, err
	}
	return r.connector, nil
}

// ownPhases returns the phases of a run that is not part of a handover. Such a run
// has a first task of its own, and needs the Cluster to be there already.
func (r *run) ownPhases() *phase.Run {
	phases := new(phase.Run)
	r.bind(phases)
	phases.Check(phase.RightCluster, r.checkCluster)
	phases.Set(phase.Preflight, flow.Task{Name: "Preflight", Run: phases.Preflight})
	return phases
}
