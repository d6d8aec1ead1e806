package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

// Bind adds the checks and tasks of [Run] to a larger run. They work on *c, to
// which earlier phases may add. Bind is for the package handover: no other module
// can name its argument, and it may change in any release. Use [AddTo].
func Bind(phases *phase.Run, c *Config) *Connector {
	r := &run{config: c}
	r.bind(phases)
	return r.connector
}

// run is what the tasks of one run share.
type run struct {
	config *Config
	attach bool                                              // the Worker exists, and is only read
	choose func(context.Context, []Machine) (Machine, error) // nil: all machines

	connector *Connector
	worker    *Worker
	bastion   *bastion.Bastion
	machines  []Machine
}

// bind says what this package's phases do. Their order is in internal/phase/order.go.
func (r *run) bind(phases *phase.Run) {
	r.connector = new(Connector)
	given := r.config.clone()
	phases.Check(phase.CopyConfig, func(context.Context) error {
		r.connector.reset()
		*r.config, r.worker, r.bastion = given.clone(), nil, nil
		return nil
	})
	phases.Check(phase.Prepare, r.prepare)
	phases.Check(phase.ValidBootstrap, func(ctx context.Context) error {
		// A handover finds or makes the key together with the Worker's companions.
		return r.validate(ctx, !phases.Has(phase.Companions))
	})
	phases.Check(phase.RightCluster, r.checkUnmanaged, r.checkOnlyWorker, r.checkMachinesReadable, r.checkHostKeysReadable, r.checkBastionReadable)

	// Prepare may still add a Worker, so its tasks are left out only if there is no
	// Prepare either.
	if !r.attach && (given.Worker != nil || given.Prepare != nil) {
		phases.Set(phase.Worker, flow.Task{Name: "Deploy Worker", Run: r.deployWorker})
		phases.Set(phase.WorkerReady, flow.Task{Name: "Wait for Worker", Run: r.waitWorker})
	}
	if r.choose == nil {
		phases.Set(phase.Machines, flow.Task{Name: "Wait for machines", Run: r.waitMachines})
	} else {
		phases.Set(phase.OneMachine, flow.Task{Name: "Wait for machines", Run: r.chooseMachine})
	}

	// The plan is fixed before Prepare runs. If the caller gave a Worker and no Bastion,
	// Prepare is unlikely to add one, so the plan leaves the Bastion's tasks out. If
	// Prepare does add one, the login task opens it.
	logIn := flow.Task{Name: "Log in to machines", Run: r.openAndLogIn, Undo: r.abort}
	if given.Bastion != nil || given.Prepare != nil && given.Worker == nil {
		phases.Set(phase.Bastion, flow.Task{Name: "Deploy Bastion", Run: r.deployBastion, Undo: r.abort})
		phases.Set(phase.BastionLogin, flow.Task{Name: "Log in to bastion", Run: r.waitBastion})
		logIn.Run, logIn.Undo = r.logIn, r.hangUp
	}
	phases.Set(phase.Logins, logIn)
}

func (r *run) prepare(ctx context.Context) error {
	if prepare := r.config.Prepare; prepare != nil {
		if err := prepare(ctx, r.config); err != nil {
			return fmt.Errorf("prepare the Config: %w", err)
		}
	}
	return nil
}

// validate fills in the defaults, and then checks the Config.
func (r *run) validate(ctx context.Context, needsKey bool) (err error) {
	c := r.config
	if r.attach && c.Worker != nil {
		if c.Worker, err = c.existingWorker(ctx); err != nil {
			return err
		}
	}
	*c = c.withDefaults()
	return c.validate(r.attach, needsKey)
}

func (r *run) deployWorker(ctx context.Context) error {
	if r.config.Worker == nil {
		return nil
	}
	r.worker = &Worker{config: *r.config}
	return r.worker.Deploy(ctx)
}

func (r *run) waitWorker(ctx context.Context) error {
	if r.worker == nil {
		return nil
	}
	return r.worker.Wait(ctx)
}

func (r *run) waitMachines(ctx context.Context) (err error) {
	r.machines, err = WaitMachines(ctx, *r.config)
	return err
}

func (r *run) chooseMachine(ctx context.Context) error {
	machines, err := ListMachines(ctx, *r.config)
	if err != nil {
		return err
	}
	chosen, err := r.choose(ctx, machines)
	if err != nil {
		return err
	}
	r.machines = []Machine{chosen}
	if !r.config.needsBastion(chosen) {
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

// openAndLogIn makes up for the tasks that were left out if Prepare did add a Bastion.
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
	c := *r.config
	if r.bastion != nil {
		c = c.through(r.bastion)
	}
	// If a Machine is replaced meanwhile, we log in to the new one, unless the caller
	// chose a single machine.
	return r.connector.logIn(ctx, c, r.machines, r.choose == nil)
}

func (r *run) hangUp(context.Context) error {
	return cmp.Or(r.connector.Disconnect(), flow.ErrNothingToUndo)
}

// abort hangs up, and removes the Bastion unless it is kept or another run uses it.
func (r *run) abort(ctx context.Context) error {
	existed := r.bastionExists(ctx)
	if err := r.connector.Abort(ctx); err != nil || existed && !r.bastionExists(ctx) {
		return err
	}
	return flow.ErrNothingToUndo
}

// bastionExists only decides what the progress says, so it does not wait long for
// an answer.
func (r *run) bastionExists(ctx context.Context) bool {
	if r.bastion == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	return !await.Gone(await.Get(ctx, r.config.Client, r.config.bastionKey()))
}
