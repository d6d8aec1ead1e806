package handover

import (
	"context"
	"fmt"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
)

// firstForInit returns the first of machines that init may run on.
func (s *Steps) firstForInit(ctx context.Context, machines []bootstrap.Machine) (bootstrap.Machine, error) {
	cluster, err := s.cluster(ctx)
	if err != nil {
		return bootstrap.Machine{}, err
	}
	pools, err := s.config.poolsForInit(cluster)
	if err != nil {
		return bootstrap.Machine{}, err
	}
	i := slices.IndexFunc(machines, func(m bootstrap.Machine) bool { return len(pools) == 0 || slices.Contains(pools, m.Pool) })
	if i < 0 {
		return bootstrap.Machine{}, flow.Permanent(fmt.Errorf("init runs only on a machine of the control plane pool %q, which has none: give it a minimum of 1 or more", pools[0]))
	}
	return machines[i], nil
}

// poolsForInit returns the pools whose machines init may run on. None means
// any machine, because the Worker has a single pool.
func (c Config) poolsForInit(cluster *extensionsv1alpha1.Cluster) ([]string, error) {
	shoots, err := c.shoots(cluster)
	if err != nil {
		return nil, err
	}
	workers, pools, named := shoots[0].Spec.Provider.Workers, c.Bootstrap.Worker.Spec.Pools, c.Bootstrap.Pools
	i := slices.IndexFunc(workers, func(w gardencorev1beta1.Worker) bool { return w.ControlPlane != nil })
	if i < 0 {
		if len(pools) > 1 && len(named) == 0 {
			return nil, fmt.Errorf("%w: the Worker has several pools, and the Shoot marks none with controlPlane: name the one for init in %w",
				ErrInvalidConfig, errs.GoOrTool("Bootstrap.Pools", "--pool"))
		}
		return named, nil
	}
	marked := workers[i].Name
	inWorker := slices.ContainsFunc(pools, func(pool extensionsv1alpha1.WorkerPool) bool { return pool.Name == marked })
	if !inWorker || len(named) > 0 && !slices.Contains(named, marked) {
		return nil, fmt.Errorf("%w: init runs only on the Shoot's control plane pool %q: add it to the Worker, and to %w if that is set",
			ErrInvalidConfig, marked, errs.GoOrTool("Bootstrap.Pools", "--pool"))
	}
	return []string{marked}, nil
}
