package runner

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// OwnerLabel is on all that a run creates. Its value is the UID of [Request.Owner].
const OwnerLabel = "gardenboot/owner"

// bastionKeysPrefix starts the name of the Secret with a Bastion's keys. That Secret
// must go with its Bastion, which is therefore its only owner.
const bastionKeysPrefix = "gardenboot-bastion-"

// ownersClient is the client of a run. It claims the namespace before the first write,
// so that a run which the preflight refuses claims nothing. And it marks whatever the
// run creates, so that no phase has to know of owners.
type ownersClient struct {
	client.WithWatch
	job    *job
	claim  claim
	labels labels.Set
	owner  *metav1.OwnerReference // nil if there can be no such reference
	// anchor refers to the Namespace. It is set once the attempt may write.
	anchor atomic.Pointer[metav1.OwnerReference]
}

func newOwnersClient(j *job, req Request, c client.Client, namespace string) (*ownersClient, error) {
	var wrong errs.Problems
	watcher, canWatch := c.(client.WithWatch)
	wrong.Require(canWatch && !await.Cached(c), "Client: must read from the API server, and not from a manager's cache; %s", await.UncachedRemedy)
	wrong.Require(req.Owner.GetUID() != "", "Request.Owner: has no UID; pass the object as it was read")
	wrong.Require(len(validation.IsDNS1123Label(namespace)) == 0, "the Worker's namespace: %q is not a DNS name in lower case", namespace)
	wrong.Require(req.Labels[extension.OwnerLabel] != extension.Owner, "Request.Labels[%s]: would have a tear-down delete your own Secrets; use another value", extension.OwnerLabel)
	for _, err := range metav1validation.ValidateLabels(req.Labels, field.NewPath("Request", "Labels")) {
		wrong.Addf("%v", err)
	}
	if canWatch {
		for _, kind := range []client.Object{&corev1.ConfigMap{}, &extensionsv1alpha1.Worker{}} {
			_, err := apiutil.GVKForObject(kind, c.Scheme())
			wrong.Require(err == nil, "Client: its scheme lacks %s; call bootstrap.AddToScheme on it", await.Kind(kind))
		}
	}
	if err := wrong.Err(bootstrap.ErrInvalidConfig); err != nil {
		return nil, err
	}

	owner := req.Owner
	made := &ownersClient{
		WithWatch: watcher, job: j, labels: labels.Merge(req.Labels, labels.Set{OwnerLabel: string(owner.GetUID())}),
		claim: claim{client: c, namespace: namespace, uid: string(owner.GetUID()), owner: strings.TrimPrefix(j.key.String(), "/")},
	}
	if kind, err := apiutil.GVKForObject(owner, c.Scheme()); err == nil && (owner.GetNamespace() == "" || owner.GetNamespace() == namespace) {
		made.owner = &metav1.OwnerReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}
	}
	return made, nil
}

// Get fails once a shutdown has taken too long. That ends the clean-up of a
// cancelled run, which may otherwise wait minutes until a Bastion is gone.
func (c *ownersClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, options ...client.GetOption) error {
	if c.job.runner.overdue.Load() {
		return flow.Permanent(errors.New("the controller is shutting down"))
	}
	err := c.WithWatch.Get(ctx, key, obj, options...)
	c.job.secrets.addObjects(obj)
	return err
}

func (c *ownersClient) Create(ctx context.Context, obj client.Object, options ...client.CreateOption) error {
	if err := c.beforeWrite(ctx, obj, new(client.CreateOptions).ApplyOptions(options).DryRun); err != nil {
		return err
	}
	c.mark(obj, c.anchor.Load())
	return c.WithWatch.Create(ctx, obj, options...)
}

func (c *ownersClient) Update(ctx context.Context, obj client.Object, options ...client.UpdateOption) error {
	if err := c.beforeWrite(ctx, obj, new(client.UpdateOptions).ApplyOptions(options).DryRun); err != nil {
		return err
	}
	return c.WithWatch.Update(ctx, obj, options...)
}

func (c *ownersClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, options ...client.PatchOption) error {
	if err := c.beforeWrite(ctx, obj, new(client.PatchOptions).ApplyOptions(options).DryRun); err != nil {
		return err
	}
	return c.WithWatch.Patch(ctx, obj, patch, options...)
}

// beforeWrite claims the namespace, unless obj is that namespace or is ours already, as
// the Bastion is that a refused run removes. A tear-down need not: it has seen that
// the namespace is ours.
func (c *ownersClient) beforeWrite(ctx context.Context, obj client.Object, dryRun []string) error {
	c.job.secrets.addObjects(obj)
	_, isNamespace := obj.(*corev1.Namespace)
	isOurs := obj.GetResourceVersion() != "" && obj.GetLabels()[OwnerLabel] == c.claim.uid
	if isNamespace || isOurs || len(dryRun) > 0 || c.anchor.Load() != nil {
		return nil
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.claim.namespace}}
	if err := await.Get(ctx, c.WithWatch, namespace); err != nil {
		return err
	}
	anchor := &metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}
	if !c.job.deleting {
		if err := c.claim.take(ctx, func(fresh client.Object) { c.mark(fresh, anchor) }); err != nil {
			return err
		}
	}
	c.anchor.Store(anchor)
	return nil
}

// mark gives a new object the owner's labels and references.
//
// The garbage collector deletes an object when all of its owners are gone. With
// foreground deletion it does not even wait for their finalizers. It would take the
// machines, their keys and the record that the guard reads. So the Namespace is an
// owner too, and the collector then only removes the other reference.
func (c *ownersClient) mark(obj client.Object, anchor *metav1.OwnerReference) {
	obj.SetLabels(labels.Merge(c.labels, obj.GetLabels()))
	_, isSecret := obj.(*corev1.Secret)
	if anchor == nil || obj.GetNamespace() != c.claim.namespace || isSecret && strings.HasPrefix(obj.GetName(), bastionKeysPrefix) {
		return
	}
	refs := slices.Clone(obj.GetOwnerReferences())
	add := func(ref metav1.OwnerReference) {
		if !slices.ContainsFunc(refs, func(other metav1.OwnerReference) bool { return other.UID == ref.UID }) {
			refs = append(refs, ref)
		}
	}
	if c.owner != nil && metav1.GetControllerOf(obj) == nil {
		add(*c.owner)
	}
	if len(refs) > 0 {
		add(*anchor)
	}
	obj.SetOwnerReferences(refs)
}
