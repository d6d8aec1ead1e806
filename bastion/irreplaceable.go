package bastion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// This file is for the clouds on which the extension can make no Bastion once
// gardenadm init has taken the Infrastructure over.

// MarkIrreplaceable records that no other Bastion could be made in place of this
// one. It then stays until [Remove]. Later runs use it whatever their options and
// its status are, and change nothing but its ingress. Call it after Wait.
func (b *Bastion) MarkIrreplaceable(ctx context.Context) error {
	var d *deployment
	b.locked(func() { d = b.deployed })
	if d == nil {
		return fmt.Errorf("keep %s: this run has not deployed it", b.name())
	}
	return await.Retry(ctx, func(ctx context.Context) error {
		before := resourceAt(b.key)
		if err := await.Get(ctx, b.client, before); err != nil {
			return err
		}
		if err := d.lost(before); err != nil || keepingOf(before) == irreplaceable {
			return err
		}
		obj := before.DeepCopy()
		setKeeping(obj, irreplaceable)
		return await.Patch(ctx, b.client, obj, before)
	})
}

// share adds this run to an irreplaceable Bastion. If the caller's address has
// changed, it asks the extension to admit the new one. On OpenStack that reconcile
// changes the firewall before it fails.
func (b *Bastion) share(ctx context.Context, before *extensionsv1alpha1.Bastion, k *keys) (d *deployment, err error) {
	d = &deployment{obj: before.DeepCopy(), keys: k}
	b.locked(func() { b.claimed = true })
	setUser(d.obj, b.holder, userActive)

	admitted, wanted := ingressOf(before), b.options.Ingress
	if len(b.otherUsers(before)) > 0 && b.options.Guest {
		wanted = canonical(slices.Concat(admitted, wanted))
	}
	differs := !covers(admitted, wanted) || !b.options.Guest && !covers(wanted, admitted)
	if differs && !cloud.Of(before.Spec.Type).Bastion.FixedIngress {
		d.obj.Spec.Ingress = policiesFor(wanted)
		d.since, err = extension.Reconcile(ctx, b.client, d.obj, before)
		return d, err
	}
	if err = await.Patch(ctx, b.client, d.obj, before); b.options.Guest && apierrors.IsForbidden(err) {
		return d, nil // a guest without the right to patch is not listed as a user
	}
	return d, err
}

// deadEndAfter is how long a wait puts up with a [cloud.DeadEnd]. The cloud's API
// may give the same answer for a moment while a new VM or tag is not yet listed.
const deadEndAfter = 10 * time.Second

var (
	errCannotBeMade    = flow.Permanent(errors.New("the extension cannot make it"))
	errCannotBeDeleted = errors.New("the extension cannot delete it")
)

// deadEndTimer tells when a Bastion has reported a [cloud.DeadEnd] for long enough.
type deadEndTimer struct {
	cloud.DeadEnd
	since time.Time
}

func (t *deadEndTimer) reached(obj *extensionsv1alpha1.Bastion, lastError string) bool {
	switch operation := obj.Status.LastOperation; {
	case !t.Matches(lastError):
		t.since = time.Time{}
	case operation != nil && operation.State == gardencorev1beta1.LastOperationStateProcessing: // this attempt may succeed
	case t.since.IsZero():
		t.since = time.Now()
	default:
		return time.Since(t.since) >= deadEndAfter
	}
	return false
}

// withoutBastion adds to err why no Bastion can be made, and what to do instead.
func withoutBastion(err error, provider string) error {
	return fmt.Errorf("%w\n%s\nTo reach the machines without a Bastion, %w", err, cloud.Of(provider).Bastion.CannotBeMade.Cause,
		errs.GoOrTool("connect from their network or through a jump host there", "add --jump with a host in their network, or --internal on a VPN"))
}

// waitDeleted waits until obj is gone, or its extension is known to try in vain.
func waitDeleted(ctx context.Context, c client.Client, obj *extensionsv1alpha1.Bastion, timeout time.Duration) error {
	timer, key := deadEndTimer{DeadEnd: cloud.Of(obj.Spec.Type).Bastion.CannotBeDeleted}, client.ObjectKeyFromObject(obj)
	if timer.Text == "" {
		return extension.WaitDeleted(ctx, c, obj, timeout)
	}
	waiting, stop := await.CancelOnError(ctx, deadEndAfter/2, func(ctx context.Context) error {
		now := resourceAt(key)
		if await.Get(ctx, c, now) == nil && now.Status.LastError != nil && timer.reached(now, now.Status.LastError.Description) {
			return errCannotBeDeleted
		}
		return nil
	})
	defer stop()
	err := extension.WaitDeleted(waiting, c, obj, timeout)
	if err != nil && errors.Is(context.Cause(waiting), errCannotBeDeleted) {
		return fmt.Errorf("the Bastion %s is left: %w\n%s\nIf it has a VM, delete %s-%s-bastion in the cloud. A tear-down of the whole Shoot removes it too",
			key, errCannotBeDeleted, timer.Cause, key.Namespace, key.Name)
	}
	return err
}
