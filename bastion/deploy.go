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
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// writeGrace is how long a create request may go on after the context is
// cancelled. If we cut it off at once, the server could still apply it after we
// have cleaned up.
const writeGrace = 750 * time.Millisecond

// Deploy makes sure that the Bastion resource and the Secret with its keys
// exist. It adds this run to the Bastion's users, and makes it the holder
// unless [Options.Guest] is set.
//
// A Bastion from an earlier run is reused with its keys. On AWS it is
// reconciled again, since a reconcile of the Infrastructure cuts it off from
// the machines. If the Bastion is being deleted, Deploy waits for that and
// creates a new one.
//
// Deploy replaces a Bastion, which means waiting for its deletion, if its keys
// are lost, or if its user, type, class, provider configuration or use of
// [Options.HostKeys] differs. It also does so if the Bastion admits more than
// [Options.Ingress], or admits less and the provider cannot add a range. For an
// exception, see [Bastion.MarkIrreplaceable].
//
// The error matches [ErrNotOurs] if this package did not make the Bastion, and
// [ErrHeld] if a guest can neither use nor replace it.
func (b *Bastion) Deploy(ctx context.Context) error {
	b.locked(func() { b.visited = true })
	ctx, cancel := context.WithTimeout(ctx, b.options.Timeout)
	defer cancel()
	var replaced keeping
	for {
		var d *deployment
		err := await.Retry(ctx, func(ctx context.Context) (err error) {
			d, err = b.deployOnce(ctx, &replaced)
			return errs.WithContext(ctx, err)
		})
		if err == nil && d.obj.DeletionTimestamp == nil {
			b.locked(func() { b.deployed, b.cleanup = d, nil })
			return nil
		}
		if err == nil {
			err = waitDeleted(ctx, b.client, d.obj, b.options.CleanupTimeout)
		}
		if err != nil {
			return fmt.Errorf("deploy %s: %w", b.name(), err)
		}
	}
}

// deployOnce returns the Bastion to use, or one that is being deleted. It fails
// with a conflict if someone else writes between its reads and writes.
//
// To replace a Bastion, it deletes the old one and saves in replaced for how
// long that was to be kept. The call that creates the new one takes it from
// there.
func (b *Bastion) deployOnce(ctx context.Context, replaced *keeping) (*deployment, error) {
	obj := resourceAt(b.key)
	found, err := await.Find(ctx, b.client, obj)
	if err != nil {
		return nil, err
	}
	if !found {
		return b.create(ctx, b.options.keepingAfterDeploy(*replaced))
	}
	if err := checkOurs(obj); err != nil || obj.DeletionTimestamp != nil {
		return &deployment{obj: obj}, err
	}

	var unfit string
	k, err := keysOf(ctx, b.client, obj)
	switch {
	case errors.Is(err, errNoKeys):
		unfit = err.Error()
	case err != nil:
		return nil, err
	case keepingOf(obj) == irreplaceable:
		return b.share(ctx, obj, k)
	default:
		unfit = b.misfit(obj, k)
	}
	if unfit == "" {
		return b.reuse(ctx, obj, k, b.options.keepingAfterDeploy(longer(keepingOf(obj), *replaced)))
	}

	if b.mayChange(obj) && b.options.Guest {
		if err := b.askUsers(ctx, obj); err != nil {
			return nil, err
		}
		if user := b.neededBy(obj); user != "" {
			return nil, fmt.Errorf("%s, and %w (%s); let that run end", unfit, ErrHeld, user)
		}
	}
	if b.mayChange(obj) {
		flow.Status(ctx, "replacing the Bastion: "+unfit)
		logr.FromContextOrDiscard(ctx).Info("Replacing Bastion", "bastion", b.key, "reason", unfit)
		*replaced = keepingOf(obj)
		now := obj.DeepCopy()
		_, err := extension.DeleteIf(ctx, b.client, now, func() bool { return now.ResourceVersion == obj.ResourceVersion })
		return nil, cmp.Or(err, await.ErrChanged)
	}
	// The keys may be missing only because the holder deleted the Bastion and the
	// Secret between our two reads. If the Bastion has changed, start over.
	now := resourceAt(b.key)
	if found, err := await.Find(ctx, b.client, now); !found || now.ResourceVersion != obj.ResourceVersion {
		return nil, cmp.Or(err, await.ErrChanged)
	}
	return nil, fmt.Errorf("%s, and %w (%s); let that run end, or remove the Bastion if the run was killed", unfit, ErrHeld, holderOf(obj))
}

