package handover

import (
	"context"
	"fmt"
	"math"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// Result is what a handover leaves.
type Result struct {
	// Connector is logged in to every machine. The caller must Close it, which
	// removes the Bastion. Its RESTConfig reaches the new API server.
	Connector *bootstrap.Connector
	// Machine is the machine that init ran on.
	Machine bootstrap.Machine
	// Kubeconfig is the new cluster's admin kubeconfig, as init wrote it.
	Kubeconfig []byte
}

// Run runs the tasks of [AddTo]. After a failure or a cancellation it returns
// nil, and removes the Bastion and nothing else. Once init has started it keeps
// the Bastion too, since on some clouds no new one would work. A successful
// rerun or [Destroy] removes it.
func Run(ctx context.Context, c Config) (*Result, error) {
	g := flow.New("handover")
	result, _ := AddTo(g, c)
	// The one Undo is bounded by Bootstrap.Timeouts.Cleanup, so the flow sets no limit.
	if _, err := g.Run(ctx, flow.Options{Observer: c.Bootstrap.Observer, UndoTimeout: math.MaxInt64}); err != nil {
		return nil, err
	}
	return result, nil
}

// AddTo adds the [Steps], and those of [bootstrap.AddTo], to g behind after. The
// Result is complete in tasks that come after the returned ID; closing its
// Connector is always safe once g has run. A graph holds one handover.
//
// AddTo asks no cluster, so g's Plan needs no Client. A wrong Config fails the
// first task.
func AddTo(g *flow.Graph, c Config, after ...flow.ID) (*Result, flow.ID) {
	c = c.clone()
	result := new(Result)
	var s *Steps // set by the first task
	add := func(name string, skip bool, run func(context.Context) error, after ...flow.ID) flow.ID {
		return g.Add(flow.Task{Name: name, Skip: skip, Run: run, After: after})
	}

	last := add("Check the bootstrap cluster", false, func(ctx context.Context) (err error) {
		if s, err = prepared(ctx, c); err != nil {
			return err
		}
		return s.Preflight(ctx)
	}, after...)
	last = add("Deploy the Worker's companions", false, func(ctx context.Context) error { return s.DeployCompanions(ctx) }, last)
	last = add("Deploy Infrastructure", c.Infrastructure == nil, func(ctx context.Context) error { return s.DeployInfrastructure(ctx) }, last)

	machines := c.Bootstrap
	machines.Prepare = func(ctx context.Context, complete *bootstrap.Config) (err error) {
		*complete, err = s.BootstrapConfig(ctx)
		return err
	}
	conn, last := bootstrap.AddTo(g, machines, last)
	result.Connector = conn

	chosen := add("Choose the first machine", false, func(ctx context.Context) (err error) {
		result.Machine, err = s.ChooseMachine(ctx, conn.Machines())
		return err
	}, last)
	onMachine := func(name string, skip bool, run func(*Steps, context.Context, *sshtarget.Conn) error, after ...flow.ID) flow.ID {
		task := Task{Run: func(ctx context.Context, root *sshtarget.Conn) error { return run(s, ctx, root) }}
		return add(name, skip, func(ctx context.Context) error { return s.beforeInit(ctx, conn, task) }, after...)
	}
	usable := add("Check the login", false, func(ctx context.Context) error { return s.checkLogin(ctx, conn) }, chosen)
	ready := []flow.ID{
		add("Deploy DNSRecord", c.DNSRecord == nil, func(ctx context.Context) error { return s.DeployDNSRecord(ctx, conn) }, usable),
		onMachine("Sync manifests", c.Manifests == nil, (*Steps).syncManifests, usable),
	}
	for _, task := range c.installTasks() {
		ready = []flow.ID{add(task.Name, false, func(ctx context.Context) error { return s.beforeInit(ctx, conn, task) }, ready...)}
	}
	last = onMachine("Check the machine", false, (*Steps).checkMachine, ready...)

	// The bootstrap cluster gives the machines up only when all else has worked.
	last = add("Scale down machine-controller-manager", c.SkipMigration, func(ctx context.Context) error { return s.ScaleDown(ctx) }, last)
	last = add("Migrate extension resources", c.SkipMigration, func(ctx context.Context) error { return s.Migrate(ctx) }, last)
	last = onMachine("Write ShootState", c.SkipMigration, (*Steps).writeShootState, last)
	last = add("Run init", false, func(ctx context.Context) error { return s.runInit(ctx, conn) }, last)
	return result, add("Fetch kubeconfig", false, func(ctx context.Context) (err error) {
		result.Kubeconfig, err = s.FetchKubeconfig(ctx, conn)
		return err
	}, last)
}

func prepared(ctx context.Context, c Config) (*Steps, error) {
	c = c.clone()
	if prepare := c.Bootstrap.Prepare; prepare != nil {
		if err := prepare(ctx, &c.Bootstrap); err != nil {
			return nil, fmt.Errorf("prepare the Config: %w", err)
		}
	}
	return NewSteps(c)
}
