package extension

import (
	"context"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
)

// restorePatience is how long [TakeBack] waits for a restore that keeps
// failing.
const restorePatience = 30 * time.Second

// TakeBack prepares obj for its deletion. Deleting a migrated object would
// leave its cloud resources behind, so TakeBack asks the extension to restore
// it, and waits for that. It also returns nil if the restore keeps failing but
// obj has a finalizer again: the cause of that failure may be why the caller
// wants obj gone.
func TakeBack(ctx context.Context, c client.Client, obj Object, timeout time.Duration) error {
	w := WaitFor(c, obj, timeout)
	w.Object = "the restoration of " + w.Object
	var failingSince time.Time
	return await.Until(ctx, c, w, func(ctx context.Context) (await.State, error) {
		if gone, err := readSame(ctx, c, obj); gone || err != nil {
			return await.State{Done: gone}, err
		}
		requested, last := obj.GetAnnotations()[constants.GardenerOperation], lastOperation(obj)
		state := judgeRunning(obj, gardencorev1beta1.LastOperationTypeRestore, Baseline{}).State
		switch {
		case obj.GetDeletionTimestamp() != nil:
			state.Done = true
		// The extension removes the annotation when the migration ends. If we asked
		// for a restore now, it would remove our request instead.
		case requested == constants.GardenerOperationMigrate && (!Errored(obj) || processing(obj)):
			state.Phase = "waiting for the migration to end"
		case Migrating(obj) && requested != constants.GardenerOperationRestore:
			return state, requestRestore(ctx, c, obj)
		case last.Type == gardencorev1beta1.LastOperationTypeRestore && Errored(obj):
			if failingSince.IsZero() {
				failingSince = time.Now()
			}
			state.Done = len(obj.GetFinalizers()) > 0 && time.Since(failingSince) >= restorePatience
		default:
			state.Done = requested != constants.GardenerOperationRestore
		}
		return state, nil
	})
}

func requestRestore(ctx context.Context, c client.Client, obj Object) error {
	// To be restored, a Worker must have a status.state. An empty one will do
	// while its Machines still exist.
	if _, isWorker := obj.(*extensionsv1alpha1.Worker); isWorker && obj.GetExtensionStatus().GetState() == nil {
		if err := c.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(`{"status":{"state":{}}}`))); err != nil {
			return await.Explain("patch the status of", obj, err)
		}
	}
	_, err := writeAnnotated(ctx, c, obj, clone(obj), constants.GardenerOperation, constants.GardenerOperationRestore)
	return err
}
