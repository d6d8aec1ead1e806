package bastion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/internal/stamp"
)

const (
	// writeGrace lets a create that is under way finish after a cancellation.
	// Cut off, it could still land after the clean-up has looked for it.
	writeGrace = 750 * time.Millisecond
	roundPause = 20 * time.Millisecond
)

// errAgain says that the cluster has changed since we looked.
var errAgain = errors.New("look again")

// Deploy makes sure that the Bastion and its keys exist and that the extension
// is asked for it, and makes this run the holder unless [Options.Guest] is set.
//
// A Bastion from an earlier run is reused with its keys, and one that is being
// deleted is waited out. One of ours is replaced, which takes as long as its
// deletion, if we cannot log in to it, if its type, class or provider
// configuration differs, or if it admits more than [Options.Ingress]: not every
// cloud takes a range back. One that is not ours gives [ErrNotOurs], and one
// that a guest can neither use nor replace gives [ErrHeld].
func (b *Bastion) Deploy(ctx context.Context) error {
	b.update(func() { b.visited = true })
	ctx, cancel := context.WithTimeout(ctx, b.options.Timeout)
	defer cancel()
	for {
		d, err := b.deployOnce(ctx)
		if err == nil {
			b.update(func() { b.deployed, b.cleanup = d, nil })
			return nil
		}
		if !errors.Is(err, errAgain) {
			return fmt.Errorf("deploy %s: %w", b.name(), err)
		}
		await.Sleep(ctx, roundPause)
	}
}

func (b *Bastion) deployOnce(ctx context.Context) (*deployment, error) {
	obj := resourceAt(b.key)
	found, err := get(ctx, b.client, obj)
	if err != nil {
		return nil, err
	}
	if !found {
		return b.create(ctx)
	}
	if err := checkOurs(obj); err != nil {
		return nil, err
	}
	if obj.DeletionTimestamp != nil {
		return nil, cmp.Or(waitDeleted(ctx, b.client, obj, b.options.CleanupTimeout), errAgain)
	}

	var unfit string
	k, err := keysOf(ctx, b.client, obj)
	switch {
	case errors.Is(err, errNoKeys):
		unfit = err.Error()
	case err != nil:
		return nil, err
	default:
		unfit = b.misfit(obj, k)
	}

	switch {
	case unfit == "":
		return b.reuse(ctx, obj, k)
	case b.mayChange(obj):
		return nil, cmp.Or(b.discard(ctx, obj, unfit), errAgain)
	}
	// Its holder may have deleted it, and the keys, between our two reads.
	now := resourceAt(b.key)
	if found, err := get(ctx, b.client, now); err != nil || !found || now.ResourceVersion != obj.ResourceVersion {
		return nil, cmp.Or(err, errAgain)
	}
	return nil, fmt.Errorf("%s, and %w (%s); let that run end, or remove the Bastion if the run was killed", unfit, ErrHeld, holderOf(obj))
}

func (b *Bastion) mayChange(obj *extensionsv1alpha1.Bastion) bool {
	return !b.options.Guest || holderOf(obj) == "" || holderOf(obj) == b.holder
}

// misfit says why obj must be replaced, or nothing if it will do.
func (b *Bastion) misfit(obj *extensionsv1alpha1.Bastion, k *keys) string {
	o, admitted := b.options, ingressOf(obj)
	if o.HostKeys == nil && !k.host.in(obj) {
		return "it has no host key of ours, and Options.HostKeys is not set"
	}
	if o.Guest {
		if b.mayChange(obj) && !covers(admitted, o.Ingress) {
			return fmt.Sprintf("it admits only %s", admitted)
		}
		return ""
	}

	wantedConfig, _ := decodeConfig(o.ProviderConfig)
	config, _ := decodeConfig(obj.Spec.ProviderConfig)
	switch {
	case o.HostKeys != nil && k.host.in(obj):
		return "its user data holds a host key, and Options.HostKeys is set"
	case obj.Annotations[annotationUser] != o.User:
		return fmt.Sprintf("its user is %q", obj.Annotations[annotationUser])
	case obj.Spec.Type != o.Type:
		return fmt.Sprintf("its type is %q", obj.Spec.Type)
	case ptr.Deref(obj.Spec.Class, extensionsv1alpha1.ExtensionClassShoot) != ptr.Deref(o.Class, extensionsv1alpha1.ExtensionClassShoot):
		return "its class differs"
	case !reflect.DeepEqual(config, wantedConfig):
		return "its provider configuration differs"
	case !covers(o.Ingress, admitted):
		return fmt.Sprintf("it admits %s, which is more than is wanted", admitted)
	case !covers(admitted, o.Ingress) && missesIngressChanges(o.Type):
		return fmt.Sprintf("it admits only %s, and its provider would not notice a change", admitted)
	}
	return ""
}

