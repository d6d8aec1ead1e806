package shoot

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/go-logr/logr"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

// Run runs the tasks of [AddTo]. It may be killed at any point and run again.
// After a failure it removes at most the Bastion, as [handover.Run] does.
func Run(ctx context.Context, c Config) (*handover.Result, error) {
	g := flow.New("shoot")
	result, _ := AddTo(g, c)
	// The one Undo is bounded by Bootstrap.Timeouts.Cleanup, so the flow sets no limit.
	if _, err := g.Run(ctx, flow.Options{Observer: c.Handover.Bootstrap.Observer, UndoTimeout: math.MaxInt64}); err != nil {
		return nil, err
	}
	return result, nil
}

// AddTo adds to g, behind after, the tasks that prepare the bootstrap cluster
// and then those of [handover.AddTo]. Handover.Timeout bounds each of the former.
// It asks no cluster, so g's Plan needs no RESTConfig.
func AddTo(g *flow.Graph, c Config, after ...flow.ID) (*handover.Result, flow.ID) {
	add := func(name string, run func(context.Context) error, after ...flow.ID) flow.ID {
		return g.Add(flow.Task{Name: name, After: after, Timeout: cmp.Or(c.Handover.Timeout, 10*time.Minute), Run: func(ctx context.Context) error {
			// Gardener's code logs to the context's logger, or else to a global one.
			return run(logr.NewContext(ctx, logr.FromContextOrDiscard(ctx)))
		}})
	}
	if c.source == nil || c.Handover.Bootstrap.Worker == nil || c.Handover.Infrastructure == nil {
		return handover.AddTo(g, handover.Config{}, add("Check the Config", func(context.Context) error {
			return fmt.Errorf("%w: it must come from shoot.Load, with its Worker and Infrastructure", handover.ErrInvalidConfig)
		}, after...))
	}
	p := &preparation{source: c.source, config: c.Handover}

	connected := add("Connect to the bootstrap cluster", func(ctx context.Context) error { return p.connect(ctx, c.RESTConfig) }, after...)
	crds := add("Deploy CRDs", p.deployCRDs, connected)
	namespace := add("Deploy the namespace", retried(p.deployNamespace), connected)
	secrets := add("Generate CAs and the SSH key", retried(p.generateSecrets), namespace)
	cluster := add("Deploy the Cluster and credentials", p.deployCompanions, crds, secrets)
	manager := add("Deploy gardener-resource-manager", p.deployResourceManager, crds, secrets)
	installed := []flow.ID{cluster, add("Deploy system resources", retried(p.deploySystemResources), manager)}
	for _, e := range p.extensions {
		name := e.registration.Name
		installed = append(installed, add("Install extension "+name, func(ctx context.Context) error { return p.installExtension(ctx, name) }, manager))
	}
	policies := add("Deploy network policies", retried(p.deployNetworkPolicies), installed...)
	userData := add("Deploy OperatingSystemConfig", p.deployOperatingSystemConfig, policies)
	infrastructure := add("Deploy the Shoot's Infrastructure", p.deployInfrastructure, policies)
	// The provider's webhook adds its own container to the Deployment. Once the
	// provider has reconciled something, that webhook is sure to be registered.
	machines := add("Deploy machine-controller-manager", retried(p.deployMachineControllerManager), infrastructure)

	rest := c.Handover
	rest.Infrastructure, rest.Init = nil, p.withMachineTasks(rest.Init)
	rest.Bootstrap.Prepare = func(_ context.Context, c *bootstrap.Config) error {
		*c = p.completed()
		return nil
	}
	return handover.AddTo(g, rest, userData, machines)
}

// retried repeats run through an outage of the API server, or of a webhook
// whose Pod has only just started.
func retried(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error { return await.Retry(ctx, run) }
}
