package handover

import (
	"context"
	"math"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/flow"
)

// Result is what a handover leaves.
type Result struct {
	// Connector is logged in to every machine. The caller must Close it, which
	// removes the Bastion unless no other could be made; see [Run]. Its RESTConfig
	// reaches the new API server.
	Connector *bootstrap.Connector
	// Machine is the machine that init ran on.
	Machine bootstrap.Machine
	// Kubeconfig is the new cluster's admin kubeconfig, as init wrote it.
	Kubeconfig []byte
	// Health is what [Steps.CheckCluster] has seen from that machine.
	Health health.Report
}

// Run runs the tasks of [AddTo]. After a failure or a cancellation it returns
// nil, and removes the Bastion and nothing else. Once init has started it keeps
// the Bastion too, for a retry. A successful rerun or [Destroy] removes it.
//
// On OpenStack and AWS no Bastion can be made after gardenadm init, unless the
// network is your own. There the Bastion also stays after a success, until
// [Destroy] or bastion.Remove.
func Run(ctx context.Context, c Config) (*Result, error) {
	g := flow.New("handover")
	result, _ := AddTo(g, c)
	// Removing the Bastion is the only slow Undo, and Bootstrap.Timeouts.Cleanup bounds that.
	if _, err := g.Run(ctx, flow.Options{Observer: c.Bootstrap.Observer, UndoTimeout: math.MaxInt64}); err != nil {
		return nil, err
	}
	return result, nil
}

// AddTo adds the [Steps], and those of [bootstrap.AddTo], to g behind after. The
// Result is complete in tasks that come after the returned ID; closing its
// Connector is always safe once g has run.
//
// AddTo asks no cluster, so g's Plan needs no Client. A wrong Config fails the
// first task.
func AddTo(g *flow.Graph, c Config, after ...flow.ID) (*Result, flow.ID) {
	var phases phase.Run
	result := Bind(&phases, &c)
	return result, phases.AddTo(g, after...)
}