func (b *Bastion) create(ctx context.Context) (*deployment, error) {
	if ctx.Err() != nil {
		return nil, errAgain // the next read reports it
	}
	b.update(func() { b.claimed = true })
	writeCtx, cancel := withGrace(ctx, writeGrace)
	defer cancel()
	k, err := prepareKeys(writeCtx, b.client, b.key)
	if err != nil || k == nil || ctx.Err() != nil {
		return nil, endedOr(ctx, cmp.Or(err, errAgain))
	}

	o, obj := b.options, resourceAt(b.key)
	// An API server sets a UID of its own. A fake client keeps this one, so that
	// a Bastion can be told from its successor there too.
	obj.UID = uuid.NewUUID()
	obj.Spec = extensionsv1alpha1.BastionSpec{
		DefaultSpec: extensionsv1alpha1.DefaultSpec{Type: o.Type, Class: o.Class, ProviderConfig: o.ProviderConfig},
		UserData:    userData(o.User, k, o.HostKeys == nil),
		Ingress:     policiesFor(o.Ingress),
	}
	b.describe(obj)
	hidden := hide(obj.Spec.UserData)
	since, err := extension.Deploy(hidden.inStatus(writeCtx), b.client, obj, func(exists bool) (bool, error) {
		if exists {
			return false, errAgain
		}
		return true, nil
	})
	if err != nil {
		return nil, endedOr(ctx, hidden.inError(err))
	}
	logr.FromContextOrDiscard(ctx).Info("Created Bastion", "bastion", b.key, "ingress", fmt.Sprint(o.Ingress))
	return &deployment{obj: obj, keys: k, since: since}, endedOr(ctx, bindKeys(writeCtx, b.client, obj, k))
}

// describe writes the holder's metadata.
func (b *Bastion) describe(obj *extensionsv1alpha1.Bastion) {
	format.Put(&obj.ObjectMeta)
	maps.Copy(obj.Labels, b.options.Labels)
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, annotationHolder, b.holder)
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, annotationUser, b.options.User)
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, annotationPort, strconv.Itoa(b.options.Port))
}

// reuse takes obj over. It asks for a reconciliation only to admit more or to
// get past an error, so that a rerun is through without waiting for the cloud.
func (b *Bastion) reuse(ctx context.Context, obj *extensionsv1alpha1.Bastion, k *keys) (*deployment, error) {
	d := &deployment{obj: obj, keys: k}
	if !b.mayChange(obj) {
		return d, nil
	}
	guest := b.options.Guest
	if !guest {
		b.update(func() { b.claimed = true })
	}

	var err error
	widen := !covers(ingressOf(obj), b.options.Ingress)
	switch {
	case widen || extension.Errored(obj):
		d.obj = resourceAt(b.key)
		d.since, err = extension.Deploy(hide(obj.Spec.UserData).inStatus(ctx), b.client, d.obj, func(exists bool) (bool, error) {
			if !exists || !unchanged(obj, d.obj) {
				return false, errAgain
			}
			if widen {
				d.obj.Spec.Ingress = policiesFor(b.options.Ingress)
			}
			if !guest {
				b.describe(d.obj)
			}
			return true, nil
		})
	case !guest:
		err = editMetadata(ctx, b.client, obj, b.describe)
	}
	if await.Absent(err) {
		return nil, errAgain
	}
	if err != nil || guest {
		return d, hide(obj.Spec.UserData).inError(err)
	}
	return d, bindKeys(ctx, b.client, d.obj, k)
}

// discard requests the deletion of obj, unless another run got there first.
func (b *Bastion) discard(ctx context.Context, obj *extensionsv1alpha1.Bastion, reason string) error {
	flow.Status(ctx, "replacing the Bastion: "+reason)
	logr.FromContextOrDiscard(ctx).Info("Replacing Bastion", "bastion", b.key, "reason", reason)
	current := obj.DeepCopy()
	_, err := deleteIf(ctx, b.client, current, func() bool { return unchanged(obj, current) })
	return err
}

// unchanged reports whether what we decided about before still holds for now.
// The extension's own writes do not count.
func unchanged(before, now *extensionsv1alpha1.Bastion) bool {
	return now.UID == before.UID && now.DeletionTimestamp == nil && stamp.Ours(now) &&
		holderOf(now) == holderOf(before) && reflect.DeepEqual(now.Spec, before.Spec)
}

// editMetadata changes obj, if that changes anything, without waking the
// extension. It returns errAgain if another run has changed obj first.
func editMetadata(ctx context.Context, c client.Client, obj *extensionsv1alpha1.Bastion, edit func(*extensionsv1alpha1.Bastion)) error {
	hidden := hide(obj.Spec.UserData)
	return hidden.inError(await.Retry(hidden.inStatus(ctx), func(ctx context.Context) error {
		before := resourceAt(client.ObjectKeyFromObject(obj))
		if err := await.Get(ctx, c, before); err != nil {
			return err
		}
		if !unchanged(obj, before) {
			return errAgain
		}
		after := before.DeepCopy()
		if edit(after); reflect.DeepEqual(after, before) {
			return nil
		}
		return await.Explain("patch", before, c.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
	}))
}

// asConflict makes [await.Retry] read again when an object went before our write.
func asConflict(err error) error {
	if await.Absent(err) {
		return apierrors.NewConflict(schema.GroupResource{}, "", err)
	}
	return err
}

// withGrace returns a context that ends some time after ctx does.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		await.Sleep(longer, grace)
		cancel()
	})
	return longer, func() { stop(); cancel() }
}

// endedOr makes an error from a context of withGrace match that of ctx.
func endedOr(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}
