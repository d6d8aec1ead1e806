package bootstrap

import (
	"context"

	"github.com/gardenboot/gardenboot/internal/await"
)

// ListMachines is [WaitMachines] without the wait: it returns the machines that
// have an address now, which may be none.
func ListMachines(ctx context.Context, c Config) ([]Machine, error) {
	return gatherMachines(ctx, c, func(ctx context.Context, c Config) ([]Machine, error) {
		worker := c.workerKey()
		if err := await.Get(ctx, c.Client, worker); err != nil {
			return nil, err
		}
		var p problems
		if p.pools(c, worker); len(p) > 0 {
			return nil, p.err()
		}
		found, err := takeCensus(ctx, c, worker)
		return found.machines, err
	})
}
