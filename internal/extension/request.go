package extension

import (
	"context"
	"reflect"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
)

// Deploy reads obj from the cluster and calls change, which edits obj and says
// whether to write it. If the object does not exist, obj is as the caller passed
// it. A write asks the extension to reconcile. After a lost race all of this is
// repeated. Pass the result to [Wait].
func Deploy(ctx context.Context, c client.Client, obj Object, change func(exists bool) (write bool, err error)) (Baseline, error) {
	var since Baseline
	given := clone(obj)
	err := await.Retry(ctx, func(ctx context.Context) error {
		assign(obj, clone(given))
		err := read(ctx, c, obj)
		if err != nil && !await.Absent(err) {
			return err
		}
		exists, before := err == nil, clone(obj)
		if write, err := change(exists); err != nil || !write {
			return err
		}
		if exists && answerMayRepeat(before, obj) {
			await.Sleep(ctx, time.Second)
		}
		request(obj, constants.GardenerOperation, constants.GardenerOperationReconcile)
		if exists {
			err = patch(ctx, c, obj, before)
		} else {
			err = await.Explain("create", given, c.Create(ctx, obj))
		}
		if err == nil {
			since = BaselineOf(obj)
		}
		return err
	})
	return since, err
}

// answerMayRepeat reports whether a new success could look exactly like the
// old one. Status times are whole seconds, so only letting one pass tells them
// apart when the generation does not.
func answerMayRepeat(before, after Object) bool {
	operation := before.GetExtensionStatus().GetLastOperation()
	return operation != nil && operation.State == gardencorev1beta1.LastOperationStateSucceeded &&
		(before.GetGeneration() == 0 || equality.Semantic.DeepEqual(before.GetExtensionSpec(), after.GetExtensionSpec()))
}

// Migrate asks the extension to let go of obj and keep what it made. It writes
// nothing if obj is gone or migrated. Pass the result to [WaitMigrated].
func Migrate(ctx context.Context, c client.Client, obj Object) (Baseline, error) {
	var since Baseline
	err := await.Retry(ctx, func(ctx context.Context) error {
		if err := read(ctx, c, obj); err != nil || Migrated(obj) {
			return ignoreGone(err)
		}
		before := clone(obj)
		request(obj, constants.GardenerOperation, constants.GardenerOperationMigrate)
		if err := patch(ctx, c, obj, before); err != nil {
			return ignoreGone(err)
		}
		since = BaselineOf(obj)
		return nil
	})
	return since, err
}

// Delete confirms and requests obj's deletion. A missing object or kind counts
// as deleted. If obj has a UID, another object of its name is left alone.
func Delete(ctx context.Context, c client.Client, obj Object) error {
	_, err := DeleteIf(ctx, c, obj, func() bool { return true })
	return err
}

// DeleteIf is [Delete] if allowed, which sees the current object in obj, says
// so. No write can come between that answer and the deletion. It reports
// whether the object is gone or going.
func DeleteIf(ctx context.Context, c client.Client, obj Object, allowed func() bool) (bool, error) {
	var kept bool
	err := await.Retry(ctx, func(ctx context.Context) error {
		if gone, err := readSame(ctx, c, obj); gone || err != nil {
			return err
		}
		if kept = !allowed(); kept {
			return nil
		}
		before := clone(obj)
		request(obj, constants.ConfirmationDeletion, "true")
		if err := patch(ctx, c, obj, before); err != nil {
			return ignoreGone(err)
		}
		version := obj.GetResourceVersion()
		return ignoreGone(await.Explain("delete", obj, c.Delete(ctx, obj, client.Preconditions{ResourceVersion: &version})))
	})
	return err == nil && !kept, err
}

func request(obj Object, key, value string) {
	annotations := obj.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	annotations[constants.GardenerTimestamp] = time.Now().UTC().Format(time.RFC3339Nano)
	obj.SetAnnotations(annotations)
}

func patch(ctx context.Context, c client.Client, obj, before Object) error {
	return await.Explain("patch", before, c.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// read replaces obj with the cluster's object, or leaves it as it is.
func read(ctx context.Context, c client.Reader, obj Object) error {
	current := blank(obj)
	if err := await.Get(ctx, c, current); err != nil {
		return err
	}
	assign(obj, current)
	return nil
}

// readSame is read, but takes a successor with another UID for obj being gone.
func readSame(ctx context.Context, c client.Reader, obj Object) (gone bool, err error) {
	current := blank(obj)
	if err := await.Get(ctx, c, current); err != nil {
		err = ignoreGone(err)
		return err == nil, err
	}
	if obj.GetUID() != "" && obj.GetUID() != current.GetUID() {
		return true, nil
	}
	assign(obj, current)
	return false, nil
}

func ignoreGone(err error) error {
	if await.Absent(err) || await.KindMissing(err) {
		return nil
	}
	return err
}

func blank(obj Object) Object {
	empty := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(Object)
	empty.SetNamespace(obj.GetNamespace())
	empty.SetName(obj.GetName())
	return empty
}

func clone(obj Object) Object { return obj.DeepCopyObject().(Object) }

func assign(to, from Object) { reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem()) }
