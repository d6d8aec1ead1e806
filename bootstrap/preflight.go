package bootstrap

import (
	"context"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

// Preflight makes the checks of [Run], except that the Cluster object and the
// namespace need not exist yet. It is for a caller who is about to create them. It
// writes nothing, and does not call Prepare.
func Preflight(ctx context.Context, c Config) error {
	c.Prepare = nil
	var phases phase.Run
	Bind(&phases, &c)
	return phases.Preflight(ctx)
}

// existingWorker reads the Worker that c names.
func (c Config) existingWorker(ctx context.Context) (*extensionsv1alpha1.Worker, error) {
	var v validator
	v.client(c, &extensionsv1alpha1.Worker{})
	v.workerName(c.Worker)
	if err := v.err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, phase.CheckTimeout)
	defer cancel()
	worker := c.workerKey()
	return worker, await.Retry(ctx, func(ctx context.Context) error { return await.Get(ctx, c.Client, worker) })
}

// workerKey returns an empty Worker with the name of ours.
func (c Config) workerKey() *extensionsv1alpha1.Worker {
	return &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{Namespace: c.Worker.Namespace, Name: c.Worker.Name}}
}

// bastionKey returns an empty Bastion with the name of ours.
func (c Config) bastionKey() *extensionsv1alpha1.Bastion {
	return &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: c.Bastion.Namespace, Name: c.Bastion.Name}}
}

func (r *run) checkUnmanaged(ctx context.Context) error {
	c := *r.config
	if c.AllowManaged || c.Worker == nil && c.Bastion == nil {
		return nil
	}
	return guard.CheckUnmanaged(ctx, c.Client, ErrManagedCluster)
}

func (r *run) checkCluster(ctx context.Context) error {
	c := *r.config
	if c.Worker == nil && c.Bastion == nil {
		return nil
	}
	cluster := &extensionsv1alpha1.Cluster{}
	if c.Worker != nil {
		cluster.Name = c.Worker.Namespace
	} else {
		cluster.Name = c.Bastion.Namespace
	}
	err := await.Get(ctx, c.Client, cluster)
	if await.Absent(err) {
		return fmt.Errorf("extensions ignore a namespace that has no Cluster of its name, so create that first: %w", err)
	}
	return err
}

func (r *run) checkOnlyWorker(ctx context.Context) error {
	c := *r.config
	if c.Worker == nil {
		return nil
	}
	var workers extensionsv1alpha1.WorkerList
	if err := await.List(ctx, c.Client, &workers, client.InNamespace(c.Worker.Namespace)); err != nil {
		return err
	}
	for _, other := range workers.Items {
		if other.Name != c.Worker.Name {
			return flow.Permanent(fmt.Errorf("%s already exists, and two Workers in one namespace delete each other's machines: use its name instead of %q, or another namespace",
				await.Name(&other), c.Worker.Name))
		}
	}
	return nil
}

func (r *run) checkMachinesReadable(ctx context.Context) error {
	c := *r.config
	if c.Worker == nil {
		return nil
	}
	_, err := readPools(ctx, c, c.Worker)
	return err
}

func (r *run) checkHostKeysReadable(ctx context.Context) error {
	c := *r.config
	if c.Worker == nil || c.SSH.HostKeys != nil {
		return nil
	}
	_, err := newKeyStore(c.Client, c.Worker.Namespace).read(ctx)
	return err
}

func (r *run) checkBastionReadable(ctx context.Context) error {
	c := *r.config
	if c.Bastion == nil {
		return nil
	}
	_, err := await.Find(ctx, c.Client, c.bastionKey())
	return err
}
