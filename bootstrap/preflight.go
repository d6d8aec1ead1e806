package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/internal/unmanaged"
	"github.com/gardenboot/gardenboot/internal/await"
)

// preflightTimeout is short, because a cluster that never answered is more
// likely the wrong one than one that is restarting.
const preflightTimeout = 30 * time.Second

// Preflight makes the checks of [Run] for a caller who is about to create the
// Worker's companions, so the Cluster and the namespace need not exist yet. It
// writes nothing, and does not call Prepare.
func Preflight(ctx context.Context, c Config) error {
	return c.withDefaults().preflight(ctx, false)
}

// preflight finds what would make a run fail later. It validates c, and then
// makes its own checks of the cluster and the extra ones, all at once.
func (c Config) preflight(ctx context.Context, attach bool, extra ...func(context.Context) error) error {
	if err := c.validate(attach); err != nil || c.Worker == nil && c.Bastion == nil {
		return err
	}
	checks := slices.Insert(extra, 0, c.checkUnmanaged)
	if c.Worker != nil {
		checks = append(checks, c.checkOnlyWorker, c.checkMachinesReadable, c.checkHostKeysReadable)
	}
	if c.Bastion != nil {
		checks = append(checks, c.checkBastionReadable)
	}
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	errs := inParallel(len(checks), len(checks), func(i int) error { return await.Retry(ctx, checks[i]) })
	if ctx.Err() != nil {
		return cmp.Or(errs...) // an outage fails every check alike
	}
	return errors.Join(errs...)
}

// existingWorker reads the Worker that c names.
func (c Config) existingWorker(ctx context.Context) (*extensionsv1alpha1.Worker, error) {
	var v validator
	v.client(c, &extensionsv1alpha1.Worker{})
	v.workerName(c.Worker)
	if err := v.err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	worker := c.workerKey()
	return worker, await.Retry(ctx, func(ctx context.Context) error { return await.Get(ctx, c.Client, worker) })
}

// workerKey returns an empty Worker with the name of ours.
func (c Config) workerKey() *extensionsv1alpha1.Worker {
	return &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{Namespace: c.Worker.Namespace, Name: c.Worker.Name}}
}

func (c Config) checkUnmanaged(ctx context.Context) error {
	if c.AllowManaged {
		return nil
	}
	return unmanaged.Check(ctx, c.Client, ErrManagedCluster)
}

func (c Config) checkCluster(ctx context.Context) error {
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

func (c Config) checkOnlyWorker(ctx context.Context) error {
	var workers extensionsv1alpha1.WorkerList
	if err := await.List(ctx, c.Client, &workers, client.InNamespace(c.Worker.Namespace)); err != nil {
		return err
	}
	for _, other := range workers.Items {
		if other.Name != c.Worker.Name {
			return fmt.Errorf("%s already exists, and two Workers in one namespace delete each other's machines: use its name instead of %q, or another namespace",
				await.Name(&other), c.Worker.Name)
		}
	}
	return nil
}

func (c Config) checkMachinesReadable(ctx context.Context) error {
	_, err := readPools(ctx, c, c.Worker)
	return err
}

func (c Config) checkHostKeysReadable(ctx context.Context) error {
	if c.SSH.HostKeys != nil {
		return nil
	}
	_, err := newKeyStore(c.Client, c.Worker.Namespace).read(ctx)
	return err
}

func (c Config) checkBastionReadable(ctx context.Context) error {
	_, err := await.Find(ctx, c.Client, &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: c.Bastion.Namespace, Name: c.Bastion.Name}})
	return err
}
