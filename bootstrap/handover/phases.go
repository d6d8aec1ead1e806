package handover

import (
	"context"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/flow"
)

// Bind adds the checks and tasks of [Run] to a larger run. They work on *c, to
// which earlier phases may add. Bind is for the package shoot: no other module can
// name its argument, and it may change in any release. Use [AddTo].
func Bind(phases *phase.Run, c *Config) *Result {
	// This says what the phases do. Their order is in ../internal/phase/order.go.
	s, given := &Steps{config: c}, c.clone()
	phases.Check(phase.CopyConfig, func(context.Context) error {
		*c = given.clone()
		return nil
	})
	conn := bootstrap.Bind(phases, &c.Bootstrap)
	result := &Result{Connector: conn}

	phases.Check(phase.ValidHandover, func(context.Context) error {
		s.fromShoot = phases.Has(phase.UserData)
		return s.setUp()
	})
	phases.Check(phase.LocalFiles, func(context.Context) error { return c.checkFiles() })
	phases.Check(phase.RightCluster, s.checkResourcesReadable)
	phases.Check(phase.NewShoot, func(ctx context.Context) error { return s.checkNewShoot(ctx, c.Resolver) })
	phases.Check(phase.EarlierRuns, s.checkEarlierRuns)
	phases.Set(phase.Preflight, flow.Task{Name: "Check the bootstrap cluster", Run: phases.Preflight})

	phases.Set(phase.Companions, flow.Task{Name: "Deploy the Worker's companions", Run: s.companionsPhase})
	if c.Infrastructure != nil {
		phases.Set(phase.Infrastructure, flow.Task{Name: "Deploy Infrastructure", Run: s.infrastructurePhase})
	}
	phases.Set(phase.Choose, flow.Task{Name: "Choose the first machine", Run: func(ctx context.Context) (err error) {
		result.Machine, err = s.ChooseMachine(ctx, conn.Machines())
		return err
	}})
	if c.DNSRecord != nil {
		phases.Set(phase.DNSRecord, flow.Task{Name: "Deploy DNSRecord", Run: with(conn, s.DeployDNSRecord)})
	}
	s.bindPreparation(phases, conn)
	if !c.SkipMigration {
		phases.Set(phase.ScaleDown, flow.Task{Name: "Scale down machine-controller-manager", Run: s.ScaleDown})
		phases.Set(phase.Migrate, flow.Task{Name: "Migrate extension resources", Run: s.Migrate})
		phases.Set(phase.ShootState, flow.Task{Name: "Write ShootState", Run: s.onMachine(conn, Task{Run: s.writeShootState})})
	}
	phases.Set(phase.Init, flow.Task{Name: "Run init", Run: with(conn, s.runInit)})
	phases.Set(phase.Kubeconfig, flow.Task{Name: "Fetch kubeconfig", Run: func(ctx context.Context) (err error) {
		result.Kubeconfig, err = s.FetchKubeconfig(ctx, conn)
		return err
	}})
	phases.Set(phase.CheckCluster, flow.Task{Name: "Check the new cluster", Run: func(ctx context.Context) (err error) {
		result.Health, err = s.CheckCluster(ctx, conn)
		return err
	}})
	return result
}

// bindPreparation sets the phases that make up [Steps.PrepareMachine].
func (s *Steps) bindPreparation(phases *phase.Run, conn *bootstrap.Connector) {
	var install []flow.Task
	for _, task := range s.config.installTasks() {
		install = append(install, flow.Task{Name: task.Name, Run: s.onMachine(conn, task)})
	}
	phases.Set(phase.CheckLogin, flow.Task{Name: "Check the login", Run: with(conn, s.checkLogin)})
	if s.config.Manifests != nil {
		phases.Set(phase.Manifests, flow.Task{Name: "Sync manifests", Run: s.onMachine(conn, Task{Run: s.syncManifests})})
	}
	phases.Set(phase.BeforeInit, install...)
	phases.Set(phase.CheckMachine, flow.Task{Name: "Check the machine", Run: s.onMachine(conn, Task{Run: s.checkMachine})})
}

// companionsPhase deploys the companions, and adds the SSH key to the run's Config.
func (s *Steps) companionsPhase(ctx context.Context) error {
	if err := s.DeployCompanions(ctx); err != nil {
		return err
	}
	if err := s.addLogin(ctx, &s.config.Bootstrap); err != nil || s.config.Infrastructure != nil {
		return err
	}
	// The run has no Infrastructure, but somebody else may have deployed one.
	return s.addProviderStatus(ctx, s.config.Bootstrap.Worker)
}

// infrastructurePhase deploys the Infrastructure, and adds its status to the run's Config.
func (s *Steps) infrastructurePhase(ctx context.Context) error {
	if err := s.DeployInfrastructure(ctx); err != nil {
		return err
	}
	return s.addProviderStatus(ctx, s.config.Bootstrap.Worker)
}

// onMachine makes a phase of a task that runs on the chosen machine before init.
func (s *Steps) onMachine(conn *bootstrap.Connector, task Task) func(context.Context) error {
	return func(ctx context.Context) error { return s.beforeInit(ctx, conn, task) }
}

// with makes a phase of a step that needs the machines.
func with(conn *bootstrap.Connector, step func(context.Context, *bootstrap.Connector) error) func(context.Context) error {
	return func(ctx context.Context) error { return step(ctx, conn) }
}
