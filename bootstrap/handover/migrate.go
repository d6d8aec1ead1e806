package handover

import (
	"context"
	"fmt"
	"slices"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// ScaleDown scales the Deployment machine-controller-manager beside the Worker
// to zero and waits until its pods are gone, so that only the new cluster acts
// on the machines. Terminating pods are seen only where the cluster reports
// status.terminatingReplicas. Without such a Deployment it does nothing.
func (s *Steps) ScaleDown(ctx context.Context) error {
	key := &appsv1.Deployment{ObjectMeta: s.meta(constants.DeploymentNameMachineControllerManager)}
	switch err := s.scale(ctx, key, 0); {
	case await.Absent(err):
		flow.Status(ctx, "there is no "+await.Name(key))
		return nil
	case err != nil:
		return err
	}

	wait := await.Wait{
		Object: "the scale-down of " + await.Name(key), Timeout: s.config.Timeout,
		Watch: []await.Source{{List: &appsv1.DeploymentList{}, Namespace: key.Namespace, Name: key.Name}},
	}
	return await.Until(ctx, s.client, wait, func(ctx context.Context) (await.State, error) {
		deployment := key.DeepCopy()
		if err := await.Get(ctx, s.client, deployment); err != nil {
			return await.State{Done: await.Absent(err)}, client.IgnoreNotFound(err)
		}
		pods := deployment.Status.Replicas + ptr.Deref(deployment.Status.TerminatingReplicas, 0)
		return await.State{
			Done:  pods == 0 && ptr.Deref(deployment.Spec.Replicas, 1) == 0 && deployment.Status.ObservedGeneration >= deployment.Generation,
			Phase: fmt.Sprintf("pods left: %d", pods),
			Hint:  "is kube-controller-manager running, and does something scale the Deployment up again?",
		}, nil
	})
}

// scale sets the Deployment to 0 or 1 replicas. Asked for 1, it leaves a higher
// number alone.
func (s *Steps) scale(ctx context.Context, key *appsv1.Deployment, replicas int32) error {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	return await.Retry(ctx, func(ctx context.Context) error {
		deployment := key.DeepCopy()
		if err := await.Get(ctx, s.client, deployment); err != nil || min(ptr.Deref(deployment.Spec.Replicas, 1), 1) == replicas {
			return err
		}
		// We use the scale subresource, because the right to patch the Deployment would also
		// let us change its image.
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
		return await.Explain("patch the scale of", key, s.client.SubResource("scale").Patch(ctx, deployment, patch))
	})
}

// Migrate makes the extensions let go of every Infrastructure, Worker and
// DNSRecord in the namespace, whoever deployed it, and waits for that. The
// objects and what they made stay, but the bootstrap cluster no longer
// changes any of it; only [Destroy] takes it back. What is migrated already is not written.
func (s *Steps) Migrate(ctx context.Context) error {
	request, cancel := s.bounded(ctx)
	defer cancel()
	objects, err := s.listExtensions(request, &extensionsv1alpha1.InfrastructureList{}, &extensionsv1alpha1.WorkerList{}, &extensionsv1alpha1.DNSRecordList{})
	if err != nil {
		return err
	}
	baselines := make([]extension.Baseline, len(objects))
	for i, obj := range objects {
		if baselines[i], err = extension.Migrate(request, s.client, obj); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, obj := range objects {
		name := await.Kind(obj)
		waiting := flow.WithStatus(ctx, func(line string) { flow.Status(ctx, name+": "+line) })
		group.Go(func() error { return extension.WaitMigrated(waiting, s.client, obj, baselines[i], s.config.Timeout) })
	}
	return group.Wait()
}

// listExtensions returns the objects of these kinds that are not being deleted.
func (s *Steps) listExtensions(ctx context.Context, lists ...client.ObjectList) (objects []extension.Object, err error) {
	for _, list := range lists {
		if err := listInto(ctx, s, list, &objects); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(objects, func(obj extension.Object) bool { return obj.GetDeletionTimestamp() != nil }), nil
}
