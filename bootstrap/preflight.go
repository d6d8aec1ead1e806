package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
)

// preflightTimeout is short, because a cluster that never answered is more
// likely the wrong one than one that is restarting.
const preflightTimeout = 30 * time.Second

// Preflight makes the checks of [Run] for a caller who is about to create the
// Worker's companions, so the Cluster and the namespace need not exist yet. It
// writes nothing, and does not call Prepare.
func Preflight(ctx context.Context, c Config) error {
	c = c.withDefaults()
	if err := c.validate(true); err != nil || c.Worker == nil && c.Bastion == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	return c.check(ctx, c.checkUnmanaged)
}

// preflight finds what would make the run fail later, and writes nothing. For
// Attach, the Config that it returns holds the cluster's Worker.
func preflight(ctx context.Context, c Config, attach bool) (Config, error) {
	if err := c.validate(!attach); err != nil {
		return c, err
	}
	if c.Worker == nil && c.Bastion == nil {
		return c, nil
	}
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()

	if attach && c.Worker != nil {
		worker := c.workerKey()
		if err := await.Retry(ctx, func(ctx context.Context) error { return await.Get(ctx, c.Client, worker) }); err != nil {
			return c, err
		}
		c.Worker = worker
		c = c.withDefaults()
		if err := c.validate(true); err != nil {
			return c, err
		}
	}

	return c, c.check(ctx, c.checkUnmanaged, c.checkCluster)
}

// check runs these checks, and those for c's Worker and Bastion, all at once.
func (c Config) check(ctx context.Context, checks ...func(context.Context) error) error {
	if c.Worker != nil {
		checks = append(checks, c.checkOnlyWorker, c.checkMachinesReadable, c.checkHostKeysReadable)
	}
	if c.Bastion != nil {
		checks = append(checks, c.checkBastionReadable)
	}
	errs := inParallel(len(checks), len(checks), func(i int) error { return await.Retry(ctx, checks[i]) })
	for _, err := range errs {
		if err != nil && ctx.Err() != nil {
			return err // an outage fails every check alike
		}
	}
	return errors.Join(errs...)
}

// workerKey returns an empty Worker with the name of ours.
func (c Config) workerKey() *extensionsv1alpha1.Worker {
	return &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{Namespace: c.Worker.Namespace, Name: c.Worker.Name}}
}

func (c Config) checkUnmanaged(ctx context.Context) error {
	if c.AllowManaged {
		return nil
	}
	for _, name := range []string{constants.DeploymentNameGardenlet, constants.DeploymentNameGardenerOperator} {
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: constants.GardenNamespace, Name: name}}
		switch err := await.Get(ctx, c.Client, deployment); {
		case err == nil:
			return fmt.Errorf("the cluster runs %s, so Gardener manages it: check the kubeconfig, or %w", await.Name(deployment), ErrManagedCluster)
		case !await.Absent(err):
			return fmt.Errorf("check that Gardener does not manage the cluster (%w): %w", ErrManagedCluster, err)
		}
	}
	return nil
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
	_, err := takeCensus(ctx, c, c.Worker)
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
	err := await.Get(ctx, c.Client, &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: c.Bastion.Namespace, Name: c.Bastion.Name}})
	if await.Absent(err) {
		return nil
	}
	return err
}
