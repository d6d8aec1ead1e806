package extension

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
)

var (
	// ErrFailed ends a wait whose object cannot succeed until someone acts.
	ErrFailed = errors.New("it cannot succeed as it is; remove the cause and run again")
	// ErrGone ends a wait whose object does not exist.
	ErrGone = errors.New("it does not exist")
)

// cacheLag is how long a client that reads from a cache may miss a new object.
const cacheLag = 2 * time.Second

// Wait returns when [Judge] finds obj Ready or Failed, or obj is gone. A zero
// timeout leaves the bound to ctx.
func Wait(ctx context.Context, c client.Client, obj Object, since Baseline, timeout time.Duration) error {
	return await.Until(ctx, c, await.Wait{Object: await.Name(obj), Timeout: timeout, Watch: Watch(c, obj)}, Look(c, obj, since))
}

// Look returns the step that [Wait] repeats, for a wait that has more to see.
func Look(c client.Reader, obj Object, since Baseline) func(context.Context) (await.State, error) {
	started, mayLag := time.Now(), since.written
	return func(ctx context.Context) (await.State, error) {
		err := read(ctx, c, obj)
		switch {
		case err == nil:
			mayLag = false
			return Judge(obj, since).State()
		case !await.Absent(err):
			return await.State{}, err
		case mayLag && time.Since(started) < cacheLag:
			return await.State{Phase: "not visible yet"}, nil
		}
		return await.State{}, ErrGone
	}
}

// WaitMigrated returns when obj is migrated or gone.
func WaitMigrated(ctx context.Context, c client.Client, obj Object, since Baseline, timeout time.Duration) error {
	w := await.Wait{Object: "the migration of " + await.Name(obj), Timeout: timeout, Watch: Watch(c, obj)}
	return await.Until(ctx, c, w, func(ctx context.Context) (await.State, error) {
		if gone, err := readSame(ctx, c, obj); gone || err != nil || Migrated(obj) {
			return await.State{Done: err == nil}, err
		}
		return judgeRunning(obj, gardencorev1beta1.LastOperationTypeMigrate, since).State()
	})
}

// WaitDeleted returns when obj is gone. Pass obj as [Delete] left it. The error
// names what is left and the command that removes it.
func WaitDeleted(ctx context.Context, c client.Client, obj Object, timeout time.Duration) error {
	since := BaselineOf(obj)
	w := await.Wait{Object: "the deletion of " + await.Name(obj), Timeout: timeout, Watch: Watch(c, obj)}
	err := await.Until(ctx, c, w, func(ctx context.Context) (await.State, error) {
		if gone, err := readSame(ctx, c, obj); gone || err != nil {
			return await.State{Done: gone}, err
		}
		v := judgeRunning(obj, gardencorev1beta1.LastOperationTypeDelete, since)
		if finalizers := obj.GetFinalizers(); len(finalizers) > 0 {
			v.Phase += ", held by " + strings.Join(finalizers, ", ")
		}
		return v.State()
	})
	var failed *await.WaitError
	if errors.As(err, &failed) {
		failed.Hint = strings.TrimSpace(failed.Hint + " It may still hold cloud resources; to remove it: " + RemoveCommand(obj))
	}
	return err
}

// RemoveCommand returns the kubectl commands that delete obj.
func RemoveCommand(obj Object) string {
	target := fmt.Sprintf("-n %s %s.%s/%s", obj.GetNamespace(), strings.ToLower(await.Kind(obj)), extensionsv1alpha1.SchemeGroupVersion.Group, obj.GetName())
	return fmt.Sprintf("kubectl annotate --overwrite %s %s=true && kubectl delete %s", target, constants.ConfirmationDeletion, target)
}

// judgeRunning judges an operation that has not ended yet.
func judgeRunning(obj Object, want gardencorev1beta1.LastOperationType, since Baseline) Verdict {
	if operation := obj.GetExtensionStatus().GetLastOperation(); operation == nil || operation.Type != want {
		return Verdict{
			Phase: fmt.Sprintf("%s not started", want),
			Hint:  fmt.Sprintf("is an extension of type %q running, and does the Cluster %s exist?", obj.GetExtensionSpec().GetExtensionType(), obj.GetNamespace()),
		}
	}
	v := describe(obj)
	if hopeless(obj) && !since.covers(obj) {
		v.Outcome = Failed
	}
	return v
}

// Watch returns the source that wakes a wait when obj changes. It is empty if
// the client's scheme lacks the kind, which the first read then reports.
func Watch(c client.Client, obj Object) []await.Source {
	made, _ := c.Scheme().New(extensionsv1alpha1.SchemeGroupVersion.WithKind(await.Kind(obj) + "List"))
	list, ok := made.(client.ObjectList)
	if !ok {
		return nil
	}
	return []await.Source{{List: list, Namespace: obj.GetNamespace(), Name: obj.GetName()}}
}
