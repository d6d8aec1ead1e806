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
)

// requestLimit is the time that clean-up requests get. They need a limit of
// their own, since they are made even after the context is cancelled.
const requestLimit = 30 * time.Second

// cleanup is what WaitCleanup has to wait for.
type cleanup struct {
	obj *extensionsv1alpha1.Bastion // nil: the Bastion was left in place
}

// Close closes the SSH connection. If no other run uses the Bastion, it then
// deletes the Bastion, waits until it is gone and deletes its keys. If another
// user of the Bastion was killed, it takes 5 s to find that out. With
// [Options.Keep], or if another run has kept the Bastion, Close deletes
// nothing. It may be called twice, and before Deploy.
//
// Close requests the deletion even if ctx has ended, and spends at most 30 s on
// that. If the Bastion is still there when ctx ends or [Options.CleanupTimeout]
// is up, the error says so and how to remove it. The extension carries on with
// the deletion.
func (b *Bastion) Close(ctx context.Context) error { return b.leave(ctx, b.options.keeping()) }

// Abort is [Bastion.Close] for a run that has failed. The difference is that it
// leaves the Bastion in place if [Options.KeepOnFailure] is set.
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

// Destroy is the first half of [Bastion.Close]: it disconnects and requests the
// deletion.
//
// It does more if it is called without an earlier Deploy or Wait, and neither
// [Options.Guest] nor [Options.Keep] is set. It then deletes the Bastion even
// if other runs use it or have kept it. If this package did not make the
// Bastion, it returns [ErrNotOurs] instead.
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

// requestCleanup disconnects, and deletes the Bastion if we are its last user
// and nobody has kept it. With takeOver, other runs do not count. If keep says
// that the Bastion is to stay, it only records that and removes this run from
// the list of users.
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

// deleteOrRelease makes the API requests for requestCleanup: it either deletes
// the Bastion or removes this run from its users. It returns the Bastion, and
// whether that is gone or being deleted.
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
			return extension.Ours(obj) && (takeOver || b.isLastUser(obj) && keepingOf(obj) == notKept)
		})
		if going || err != nil {
			return err
		}
		return b.release(ctx, obj, b.neededBy(obj), notKept)
	})
	return obj, going, err
}

// readLags reports whether read is stale, because the client's cache has not
// seen Deploy's write yet. To get past the cache it sends an empty patch, which
// changes nothing and returns the current object.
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
// ended but obj is gone already, it still deletes the keys.
func finishDeletion(ctx context.Context, c client.Client, obj *extensionsv1alpha1.Bastion, timeout time.Duration) error {
	key := client.ObjectKeyFromObject(obj)
	waitErr := waitDeleted(ctx, c, obj, timeout)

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
