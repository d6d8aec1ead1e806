package extension

import (
	"context"
	"reflect"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
)

// Deploy reads obj from the cluster and calls change, which edits obj and says
// whether to write it. If the object does not exist, obj is as the caller passed
// it. A write asks the extension to reconcile. After a conflict all of this is
// repeated. Pass the result to [Wait].
func Deploy(ctx context.Context, c client.Client, obj Object, change func(exists bool) (write bool, err error)) (Baseline, error) {
	var since Baseline
	given := clone(obj)
	err := await.Retry(ctx, func(ctx context.Context) error {
		assign(obj, clone(given))
		var before Object
		if err := read(ctx, c, obj); err == nil {
			before = clone(obj)
		} else if !await.Absent(err) {
			return err
		}
		write, err := change(before != nil)
		if write && err == nil {
			since, err = Reconcile(ctx, c, obj, before)
		}
		return err
	})
	return since, err
}

// Reconcile writes obj with a request to reconcile it, once. before is obj as it
// was read, or nil to create it. Pass the result to [Wait].
func Reconcile(ctx context.Context, c client.Client, obj, before Object) (Baseline, error) {
	if before != nil && statusMayRepeat(before, obj) {
		await.Sleep(ctx, time.Second)
	}
	return writeAnnotated(ctx, c, obj, before, constants.GardenerOperation, constants.GardenerOperationReconcile)
}

// statusMayRepeat reports whether the status after the next reconcile could be
// identical to the current one, so that we could not tell that it has happened.
// Timestamps in a status are whole seconds. If the generation does not change,
// only waiting a second makes the two differ.
func statusMayRepeat(before, after Object) bool {
	return lastOperation(before).State == gardencorev1beta1.LastOperationStateSucceeded &&
		(before.GetGeneration() == 0 || equality.Semantic.DeepEqual(before.GetExtensionSpec(), after.GetExtensionSpec()))
}

// Migrate asks the extension to release obj and keep its cloud resources. It
// writes nothing if obj is gone or migrated. Pass the result to [WaitMigrated].
func Migrate(ctx context.Context, c client.Client, obj Object) (Baseline, error) {
	var since Baseline
	err := await.Retry(ctx, func(ctx context.Context) error {
		err := read(ctx, c, obj)
		if err == nil && !Migrated(obj) {
			since, err = writeAnnotated(ctx, c, obj, clone(obj), constants.GardenerOperation, constants.GardenerOperationMigrate)
		}
		return await.IgnoreGone(err)
	})
	return since, err
}

// Delete sets Gardener's annotation that confirms a deletion, and deletes obj.
// A missing object or kind counts as deleted. If obj has a UID, another object
// of the same name is left alone.
func Delete(ctx context.Context, c client.Client, obj Object) error {
	_, err := DeleteIf(ctx, c, obj, func() bool { return true })
	return err
}

// DeleteIf reads obj and then calls allowed. If that returns true, it deletes
// obj like [Delete]. If the object changes in between, it starts over. It
// reports whether the object is gone or being deleted.
func DeleteIf(ctx context.Context, c client.Client, obj Object, allowed func() bool) (bool, error) {
	var kept bool
	err := await.Retry(ctx, func(ctx context.Context) error {
		if gone, err := readSame(ctx, c, obj); gone || err != nil {
			return err
		}
		kept = !allowed()
		if kept {
			return nil
		}
		if _, err := writeAnnotated(ctx, c, obj, clone(obj), constants.ConfirmationDeletion, "true"); err != nil {
			return await.IgnoreGone(err)
		}
		return await.IgnoreGone(await.Explain("delete", obj, c.Delete(ctx, obj, client.Preconditions{ResourceVersion: new(obj.GetResourceVersion())})))
	})
	return err == nil && !kept, err
}

// writeAnnotated adds an annotation and Gardener's timestamp to obj, and patches
// it, or creates it if before is nil.
func writeAnnotated(ctx context.Context, c client.Client, obj, before Object, key, value string) (since Baseline, err error) {
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{key: value, constants.GardenerTimestamp: time.Now().UTC().Format(time.RFC3339Nano)}))
	if before == nil {
		err = await.Create(ctx, c, obj)
	} else {
		err = await.Patch(ctx, c, obj, before)
	}
	if err != nil {
		return Baseline{}, err
	}
	return BaselineOf(obj), nil
}

// read replaces obj with the cluster's object. After an error, obj is
// unchanged.
func read(ctx context.Context, c client.Reader, obj Object) error {
	current := await.Blank(obj)
	if err := await.Get(ctx, c, current); err != nil {
		return err
	}
	assign(obj, current)
	return nil
}

// readSame is like read, but reports a missing object as gone. It does the same
// if the name now belongs to an object with another UID.
func readSame(ctx context.Context, c client.Reader, obj Object) (gone bool, err error) {
	current := clone(obj)
	if err := read(ctx, c, current); err != nil {
		return await.Gone(err), await.IgnoreGone(err)
	}
	if obj.GetUID() != "" && obj.GetUID() != current.GetUID() {
		return true, nil
	}
	assign(obj, current)
	return false, nil
}

func clone(obj Object) Object { return obj.DeepCopyObject().(Object) }

func assign(to, from Object) { reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem()) }
