package shoot

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

// bind says what this package's phases do. Their order is in ../internal/phase/order.go.
func bind(phases *phase.Run, c *Config) *handover.Result {
	timeout := cmp.Or(c.Handover.Timeout, 10*time.Minute)
	task := func(name string, run func(context.Context) error) flow.Task {
		return flow.Task{Name: name, Timeout: timeout, Run: func(ctx context.Context) error {
			// Gardener's code logs to the context's logger, or else to a global one.
			return run(logr.NewContext(ctx, logr.FromContextOrDiscard(ctx)))
		}}
	}
	if c.source == nil || c.Handover.Bootstrap.Worker == nil || c.Handover.Infrastructure == nil {
		result := handover.Bind(phases, &c.Handover)
		phases.Set(phase.Preflight, task("Check the Config", func(context.Context) error {
			return fmt.Errorf("%w: it must come from shoot.Load, with its Worker and Infrastructure", handover.ErrInvalidConfig)
		}))
		return result
	}

	p := &preparation{source: c.source, config: &c.Handover, restConfig: c.RESTConfig}
	c.Handover.Init = p.withMachineTasks(c.Handover.Init)
	result := handover.Bind(phases, &c.Handover)
	companions, infrastructure := phases.Task(phase.Companions).Run, phases.Task(phase.Infrastructure).Run
	var extensions []flow.Task
	for _, e := range p.extensions {
		name := e.registration.Name
		install := func(ctx context.Context) error { return p.installExtension(ctx, name) }
		extensions = append(extensions, task("Install extension "+name, p.unlessFinished(install)))
	}

	phases.Check(phase.Connect, p.connect)
	phases.Set(phase.Preflight, task("Connect to the bootstrap cluster", inOrder(phases.Preflight, p.connectGardener, retried(p.findFinished))))
	phases.Set(phase.CRDs, task("Deploy CRDs", p.unlessFinished(p.deployCRDs)))
	phases.Set(phase.ChartCRDs, task("Deploy CRDs for the extensions' charts", p.unlessFinished(p.deployChartCRDs)))
	phases.Set(phase.Namespace, task("Deploy the namespace", p.unlessFinished(retried(p.deployNamespace))))
	phases.Set(phase.ClusterCA, task("Generate the cluster's CA", retried(p.generateClusterCA)))
	phases.Set(phase.CAs, task("Generate CAs and the SSH key", retried(p.generateSecrets)))
	phases.Set(phase.KindsServed, task("Check the bootstrap cluster", phases.CheckKindsServed))
	phases.Set(phase.Companions, task("Deploy the Cluster and credentials", companions))
	phases.Set(phase.ResourceManager, task("Deploy gardener-resource-manager", p.unlessFinished(p.deployResourceManager)))
	phases.Set(phase.SystemResources, task("Deploy system resources", p.unlessFinished(retried(p.deploySystemResources))))
	phases.Set(phase.Extensions, extensions...)
	phases.Set(phase.NetworkPolicies, task("Deploy network policies", p.unlessFinished(retried(p.deployNetworkPolicies))))
	phases.Set(phase.UserData, task("Deploy OperatingSystemConfig", p.deployOperatingSystemConfig))
	phases.Set(phase.Infrastructure, task("Deploy the Shoot's Infrastructure", inOrder(p.prepareInfrastructure, infrastructure, p.unlessFinished(retried(p.publishNetworks)))))
	phases.Set(phase.MachineController, task("Deploy machine-controller-manager", retried(p.deployMachineControllerManager)))
	return result
}

// inOrder runs one step after the other, up to the first failure.
func inOrder(steps ...func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, step := range steps {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// retried repeats run through an outage of the API server, or of a webhook
// whose Pod has only just started.
func retried(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error { return await.Retry(ctx, run) }
}
