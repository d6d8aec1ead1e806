package extension

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/cloud"
)

// idleAfter is longer than the pause between two reconciliations that follow each other.
const idleAfter = 3 * time.Second

// WaitDeletable returns when worker can be deleted safely, which for most Workers is at
// once. A Worker with a field that [cloud.Pools] names in DeleteWhenIdle must not be about
// to finish a reconciliation. So none may have run for a moment, or the last one must have
// failed. Pass worker as it was read from the cluster.
func WaitDeletable(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, timeout time.Duration) error {
	if !cloud.Of(worker.Spec.Type).Pools.DeleteWhenIdle.SetInAnyPool(worker) {
		return nil
	}
	w, lastBusy := WaitFor(c, worker, timeout), time.Now()
	w.Object = "the end of the reconciliation of " + w.Object
	return await.Until(ctx, c, w, func(ctx context.Context) (await.State, error) {
		if gone, err := readSame(ctx, c, worker); gone || err != nil {
			return await.State{Done: gone}, err
		}
		if processing(worker) {
			lastBusy = time.Now()
		}
		state := describe(worker).State
		state.Done = worker.DeletionTimestamp != nil || Errored(worker) || time.Since(lastBusy) >= idleAfter
		return state, nil
	})
}

// deleteAgainAfter is how long a Worker's failed deletion waits for its next attempt. The
// extension's own delay doubles with each failure, including those of the creation.
const deleteAgainAfter = 15 * time.Second

// WaitDeleted returns when obj is gone. Pass obj as [Delete] left it. The error
// names what is left and the command that removes it.
func WaitDeleted(ctx context.Context, c client.Client, obj Object, timeout time.Duration) error {
	var history errorHistory
	since, w := BaselineOf(obj), WaitFor(c, obj, timeout)
	w.Object = "the deletion of " + w.Object
	_, isWorker := obj.(*extensionsv1alpha1.Worker)
	lastAttempt := time.Now()
	err := await.Until(ctx, c, w, func(ctx context.Context) (await.State, error) {
		if gone, err := readSame(ctx, c, obj); gone || err != nil {
			return await.State{Done: gone}, err
		}
		v := judgeRunning(obj, gardencorev1beta1.LastOperationTypeDelete, since)
		if finalizers := obj.GetFinalizers(); len(finalizers) > 0 {
			v.Phase += ", held by " + strings.Join(finalizers, ", ")
		}
		if !isWorker || slices.ContainsFunc(v.Codes, deniedCode) {
			return history.add(obj, v)
		}
		// If a Machine could not be made, the Worker's deletion fails with that Machine's old
		// error, such as an unknown image or a full quota, until the Machines are gone.
		v.Outcome = Pending
		if processing(obj) {
			lastAttempt = time.Now()
		} else if Errored(obj) && time.Since(lastAttempt) >= deleteAgainAfter {
			lastAttempt = time.Now()
			// Any change to an object that is being deleted starts an attempt.
			if _, err := writeAnnotated(ctx, c, obj, clone(obj), constants.ConfirmationDeletion, "true"); err != nil {
				return v.State, err
			}
		}
		return history.add(obj, v)
	})
	if failed, ok := errors.AsType[*await.WaitError](err); ok {
		failed.Hint = strings.TrimSpace(failed.Hint + " It may still hold cloud resources; to remove it: " + RemoveCommand(obj))
	}
	return err
}

// RemoveCommand returns the kubectl commands that delete obj.
func RemoveCommand(obj Object) string {
	target := fmt.Sprintf("-n %s %s.%s/%s", obj.GetNamespace(), strings.ToLower(await.Kind(obj)), extensionsv1alpha1.SchemeGroupVersion.Group, obj.GetName())
	return fmt.Sprintf("kubectl annotate --overwrite %s %s=true && kubectl delete %s", target, constants.ConfirmationDeletion, target)
}
