package bastion

import (
	"context"
	"errors"
	"fmt"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/internal/stamp"
)

// requestLimit bounds the requests that are made even after a cancellation.
const requestLimit = 30 * time.Second

// cleanup is what WaitCleanup has to wait for.
type cleanup struct {
	obj *extensionsv1alpha1.Bastion // nil: the Bastion was left in place
}

// Close hangs up and, if this run is the holder, deletes the Bastion, waits
// until it is gone and deletes its keys. With [Options.Keep] it only gives up
// the hold. Close may be called twice, and before Deploy.
//
// The deletion is requested even if ctx has ended, which takes 30 s at most. If
// the Bastion then outlasts ctx or [Options.CleanupTimeout], the error says so
// and how to remove it; the extension carries on with the deletion.
func (b *Bastion) Close(ctx context.Context) error { return b.leave(ctx, b.options.Keep) }

// Abort is [Bastion.Close] for a run that has failed: it also leaves the Bastion
// in place with [Options.KeepOnFailure].
func (b *Bastion) Abort(ctx context.Context) error {
	return b.leave(ctx, b.options.Keep || b.options.KeepOnFailure)
}

func (b *Bastion) leave(ctx context.Context, keep bool) error {
	hangUpErr := b.Disconnect()
	err := b.requestCleanup(ctx, keep, false)
	if err == nil {
		err = b.WaitCleanup(ctx)
	}
	return errors.Join(err, hangUpErr)
}

// Destroy is the first half of [Bastion.Close]: it hangs up and requests the
// deletion. Unlike Close, if neither Deploy nor Wait was called before and
// [Options.Guest] is not set, it deletes a Bastion of ours whoever holds it, and
// gives [ErrNotOurs] for another.
func (b *Bastion) Destroy(ctx context.Context) error {
	var takeOver bool
	b.update(func() { takeOver = !b.visited && !b.options.Guest && !b.options.Keep })
	hangUpErr := b.Disconnect()
	return errors.Join(b.requestCleanup(ctx, b.options.Keep, takeOver), hangUpErr)
}

// WaitCleanup is the second half of [Bastion.Close]: it waits until the Bastion
// is gone, and deletes its keys. It returns at once if Destroy left the Bastion
// in place.
func (b *Bastion) WaitCleanup(ctx context.Context) error {
	var pending *cleanup
	b.update(func() { pending = b.cleanup })
	obj := resourceAt(b.key)
	if pending != nil {
		if pending.obj == nil {
			return nil
		}
		obj = pending.obj.DeepCopy()
	}
	if err := finishDeletion(ctx, b.client, obj, b.options.CleanupTimeout); err != nil {
		return err
	}
	b.update(func() {
		if b.cleanup == pending && pending != nil {
			b.cleanup, b.claimed = &cleanup{}, false
		}
	})
	return nil
}

func (b *Bastion) requestCleanup(ctx context.Context, keep, takeOver bool) error {
	var claimed, requested bool
	b.update(func() { claimed, requested = b.claimed, b.cleanup != nil && b.cleanup.obj != nil })
	if !claimed && !takeOver {
		if !requested {
			b.update(func() { b.cleanup = &cleanup{} })
		}
		return nil
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
	defer cancel()
	if keep {
		b.update(func() { b.cleanup, b.claimed = &cleanup{}, false })
		return b.release(ctx)
	}

	obj := resourceAt(b.key)
	going, err := deleteIf(ctx, b.client, obj, func() bool {
		return stamp.Ours(obj) && (takeOver || holderOf(obj) == b.holder)
	})
	switch {
	case err != nil:
		return fmt.Errorf("delete %s: %w; it may still hold cloud resources; to remove it: %s", b.name(), err, extension.RemoveCommand(obj))
	case going:
		logr.FromContextOrDiscard(ctx).Info("Requested deletion of Bastion", "bastion", b.key)
		b.update(func() { b.cleanup = &cleanup{obj: obj} })
		return nil
	case takeOver:
		return checkOurs(obj)
	}
	logr.FromContextOrDiscard(ctx).Info("Leaving Bastion to its holder", "bastion", b.key, "holder", holderOf(obj))
	b.update(func() { b.cleanup, b.claimed = &cleanup{}, false })
	return nil
}

// release takes our token off a Bastion that stays.
func (b *Bastion) release(ctx context.Context) error {
	obj := resourceAt(b.key)
	found, err := get(ctx, b.client, obj)
	if found && holderOf(obj) == b.holder {
		err = editMetadata(ctx, b.client, obj, func(obj *extensionsv1alpha1.Bastion) { delete(obj.Annotations, annotationHolder) })
	}
	if err != nil && !errors.Is(err, errAgain) && !await.Absent(err) {
		return fmt.Errorf("give up the hold on %s: %w", b.name(), err)
	}
	return nil
}

// finishDeletion waits until obj is gone, and then deletes its keys. If ctx has
// ended, it still does so when there is nothing to wait for.
func finishDeletion(ctx context.Context, c client.Client, obj *extensionsv1alpha1.Bastion, timeout time.Duration) error {
	key := client.ObjectKeyFromObject(obj)
	waitErr := waitDeleted(ctx, c, obj, timeout)

	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
	defer cancel()
	if waitErr != nil {
		look, cancel := context.WithTimeout(last, writeGrace)
		defer cancel()
		if ctx.Err() == nil || !await.Absent(await.Get(look, c, resourceAt(key))) {
			return waitErr
		}
	}
	if err := removeKeys(last, c, key); err != nil {
		return fmt.Errorf("the Bastion %s is gone, but its keys are left: %w", key, err)
	}
	return nil
}
