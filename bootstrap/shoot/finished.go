package shoot

import (
	"context"
	"errors"
	"slices"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	resourcesv1alpha1 "github.com/gardener/gardener/pkg/apis/resources/v1alpha1"
	"github.com/gardener/gardener/pkg/utils/kubernetes/health"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// findFinished sets p.finished if an earlier run has handed the machines over and
// seen init succeed, and Gardener's components are still healthy. All that is left
// for them to do is to make a Bastion or to tear down, so this run does not deploy
// them again, unless it is asked to update.
func (p *preparation) findFinished(ctx context.Context) error {
	p.finished = false
	if p.config.Bootstrap.Update {
		return nil
	}
	record, err := handover.ReadRecord(ctx, p.client, p.namespace())
	if errors.Is(err, handover.ErrNotFound) {
		return nil
	} else if err != nil || record.Init != handover.InitSucceeded {
		return err
	}
	worker := &extensionsv1alpha1.Worker{ObjectMeta: p.meta(p.config.Bootstrap.Worker.Name)}
	if found, err := await.Find(ctx, p.client, worker); !found || !extension.Migrating(worker) {
		return await.IgnoreGone(err)
	}
	manager := &appsv1.Deployment{ObjectMeta: p.meta(constants.DeploymentNameGardenerResourceManager)}
	if found, err := await.Find(ctx, p.client, manager); !found || health.CheckDeployment(manager) != nil {
		return await.IgnoreGone(err)
	}
	for _, e := range p.extensions {
		installed := &resourcesv1alpha1.ManagedResource{ObjectMeta: p.meta(e.registration.Name)}
		if found, err := await.Find(ctx, p.client, installed); !found || health.CheckManagedResource(installed) != nil {
			return await.IgnoreGone(err)
		}
	}
	p.finished = true
	// The deployed Cluster has the networks that the cloud gave. Ours would take them out.
	p.config.Companions = slices.DeleteFunc(p.config.Companions, func(obj client.Object) bool {
		_, isCluster := obj.(*extensionsv1alpha1.Cluster)
		return isCluster
	})
	return nil
}

// unlessFinished leaves run out if findFinished has found nothing to do.
func (p *preparation) unlessFinished(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if p.finished {
			flow.Status(ctx, "left out: init has succeeded")
			return nil
		}
		return run(ctx)
	}
}
