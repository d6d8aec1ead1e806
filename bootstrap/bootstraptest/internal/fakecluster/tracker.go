package fakecluster

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
)

// tracker is the storage under the fake client, where every kind of write
// arrives as a whole object.
type tracker struct {
	clienttesting.ObjectTracker
	scheme *runtime.Scheme
	writes atomic.Int64
	reads  readCache

	mu       sync.Mutex
	watchers map[*watcher]bool
}

func newTracker(scheme *runtime.Scheme) *tracker {
	return &tracker{
		ObjectTracker: clienttesting.NewObjectTracker(scheme, nil), scheme: scheme,
		reads: readCache{answers: map[string]map[string]runtime.Object{}}, watchers: map[*watcher]bool{},
	}
}

func (t *tracker) Create(gvr schema.GroupVersionResource, obj runtime.Object, ns string, opts ...metav1.CreateOptions) error {
	if err := t.admitNew(gvr, obj.(client.Object)); err != nil {
		return err
	}
	return t.announce(watch.Added, gvr, obj, t.ObjectTracker.Create(gvr, obj, ns, opts...))
}

func (t *tracker) Update(gvr schema.GroupVersionResource, obj runtime.Object, ns string, _ ...metav1.UpdateOptions) error {
	old, err := t.Get(gvr, ns, obj.(client.Object).GetName())
	if err != nil {
		return err
	}
	if err := admitChange(gvr, obj.(client.Object), old.(client.Object)); err != nil {
		return err
	}
	return t.announce(watch.Modified, gvr, obj, t.ObjectTracker.Update(gvr, obj, ns))
}

func (t *tracker) Patch(gvr schema.GroupVersionResource, obj runtime.Object, ns string, _ ...metav1.PatchOptions) error {
	return t.Update(gvr, obj, ns)
}

// Apply does a server-side apply in a temporary tracker that manages fields,
// and stores the result. Such a tracker is too slow to use for every write.
func (t *tracker) Apply(gvr schema.GroupVersionResource, config runtime.Object, ns string, opts ...metav1.PatchOptions) error {
	name := config.(metav1.Object).GetName()
	scratch := clienttesting.NewFieldManagedObjectTracker(t.scheme, nil, managedfields.NewDeducedTypeConverter())
	old, err := t.Get(gvr, ns, name)
	if err == nil {
		err = scratch.Add(old)
	}
	if err := errors.Join(client.IgnoreNotFound(err), scratch.Apply(gvr, config, ns, opts...)); err != nil {
		return err
	}
	merged, err := scratch.Get(gvr, ns, name)
	switch {
	case err != nil:
		return err
	case old == nil:
		return t.Create(gvr, merged, ns)
	}
	return t.Update(gvr, merged, ns)
}

func (t *tracker) Delete(gvr schema.GroupVersionResource, ns, name string, opts ...metav1.DeleteOptions) error {
	old, err := t.Get(gvr, ns, name)
	if err != nil {
		return err
	}
	if err := admitDeletion(gvr, old.(client.Object)); err != nil {
		return err
	}
	return t.announce(watch.Deleted, gvr, old, t.ObjectTracker.Delete(gvr, ns, name, opts...))
}

func (t *tracker) admitNew(gvr schema.GroupVersionResource, obj client.Object) error {
	if ns := obj.GetNamespace(); ns != "" {
		if _, err := t.Get(corev1.SchemeGroupVersion.WithResource("namespaces"), "", ns); err != nil {
			return err
		}
	}
	if errs := validate(obj); len(errs) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: gvr.Group, Kind: await.Kind(obj)}, obj.GetName(), errs)
	}
	obj.SetUID(uuid.NewUUID())
	obj.SetGeneration(1)
	if created := obj.GetCreationTimestamp(); created.IsZero() {
		obj.SetCreationTimestamp(metav1.NewTime(time.Now().Truncate(time.Second)))
	}
	switch obj.(type) {
	case extensionsv1alpha1.Object, *machinev1alpha1.Machine: // only their controllers set the status
		reflect.ValueOf(obj).Elem().FieldByName("Status").SetZero()
	}
	mergeStringData(obj)
	return nil
}

func admitChange(gvr schema.GroupVersionResource, obj, old client.Object) error {
	mergeStringData(obj)
	errs, changed := validate(obj), !sameSpec(obj, old)
	if changed {
		errs = append(errs, validateSpecChange(obj, old)...)
	}
	if len(errs) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Group: gvr.Group, Kind: await.Kind(obj)}, obj.GetName(), errs)
	}
	obj.SetUID(old.GetUID())
	obj.SetCreationTimestamp(old.GetCreationTimestamp())
	obj.SetGeneration(old.GetGeneration())
	if obj.GetManagedFields() == nil {
		obj.SetManagedFields(old.GetManagedFields())
	}
	deleted := obj.GetDeletionTimestamp() != nil && old.GetDeletionTimestamp() == nil
	if deleted || changed {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
	if deleted {
		return admitDeletion(gvr, old)
	}
	return nil
}

// admitDeletion demands the confirmation, as gardener-resource-manager's webhook does.
func admitDeletion(gvr schema.GroupVersionResource, obj client.Object) error {
	if gvr.Group != extensionsv1alpha1.SchemeGroupVersion.Group || obj.GetDeletionTimestamp() != nil || obj.GetAnnotations()[constants.ConfirmationDeletion] == "true" {
		return nil
	}
	return apierrors.NewForbidden(gvr.GroupResource(), obj.GetName(), fmt.Errorf("to be deleted, it must have the annotation %s=true", constants.ConfirmationDeletion))
}

// sameSpec compares all but metadata and status.
func sameSpec(a, b client.Object) bool {
	// Most writes leave an extension resource's spec alone, which is quick to see.
	if extension, ok := a.(extensionsv1alpha1.Object); ok && reflect.DeepEqual(extension.GetExtensionSpec(), b.(extensionsv1alpha1.Object).GetExtensionSpec()) {
		return true
	}
	return equality.Semantic.DeepEqual(content(a), content(b))
}

// content returns obj as it would be sent, without metadata and status.
func content(obj client.Object) map[string]any {
	// This cannot fail: the fake client has converted the same object already.
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
	for _, name := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(fields, name)
	}
	return fields
}

func mergeStringData(obj client.Object) {
	secret, ok := obj.(*corev1.Secret)
	if !ok || len(secret.StringData) == 0 {
		return
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
}
