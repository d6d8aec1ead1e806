// Package fakeclient shows the unit test of an installer with nothing but
// controller-runtime's fake client: the test plays the controllers.
//
// That suits code that stops before SSH, and tests that need exact statuses.
// For all else, package bootstraptest is less work.
package fakeclient

import (
	"context"

	"github.com/gardenboot/gardenboot/bootstrap"
)

// provision deploys the Worker and returns its machines.
func provision(ctx context.Context, config bootstrap.Config) ([]bootstrap.Machine, error) {
	worker, err := bootstrap.NewWorker(config)
	if err != nil {
		return nil, err
	}
	if err := worker.Deploy(ctx); err != nil {
		return nil, err
	}
	if err := worker.Wait(ctx); err != nil {
		return nil, err
	}
	return bootstrap.WaitMachines(ctx, config)
}
