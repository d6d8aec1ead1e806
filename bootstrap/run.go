package bootstrap

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gardenboot/gardenboot/bastion"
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
// After a failure or a cancellation, Run removes the Bastion unless it is to be
// kept, which can outlast ctx by [Timeouts.Cleanup], and returns nil.
func Run(ctx context.Context, c Config) (*Connector, error) {
	return (&run{given: c.clone()}).runAlone(ctx)
}

// Attach is [Run] for a Worker that exists: it reads the Worker by name and
// never writes it. It does not wait for the Worker to be ready, only for its
// machines, so it also gets into a Worker that reports an error.
//
// Attach shares a Bastion that is already there. Its Connector deletes that only
// if it is the last to use it, and no run has kept it.
func Attach(ctx context.Context, c Config) (*Connector, error) {
	return (&run{given: c.clone(), attach: true}).runAlone(ctx)
}

// AttachOne is [Attach] for a single machine, which others that are down or
// missing do not hold up. choose picks it from what [ListMachines] returns, and
// that may be nothing. The Bastion is opened only after the choice, and not at
// all if choose fails or the machine has a Via of its own.
func AttachOne(ctx context.Context, c Config, choose func(context.Context, []Machine) (Machine, error)) (*Connector, error) {
	if choose == nil {
		return nil, fmt.Errorf("%w: AttachOne needs a function that chooses the machine", ErrInvalidConfig)
	}
	return (&run{given: c.clone(), attach: true, choose: choose}).runAlone(ctx)
}

// AddTo adds the tasks of [Run] to g, behind after. The Connector works in tasks
// that come after the returned ID, and gives [ErrNotReady] before. A wrong
// Config fails the first task.
//
// If any task of g fails, the Connector hangs up and removes the Bastion as Run
// does. After a success the caller must Close it; doing so always is safe. The
// graph may be run again, but not twice at once.
func AddTo(g *flow.Graph, c Config, after ...flow.ID) (*Connector, flow.ID) {
	r := &run{given: c.clone(), connector: new(Connector)}
	return r.connector, r.addTo(g, after)
}

// runAlone runs the tasks in a graph of their own.
func (r *run) runAlone(ctx context.Context) (*Connector, error) {
	g := flow.New("bootstrap")
	r.connector = new(Connector)
	r.addTo(g, nil)
	// The one slow Undo has its own bound, which Prepare may still change.
	const noLimit = 1000 * time.Hour
	if _, err := g.Run(ctx, flow.Options{Observer: r.given.Observer, UndoTimeout: noLimit}); err != nil {
		return nil, err
	}
	return r.connector, nil
}

// run is the state that the tasks hand on. Each field is written by one task,
// and read only by those after it.
type run struct {
	given     Config
	attach    bool
	choose    func(context.Context, []Machine) (Machine, error) // nil: all machines
	connector *Connector

	config   Config
	worker   *Worker
	bastion  *bastion.Bastion
	machines []Machine
}

func (r *run) addTo(g *flow.Graph, after []flow.ID) flow.ID {
	// A task cannot be skipped if Prepare may still add what it works on.
	noWorker := r.given.Worker == nil && r.given.Prepare == nil
	// But Prepare rarely adds a Bastion to a given Worker, so the plan shows none.
	noBastion := r.given.Bastion == nil && (r.given.Prepare == nil || r.given.Worker != nil)
	const first = "Preflight"
	suffix := freeSuffix(g, first)
	add := func(t flow.Task, after ...flow.ID) flow.ID {
		t.Name, t.After = t.Name+suffix, after
		return g.Add(t)
	}

	checked := add(flow.Task{Name: first, Run: r.preflight}, after...)
	deployed := add(flow.Task{Name: "Deploy Worker", Run: r.deployWorker, Skip: noWorker || r.attach}, checked)
	ready := add(flow.Task{Name: "Wait for Worker", Run: r.waitWorker, Skip: noWorker || r.attach}, deployed)
	addressed := add(flow.Task{Name: "Wait for machines", Run: r.waitMachines}, ready)
	// Most bastion controllers read the Worker, which need not be ready.
	wanted := deployed
	if r.choose != nil {
		wanted = addressed // a wrong choice must not cost the minutes that a Bastion takes
	}
	requested := add(flow.Task{Name: "Deploy Bastion", Run: r.deployBastion, Undo: r.connector.Abort, Skip: noBastion}, wanted)
	open := add(flow.Task{Name: "Log in to bastion", Run: r.waitBastion, Skip: noBastion}, requested)
	logIn := flow.Task{Name: "Log in to machines", Run: r.logIn, Undo: r.hangUp}
	if noBastion {
		logIn.Run, logIn.Undo = r.openAndLogIn, r.connector.Abort
	}
	return add(logIn, addressed, open)
}