func (b *Bastion) mayChange(obj *extensionsv1alpha1.Bastion) bool {
	return !b.options.Guest || holderOf(obj) == "" || holderOf(obj) == b.holder
}

// misfit says why obj must be replaced, and is empty if it can be used.
func (b *Bastion) misfit(obj *extensionsv1alpha1.Bastion, k *keys) string {
	o, admitted := b.options, ingressOf(obj)
	if o.HostKeys == nil && !k.host.in(obj) {
		return "it has no host key of ours, and none was given"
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
		return "its user data holds a host key, and another was given"
	case obj.Annotations[annotationUser] != o.User:
		return fmt.Sprintf("its user is %q", obj.Annotations[annotationUser])
	case obj.Spec.Type != o.Type:
		return fmt.Sprintf("its type is %q", obj.Spec.Type)
	case ptr.Deref(obj.Spec.Class, extensionsv1alpha1.ExtensionClassShoot) != ptr.Deref(o.Class, extensionsv1alpha1.ExtensionClassShoot):
		return fmt.Sprintf("its class is %q, and not %q",
			ptr.Deref(obj.Spec.Class, extensionsv1alpha1.ExtensionClassShoot), ptr.Deref(o.Class, extensionsv1alpha1.ExtensionClassShoot))
	case !reflect.DeepEqual(config, wantedConfig):
		return "its provider configuration differs"
	case !covers(o.Ingress, admitted):
		return fmt.Sprintf("it admits %s, which is more than is wanted", admitted)
	case !covers(admitted, o.Ingress) && cloud.Of(o.Type).Bastion.FixedIngress:
		return fmt.Sprintf("it admits only %s, and its provider cannot add a range", admitted)
	}
	return ""
}

func (b *Bastion) create(ctx context.Context, keep keeping) (*deployment, error) {
	b.locked(func() { b.claimed = true })
	writeCtx, cancel := withGrace(ctx, writeGrace)
	defer cancel()
	k, err := prepareKeys(writeCtx, b.client, b.key)
	if err != nil || ctx.Err() != nil {
		return nil, cmp.Or(err, ctx.Err())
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
	b.markAsHolder(obj)
	setUser(obj, b.holder, userActive)
	setKeeping(obj, keep)
	since, err := extension.Reconcile(writeCtx, b.client, obj, nil)
	if err != nil {
		return nil, err
	}
	logr.FromContextOrDiscard(ctx).Info("Created Bastion", "bastion", b.key, "ingress", fmt.Sprint(o.Ingress))
	return &deployment{obj: obj, keys: k, since: since}, bindKeys(writeCtx, b.client, obj, k)
}

// markAsHolder makes this run the holder of obj, and records its labels, SSH
// user and port there.
func (b *Bastion) markAsHolder(obj *extensionsv1alpha1.Bastion) {
	format.Put(&obj.ObjectMeta)
	maps.Copy(obj.Labels, b.options.Labels)
	obj.Annotations[annotationHolder] = b.holder
	obj.Annotations[annotationUser] = b.options.User
	obj.Annotations[annotationPort] = strconv.Itoa(cmp.Or(b.options.Port, defaultPort))
}

// reuse adds this run to an existing Bastion. It asks for a reconcile only if
// one is needed, so that most reruns do not wait for the cloud.
func (b *Bastion) reuse(ctx context.Context, before *extensionsv1alpha1.Bastion, k *keys, keep keeping) (d *deployment, err error) {
	d = &deployment{obj: before.DeepCopy(), keys: k}
	b.locked(func() { b.claimed = true })
	setUser(d.obj, b.holder, userActive)
	setKeeping(d.obj, keep)
	reconcile := b.mayChange(before) && extension.Errored(before)
	if !b.options.Guest && holderOf(before) != b.holder {
		b.markAsHolder(d.obj)
		reconcile = reconcile || cloud.Of(before.Spec.Type).Bastion.CutOffByInfrastructure
	}
	if b.mayChange(before) && !covers(ingressOf(before), b.options.Ingress) {
		d.obj.Spec.Ingress, reconcile = policiesFor(b.options.Ingress), true
	}
	if reconcile {
		d.since, err = extension.Reconcile(ctx, b.client, d.obj, before)
	} else if !maps.Equal(d.obj.Annotations, before.Annotations) {
		err = await.Patch(ctx, b.client, d.obj, before)
		if b.options.Guest && apierrors.IsForbidden(err) {
			return d, nil // a guest without the right to patch is not listed as a user
		}
	}
	if err != nil || holderOf(d.obj) != b.holder {
		return d, err
	}
	return d, bindKeys(ctx, b.client, d.obj, k)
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
