package extension

import (
	"context"
	"errors"
	"fmt"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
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

// Wait returns when obj is reconciled. It fails if obj is gone or being
// deleted, or if [Judge] finds it Failed for as long as severeAfter says. With
// a zero timeout, only ctx limits the wait.
func Wait(ctx context.Context, c client.Client, obj Object, since Baseline, timeout time.Duration) error {
	return await.Until(ctx, c, WaitFor(c, obj, timeout), Check(c, obj, since))
}

// Check returns the function that [Wait] calls repeatedly. It is for a caller
// that waits with [await.Until] and has further conditions.
func Check(c client.Reader, obj Object, since Baseline) func(context.Context) (await.State, error) {
	var history errorHistory
	started, mayLag := time.Now(), since.Written()
	return func(ctx context.Context) (await.State, error) {
		err := read(ctx, c, obj)
		switch {
		case err == nil && obj.GetDeletionTimestamp() != nil:
			return Judge(obj, since).State, ErrFailed
		case err == nil:
			mayLag = false
			return history.add(obj, Judge(obj, since))
		case !await.Absent(err):
			return await.State{}, err
		case mayLag && time.Since(started) < cacheLag:
			return await.State{Phase: "not visible yet"}, nil
		}
		return await.State{}, ErrGone
	}
}

// severeAfter is how long a wait puts up with a severe error. Such an error can
// go away by itself, as when new credentials take a while to become valid
// everywhere. Gardener waits up to 6 minutes, but here a person is watching, and a
// rerun goes on where this one has stopped.
func severeAfter(obj Object) time.Duration {
	if _, ok := obj.(*extensionsv1alpha1.DNSRecord); ok {
		return 15 * time.Second
	}
	return 30 * time.Second
}

// errorHistory follows one object's errors during one wait.
type errorHistory struct {
	last        Verdict
	failedSince time.Time
}

// add records v and returns the state to show. It returns [ErrFailed] once a
// severe error has lasted for severeAfter.
func (h *errorHistory) add(obj Object, v Verdict) (await.State, error) {
	// With each retry, the extension goes from Error to Processing and back. We
	// keep the earlier phase, so that the same error is shown only once.
	if processing(obj) && v.LastError != "" && v.LastError == h.last.LastError {
		v.Phase = h.last.Phase
	}
	h.last = v
	switch {
	case !v.severe(obj):
		h.failedSince = time.Time{}
	case v.Outcome != Failed: // an attempt that is running may succeed
	case h.failedSince.IsZero():
		h.failedSince = time.Now()
	case time.Since(h.failedSince) >= severeAfter(obj):
		return v.State, ErrFailed
	}
	return v.State, nil
}

// WaitMigrated returns when obj is migrated or gone.
func WaitMigrated(ctx context.Context, c client.Client, obj Object, since Baseline, timeout time.Duration) error {
	var history errorHistory
	w := WaitFor(c, obj, timeout)
	w.Object = "the migration of " + w.Object
	return await.Until(ctx, c, w, func(ctx context.Context) (await.State, error) {
		if gone, err := readSame(ctx, c, obj); gone || err != nil || Migrated(obj) {
			return await.State{Done: err == nil}, err
		}
		return history.add(obj, judgeRunning(obj, gardencorev1beta1.LastOperationTypeMigrate, since))
	})
}

// judgeRunning judges a migration or deletion that has not ended yet.
func judgeRunning(obj Object, want gardencorev1beta1.LastOperationType, since Baseline) Verdict {
	v := describe(obj)
	if lastOperation(obj).Type != want {
		v.State = await.State{
			Phase: fmt.Sprintf("%s not started", want),
			Hint:  fmt.Sprintf("is an extension of type %q running, and does the Cluster %s exist?", obj.GetExtensionSpec().GetExtensionType(), obj.GetNamespace()),
		}
	} else if v.severe(obj) && !processing(obj) && !since.hasStatusOf(obj) {
		v.Outcome = Failed
	}
	return v
}

// WaitFor returns the settings for an [await.Until] that watches obj.
func WaitFor(c client.Client, obj Object, timeout time.Duration) await.Wait {
	w := await.Wait{Object: await.Name(obj), Timeout: timeout}
	// If the scheme lacks the kind, the first read reports that.
	made, _ := c.Scheme().New(extensionsv1alpha1.SchemeGroupVersion.WithKind(await.Kind(obj) + "List"))
	if list, ok := made.(client.ObjectList); ok {
		w.Watch = []await.Source{{List: list, Namespace: obj.GetNamespace(), Name: obj.GetName()}}
	}
	return w
}
