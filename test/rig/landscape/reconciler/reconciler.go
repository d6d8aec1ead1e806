// Package reconciler drives the landscape's actuators by Gardener's protocol for
// extension resources, without importing Gardener's main module.
package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	core "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gardenboot/gardenboot/test/rig/landscape/actuator"
)

// AddAll adds a controller for each actuator. The client must not cache.
func AddAll(mgr manager.Manager, c client.Client, set actuator.Set) error {
	return errors.Join(
		add(mgr, c, extensionsv1alpha1.WorkerResource, &extensionsv1alpha1.Worker{}, set.Worker),
		add(mgr, c, extensionsv1alpha1.BastionResource, &extensionsv1alpha1.Bastion{}, set.Bastion),
		add(mgr, c, extensionsv1alpha1.InfrastructureResource, &extensionsv1alpha1.Infrastructure{}, set.Infrastructure),
		add(mgr, c, extensionsv1alpha1.DNSRecordResource, &extensionsv1alpha1.DNSRecord{}, set.DNSRecord),
	)
}

type reconciler[T extensionsv1alpha1.Object] struct {
	client   client.Client
	kind     string
	empty    T
	actuator actuator.Actuator[T]
}

func add[T extensionsv1alpha1.Object](mgr manager.Manager, c client.Client, kind string, empty T, a actuator.Actuator[T]) error {
	return builder.ControllerManagedBy(mgr).
		For(empty, builder.WithPredicates(predicate.NewPredicateFuncs(ours), triggers())).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 32, // a Worker holds one while it waits for its machines
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](250*time.Millisecond, 2*time.Second),
		}).
		Complete(&reconciler[T]{c, kind, empty, a})
}

func ours(obj client.Object) bool {
	spec := obj.(extensionsv1alpha1.Object).GetExtensionSpec()
	class := spec.GetExtensionClass()
	return spec.GetExtensionType() == actuator.Type && (class == nil || *class == extensionsv1alpha1.ExtensionClassShoot)
}

func operation(obj client.Object) string { return obj.GetAnnotations()[constants.GardenerOperation] }

func requested(obj client.Object) bool {
	op := operation(obj)
	return op == constants.GardenerOperationReconcile || op == constants.GardenerOperationMigrate || op == constants.GardenerOperationRestore
}

func statusOf(obj client.Object) extensionsv1alpha1.Status {
	return obj.(extensionsv1alpha1.Object).GetExtensionStatus()
}

// triggers lets neither a changed spec nor our own writes, of the status or the
// finalizer, start an operation.
func triggers() predicate.Predicate {
	return predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool {
			last := statusOf(e.Object).GetLastOperation()
			return requested(e.Object) || e.Object.GetDeletionTimestamp() != nil || last == nil || last.State != core.LastOperationStateSucceeded
		},
		UpdateFunc: func(e event.UpdateEvent) bool {
			return (requested(e.ObjectNew) || e.ObjectNew.GetDeletionTimestamp() != nil) &&
				equality.Semantic.DeepEqual(statusOf(e.ObjectOld), statusOf(e.ObjectNew)) &&
				slices.Equal(e.ObjectOld.GetFinalizers(), e.ObjectNew.GetFinalizers())
		},
		DeleteFunc: func(event.DeleteEvent) bool { return false },
	}
}

func (r *reconciler[T]) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	obj := r.empty.DeepCopyObject().(T)
	if err := r.client.Get(ctx, request.NamespacedName, obj); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	err := r.operate(ctx, obj)
	if notYet, ok := errors.AsType[*actuator.NotYetError](err); ok {
		return reconcile.Result{RequeueAfter: notYet.After}, nil
	}
	return reconcile.Result{}, err
}

func (r *reconciler[T]) operate(ctx context.Context, obj T) error {
	switch operation(obj) {
	case constants.GardenerOperationWaitForState:
		return nil
	case constants.GardenerOperationReconcile:
		if err := r.dropOperation(ctx, obj); err != nil {
			return err
		}
	}
	if failed, err := r.shootFailed(ctx, obj.GetNamespace()); err != nil || (failed && r.kind != extensionsv1alpha1.BastionResource) {
		return err
	}

	finalizer := "extensions.gardener.cloud/" + strings.ToLower(r.kind)
	release := func() error { return r.edit(ctx, obj, func() { controllerutil.RemoveFinalizer(obj, finalizer) }) }
	kind, last := r.operationType(obj), statusOf(obj).GetLastOperation()
	migrated := last != nil && last.Type == core.LastOperationTypeMigrate && last.State == core.LastOperationStateSucceeded
	switch {
	case kind == core.LastOperationTypeMigrate:
		if err := r.report(ctx, obj, kind, "migrat", func(context.Context, T) error { return nil }); err != nil {
			return err
		}
		if err := release(); err != nil {
			return err
		}
		return client.IgnoreNotFound(r.dropOperation(ctx, obj))

	case migrated && kind != core.LastOperationTypeRestore:
		return nil

	case kind == core.LastOperationTypeDelete:
		if !controllerutil.ContainsFinalizer(obj, finalizer) {
			return nil
		}
		if err := r.report(ctx, obj, kind, "delet", r.actuator.Delete); err != nil {
			return err
		}
		return release()

	default:
		if err := r.edit(ctx, obj, func() { controllerutil.AddFinalizer(obj, finalizer) }); err != nil {
			return err
		}
		if err := r.report(ctx, obj, kind, "reconcil", r.actuator.Reconcile); err != nil || kind != core.LastOperationTypeRestore {
			return err
		}
		return r.dropOperation(ctx, obj)
	}
}

