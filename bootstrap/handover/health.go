package handover

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
)

const (
	// These two may be among [Init.SkipChecks], for an init that makes less than a cluster.
	checkAPIServer = "api-server"
	checkNode      = "node"
	// expectAnnotation, on the kubeconfig's Secret, holds [Init.makes] for later health checks.
	expectAnnotation = "gardenboot/expect"
)

// makes says how much of a cluster can ever be seen to work after this init.
func (i Init) makes() health.Expect {
	switch skips := func(name string) bool { return slices.Contains(i.SkipChecks, name) }; {
	case skips(checkAPIServer), skips("tunnel"): // without a tunnel we cannot ask
		return health.ExpectLogins
	case skips(checkNode):
		return health.ExpectAPIServer
	}
	return health.ExpectAll
}

// expectedAfterInit says what has to work as soon as init has ended. gardenadm leaves
// a ready Node. kubeadm's is not ready until somebody installs a network plugin.
func (c Config) expectedAfterInit() health.Expect {
	switch {
	case c.Init.makes() != health.ExpectAll:
		return c.Init.makes()
	case c.runsGardenadm():
		return health.ExpectReadyNode
	}
	return health.ExpectNode
}

// CheckCluster waits, for [Config.HealthTimeout], until the API server on the chosen
// machine is ready and has a Node. After gardenadm's init, that Node must be ready
// too. Otherwise the error is [health.ErrUnhealthy]. It asks through SSH, and writes
// nothing. For an init that makes less, see [Init.SkipChecks].
func (s *Steps) CheckCluster(ctx context.Context, conn *bootstrap.Connector) (health.Report, error) {
	machine, _, err := s.chosen(ctx, conn)
	if err != nil {
		return health.Report{}, err
	}
	login, err := conn.Connect(ctx, machine.Name)
	if err != nil {
		return health.Report{}, err
	}
	defer login.Close()
	report := health.Look(ctx, machine, login, health.Options{Expect: s.config.expectedAfterInit(), Kubeconfig: s.config.Init.Kubeconfig, Wait: s.config.HealthTimeout})
	switch {
	case report.Healthy:
		flow.Status(ctx, describe(report))
		return report, nil
	case ctx.Err() != nil:
		return report, fmt.Errorf("%w: %w", errs.FromContext(ctx), report.Err())
	}
	lacking, check := "API server that the machine can reach", checkAPIServer
	if report.Machines[0].APIServer == health.Ready {
		lacking, check = "Node", checkNode
	}
	return report, fmt.Errorf("%w\nInit has succeeded. A rerun looks again; to wait longer than %s, %w\nIf this init makes no %s, %w",
		report.Err(), s.config.HealthTimeout, errs.GoOrTool("set Config.HealthTimeout", "add --health-timeout"),
		lacking, errs.GoOrTool(fmt.Sprintf("add %q to Init.SkipChecks", check), "add --skip-check "+check))
}

func describe(r health.Report) string {
	switch {
	case r.Machines[0].APIServer != health.Ready:
		return "left out"
	case len(r.Nodes) == 0:
		return "the API server is ready"
	}
	ready := slices.DeleteFunc(slices.Clone(r.Nodes), func(n health.Node) bool { return !n.Ready })
	return fmt.Sprintf("the API server is ready, and so are %d of %d Nodes", len(ready), len(r.Nodes))
}

// HealthOptions returns the options for [health.Check] that fit the handover's init:
// where its kubeconfig is, and whether it makes an API server and a Node. If that was
// not stored or may not be read, they are the defaults, which expect the most.
func (d Deployed) HealthOptions(ctx context.Context) (health.Options, error) {
	if d.client == nil {
		return health.Options{}, nil
	}
	secret, err := readKubeconfigSecret(ctx, d.client, d.Worker.Namespace)
	if apierrors.IsForbidden(err) {
		return health.Options{}, nil
	} else if err != nil {
		return health.Options{}, err
	}
	return health.Options{
		Expect:     health.Expect(secret.Annotations[expectAnnotation]),
		Kubeconfig: cmp.Or(secret.Annotations[kubeconfigPathAnnotation], usualKubeconfigPath),
	}, nil
}
