package shoot

import (
	"context"
	"math"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/flow"
)

// Run runs the tasks of [AddTo]. It may be killed at any point and run again.
// After a failure it removes at most the Bastion, as [handover.Run] does.
func Run(ctx context.Context, c Config) (*handover.Result, error) {
	g := flow.New("shoot")
	result, _ := AddTo(g, c)
	// Removing the Bastion is the only slow Undo, and Bootstrap.Timeouts.Cleanup bounds that.
	if _, err := g.Run(ctx, flow.Options{Observer: c.Handover.Bootstrap.Observer, UndoTimeout: math.MaxInt64}); err != nil {
		return nil, err
	}
	return result, nil
}

// AddTo adds to g, behind after, the tasks of [handover.AddTo] and those that
// prepare the bootstrap cluster for them. Handover.Timeout bounds each task before
// the Worker. AddTo asks no cluster, so g's Plan needs no RESTConfig.
func AddTo(g *flow.Graph, c Config, after ...flow.ID) (*handover.Result, flow.ID) {
	var phases phase.Run
	result := bind(&phases, &c)
	return result, phases.AddTo(g, after...)
}