// freeSuffix keeps the task names unique when one graph bootstraps twice.
func freeSuffix(g *flow.Graph, name string) string {
	plan, suffix := g.Plan(), ""
	for n := 2; slices.ContainsFunc(plan, func(step flow.Step) bool { return step.Name == name+suffix }); n++ {
		suffix = fmt.Sprintf(" (%d)", n)
	}
	return suffix
}

func (r *run) preflight(ctx context.Context) error {
	r.connector.reset()
	r.worker, r.bastion = nil, nil
	c := r.given.clone()
	if prepare := c.Prepare; prepare != nil {
		if err := prepare(ctx, &c); err != nil {
			return fmt.Errorf("prepare the Config: %w", err)
		}
	}
	if r.attach && c.Worker != nil {
		worker, err := c.existingWorker(ctx)
		if err != nil {
			return err
		}
		c.Worker = worker
	}
	r.config = c.withDefaults()
	return r.config.preflight(ctx, r.attach, r.config.checkCluster)
}

func (r *run) deployWorker(ctx context.Context) error {
	if r.config.Worker == nil {
		return nil
	}
	r.worker = &Worker{config: r.config}
	return r.worker.Deploy(ctx)
}

func (r *run) waitWorker(ctx context.Context) error {
	if r.worker == nil {
		return nil
	}
	return r.worker.Wait(ctx)
}

func (r *run) waitMachines(ctx context.Context) (err error) {
	if r.choose != nil {
		return r.chooseMachine(ctx)
	}
	r.machines, err = WaitMachines(ctx, r.config)
	return err
}

func (r *run) chooseMachine(ctx context.Context) error {
	machines, err := ListMachines(ctx, r.config)
	if err != nil {
		return err
	}
	chosen, err := r.choose(ctx, machines)
	if err != nil {
		return err
	}
	r.machines = []Machine{chosen}
	if chosen.Via != nil {
		r.config.Bastion = nil
	}
	return nil
}

func (r *run) deployBastion(ctx context.Context) error {
	if r.config.Bastion == nil {
		return nil
	}
	options := *r.config.Bastion
	options.Guest = options.Guest || r.attach
	b, err := bastion.New(r.config.Client, options)
	if err != nil {
		return err
	}
	r.bastion = b
	r.connector.addBastion(b)
	return b.Deploy(ctx)
}

func (r *run) waitBastion(ctx context.Context) error {
	if r.bastion == nil {
		return nil
	}
	return r.bastion.Wait(ctx)
}

// openAndLogIn makes up for the skipped tasks if Prepare did add a Bastion.
func (r *run) openAndLogIn(ctx context.Context) error {
	if err := r.deployBastion(ctx); err != nil {
		return err
	}
	if err := r.waitBastion(ctx); err != nil {
		return err
	}
	return r.logIn(ctx)
}

func (r *run) logIn(ctx context.Context) error {
	c := r.config
	if r.bastion != nil {
		c.SSH.Via = r.bastion
	}
	return r.connector.logIn(ctx, c, r.machines, r.choose == nil) // a replacement would not be the chosen machine
}

func (r *run) hangUp(context.Context) error { return r.connector.Disconnect() }