// shootFailed gives an error if there is no Cluster.
func (r *reconciler[T]) shootFailed(ctx context.Context, namespace string) (bool, error) {
	var cluster extensionsv1alpha1.Cluster
	if err := r.client.Get(ctx, client.ObjectKey{Name: namespace}, &cluster); err != nil {
		return false, err
	}
	var shoot core.Shoot
	if err := json.Unmarshal(cluster.Spec.Shoot.Raw, &shoot); err != nil {
		return false, fmt.Errorf("read the Shoot of Cluster %s: %w", namespace, err)
	}
	last := shoot.Status.LastOperation
	return last != nil && last.State == core.LastOperationStateFailed, nil
}

func (r *reconciler[T]) operationType(obj T) core.LastOperationType {
	last, movable := statusOf(obj).GetLastOperation(), r.kind != extensionsv1alpha1.BastionResource
	switch op := operation(obj); {
	case movable && op == constants.GardenerOperationMigrate:
		return core.LastOperationTypeMigrate
	case obj.GetDeletionTimestamp() != nil:
		return core.LastOperationTypeDelete
	case movable && op == constants.GardenerOperationRestore:
		return core.LastOperationTypeRestore
	case last == nil:
		return core.LastOperationTypeCreate
	case last.State != core.LastOperationStateSucceeded:
		return last.Type
	default:
		return core.LastOperationTypeReconcile
	}
}

func (r *reconciler[T]) dropOperation(ctx context.Context, obj T) error {
	return r.edit(ctx, obj, func() { delete(obj.GetAnnotations(), constants.GardenerOperation) })
}

// edit patches the metadata, and leaves obj as the server then has it.
func (r *reconciler[T]) edit(ctx context.Context, obj T, change func()) error {
	stale := false
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if stale {
			if err := r.client.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
				return err
			}
		}
		stale = true
		before := obj.DeepCopyObject().(T)
		if change(); equality.Semantic.DeepEqual(before, obj) {
			return nil
		}
		return r.client.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
}

// report runs work between the states Processing and Error or Succeeded. The
// stem is that of the verb for the descriptions.
func (r *reconciler[T]) report(ctx context.Context, obj T, kind core.LastOperationType, stem string, work func(context.Context, T) error) error {
	write := func(state core.LastOperationState, progress int32, description string, more func(extensionsv1alpha1.Status)) error {
		patch := client.MergeFrom(obj.DeepCopyObject().(T))
		statusOf(obj).SetLastOperation(&core.LastOperation{
			Type: kind, State: state, Progress: progress, Description: description, LastUpdateTime: metav1.Now(),
		})
		more(statusOf(obj))
		return r.client.Status().Patch(ctx, obj, patch)
	}
	// Processing leaves lastError and observedGeneration as they were.
	doing := stem + "ing the " + r.kind
	if err := write(core.LastOperationStateProcessing, 1, strings.ToUpper(doing[:1])+doing[1:], func(extensionsv1alpha1.Status) {}); err != nil {
		return err
	}
	generation := obj.GetGeneration()
	conclude := func(lastError *core.LastError) func(extensionsv1alpha1.Status) {
		return func(status extensionsv1alpha1.Status) {
			status.SetObservedGeneration(generation)
			status.SetLastError(lastError)
		}
	}
	err := work(ctx, obj)
	if err == nil {
		return write(core.LastOperationStateSucceeded, 100, "Successfully "+stem+"ed "+r.kind, conclude(nil))
	}
	lastError := &core.LastError{Description: fmt.Sprintf("Error %sing %s: %v", stem, r.kind, err), LastUpdateTime: new(metav1.Now())}
	var coder interface{ Codes() []core.ErrorCode }
	if errors.As(err, &coder) {
		lastError.Codes = coder.Codes()
	}
	return errors.Join(err, write(core.LastOperationStateError, 50, lastError.Description, conclude(lastError)))
}
