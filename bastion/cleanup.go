package bastion

import (
	"cmp"
	"context"
	"fmt"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/internal/stamp"
)

// requestLimit bounds the requests that clean up, which are made even after a cancellation.
const requestLimit = 30 * time.Second

// cleanup is what WaitCleanup has to wait for.
type cleanup struct {
	obj *extensionsv1alpha1.Bastion // nil: the Bastion was left in place
}

// Close hangs up and, if no other run uses the Bastion, deletes it, waits until
// it is gone and deletes its keys. A run that was killed delays that by 5 s. With
// [Options.Keep], or if another run has kept the Bastion, it deletes nothing.
// Close may be called twice, and before Deploy.
//
// The deletion is requested even if ctx has ended, which takes 30 s at most. If
// the Bastion then outlasts ctx or [Options.CleanupTimeout], the error says so
// and how to remove it; the extension carries on with the deletion.
func (b *Bastion) Close(ctx context.Context) error { return b.leave(ctx, b.options.keeping()) }

// Abort is [Bastion.Close] for a run that has failed: it also leaves the Bastion
// in place with [Options.KeepOnFailure].
func (b *Bastion) Abort(ctx context.Context) error {
	if b.keepOnFailure.Load() {
		return b.leave(ctx, longer(b.options.keeping(), untilNextRun))
	}
	return b.Close(ctx)
}

// KeepOnFailure turns [Options.KeepOnFailure] on for a run that is under way.
func (b *Bastion) KeepOnFailure() { b.keepOnFailure.Store(true) }

func (b *Bastion) leave(ctx context.Context, keep keeping) error {
	if err := b.requestCleanup(ctx, keep, false); err != nil {
		return err
	}
	return b.WaitCleanup(ctx)
}

// Destroy is the first half of [Bastion.Close]: it hangs up and requests the
// deletion. Unlike Close, if neither Deploy nor Wait was called before and
// [Options.Guest] is not set, it deletes a Bastion of ours whoever uses or has
// kept it, and gives [ErrNotOurs] for another.
func (b *Bastion) Destroy(ctx context.Context) error {
	var takeOver bool
	b.locked(func() { takeOver = !b.visited && !b.options.Guest && !b.options.Keep })
	return b.requestCleanup(ctx, b.options.keeping(), takeOver)
}

// WaitCleanup is the second half of [Bastion.Close]: it waits until the Bastion
// is gone, and deletes its keys. It returns at once if Destroy left the Bastion
// in place.
func (b *Bastion) WaitCleanup(ctx context.Context) error {
	var pending *cleanup
	b.locked(func() { pending = b.cleanup })
	if pending == nil {
		return finishDeletion(ctx, b.client, resourceAt(b.key), b.options.CleanupTimeout)
	}
	if pending.obj == nil {
		return nil
	}
	err := finishDeletion(ctx, b.client, pending.obj.DeepCopy(), b.options.CleanupTimeout)
	b.locked(func() {
		if err == nil && b.cleanup == pending {
			b.cleanup, b.claimed = &cleanup{}, false
		}
	})
	return err
}

// requestCleanup hangs up, and deletes the Bastion if we are its last user and it
// is not kept. With takeOver it deletes it in any case. If this run wants it
// kept, it only takes our name off it.
func (b *Bastion) requestCleanup(ctx context.Context, keep keeping, takeOver bool) error {
	_ = b.Disconnect() // never fails
	var claimed bool
	b.locked(func() { claimed, b.cleanup = b.claimed, cmp.Or(b.cleanup, &cleanup{}) })
	if !claimed && !takeOver {
		return nil
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
	defer cancel()
	if keep != notKept {
		b.locked(func() { b.cleanup, b.claimed = &cleanup{}, false })
		if _, _, err := b.deleteOrRelease(ctx, keep, false); err != nil {
			return fmt.Errorf("keep %s: %w", b.name(), err)
		}
		return nil
	}

	obj, going, err := b.deleteOrRelease(ctx, notKept, takeOver)
	switch {
	case err != nil:
		b.locked(func() { b.cleanup = nil }) // WaitCleanup must not report success
		return fmt.Errorf("delete %s: %w; it may still hold cloud resources; to remove it: %s", b.name(), err, extension.RemoveCommand(obj))
	case going:
		logr.FromContextOrDiscard(ctx).Info("Requested deletion of Bastion", "bastion", b.key)
		b.locked(func() { b.cleanup = &cleanup{obj: obj} })
		return nil
	case takeOver:
		return checkOurs(obj)
	}
	logr.FromContextOrDiscard(ctx).Info("Leaving Bastion in place", "bastion", b.key, "users", b.otherUsers(obj))
	b.locked(func() { b.cleanup, b.claimed = &cleanup{}, false })
	return nil
}

// deleteOrRelease makes the requests of requestCleanup. It returns the Bastion,
// and whether that is gone or being deleted.
func (b *Bastion) deleteOrRelease(ctx context.Context, keep keeping, takeOver bool) (obj *extensionsv1alpha1.Bastion, going bool, err error) {
	err = await.Retry(ctx, func(ctx context.Context) error {
		obj = resourceAt(b.key)
		if _, err := await.Find(ctx, b.client, obj); err != nil && !await.KindMissing(err) {
			return err
		}
		if b.readLags(ctx, obj) {
			return await.ErrChanged
		}
		if keep != notKept {
			return b.release(ctx, obj, "", keep)
		}
		// We ask even if the Bastion is kept, to find out whether its holder was killed.
		if b.mayDelete(obj) && obj.DeletionTimestamp == nil {
			if err := b.askUsers(ctx, obj); err != nil {
				return err
			}
		}
		going, err = extension.DeleteIf(ctx, b.client, obj, func() bool {
			return stamp.Ours(obj) && (takeOver || b.isLastUser(obj) && keepingOf(obj) == notKept)
		})
		if going || err != nil {
			return err
		}
		return b.release(ctx, obj, b.neededBy(obj), notKept)
	})
	return obj, going, err
}

// readLags reports whether read comes from a cache that has not seen Deploy's
// write yet. An empty patch changes nothing, and its answer comes from the API
// server itself.
func (b *Bastion) readLags(ctx context.Context, read *extensionsv1alpha1.Bastion) bool {
	var deployed bool
	b.locked(func() { deployed = b.deployed != nil })
	if !deployed || b.isListed(read) {
		return false
	}
	current := resourceAt(b.key)
	return b.client.Patch(ctx, current, client.RawPatch(types.MergePatchType, []byte("{}"))) == nil && b.isListed(current)
}

// finishDeletion waits until obj is gone, and then deletes its keys. If ctx has
// ended, it still does so when there is nothing to wait for.
func finishDeletion(ctx context.Context, c client.Client, obj *extensionsv1alpha1.Bastion, timeout time.Duration) error {
	key := client.ObjectKeyFromObject(obj)
	waitErr := extension.WaitDeleted(ctx, c, obj, timeout)

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
	defer cancel()
	if waitErr != nil {
		read, cancel := context.WithTimeout(last, writeGrace)
		defer cancel()
		if ctx.Err() == nil || !await.Absent(await.Get(read, c, resourceAt(key))) {
			return waitErr
		}
	}
	if err := await.Retry(last, func(ctx context.Context) error { return removeKeys(ctx, c, key) }); err != nil {
		return fmt.Errorf("the Bastion %s is gone, but its keys are left: %w", key, err)
	}
	return nil
}
