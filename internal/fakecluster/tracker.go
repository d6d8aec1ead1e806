package fakecluster

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// tracker is the storage under the fake client, where every kind of write
// arrives as a whole object.
type tracker struct {
	clienttesting.ObjectTracker
	writes atomic.Int64

	mu       sync.Mutex
	watchers map[*watcher]bool
	pumps    sync.WaitGroup
}

func newTracker(scheme *runtime.Scheme) *tracker {
	decoder := serializer.NewCodecFactory(scheme).UniversalDecoder()
	return &tracker{
		ObjectTracker: clienttesting.NewFieldManagedObjectTracker(scheme, decoder, managedfields.NewDeducedTypeConverter()),
		watchers:      map[*watcher]bool{},
	}
}

func (t *tracker) Create(gvr schema.GroupVersionResource, obj runtime.Object, ns string, opts ...metav1.CreateOptions) error {
	if err := t.admitNew(gvr, obj.(client.Object)); err != nil {
		return err
	}
	return t.announce(watch.Added, gvr, obj, t.ObjectTracker.Create(gvr, obj, ns, opts...))
}

func (t *tracker) Update(gvr schema.GroupVersionResource, obj runtime.Object, ns string, opts ...metav1.UpdateOptions) error {
	return t.change(gvr, obj, ns, func() error { return t.ObjectTracker.Update(gvr, obj, ns, opts...) })
}

func (t *tracker) Patch(gvr schema.GroupVersionResource, obj runtime.Object, ns string, opts ...metav1.PatchOptions) error {
	return t.change(gvr, obj, ns, func() error { return t.ObjectTracker.Patch(gvr, obj, ns, opts...) })
}

func (t *tracker) change(gvr schema.GroupVersionResource, obj runtime.Object, ns string, store func() error) error {
	old, err := t.Get(gvr, ns, obj.(client.Object).GetName())
	if err != nil {
		return err
	}
	if err := admitChange(gvr, obj.(client.Object), old.(client.Object)); err != nil {
		return err
	}
	return t.announce(watch.Modified, gvr, obj, store())
}

// Apply can see the merged object only by storing it, and takes that back if it
// is refused.
func (t *tracker) Apply(gvr schema.GroupVersionResource, config runtime.Object, ns string, opts ...metav1.PatchOptions) error {
	name := config.(metav1.Object).GetName()
	old, err := t.Get(gvr, ns, name)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if err := t.ObjectTracker.Apply(gvr, config, ns, opts...); err != nil {
		return err
	}
	obj, err := t.Get(gvr, ns, name)
	if err != nil {
		return err
	}
	event := watch.Modified
	if old == nil {
		event, err = watch.Added, t.admitNew(gvr, obj.(client.Object))
	} else {
		err = admitChange(gvr, obj.(client.Object), old.(client.Object))
	}
	switch {
	case err == nil:
		return t.announce(event, gvr, obj, t.ObjectTracker.Update(gvr, obj, ns))
	case old == nil:
		_ = t.ObjectTracker.Delete(gvr, ns, name)
	default:
		_ = t.ObjectTracker.Update(gvr, old, ns)
	}
	return err
}

func (t *tracker) Delete(gvr schema.GroupVersionResource, ns, name string, opts ...metav1.DeleteOptions) error {
	old, err := t.Get(gvr, ns, name)
	if err != nil {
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
		return apierrors.NewInvalid(kindOf(gvr, obj), obj.GetName(), errs)
	}
	obj.SetUID(uuid.NewUUID())
	obj.SetGeneration(1)
	if created := obj.GetCreationTimestamp(); created.IsZero() {
		obj.SetCreationTimestamp(metav1.NewTime(time.Now().Truncate(time.Second)))
	}
	dropStatus(obj)
	mergeStringData(obj)
	return nil
}

func admitChange(gvr schema.GroupVersionResource, obj, old client.Object) error {
	if errs := append(validate(obj), validateChange(obj, old)...); len(errs) > 0 {
		return apierrors.NewInvalid(kindOf(gvr, obj), obj.GetName(), errs)
	}
	mergeStringData(obj)
	obj.SetUID(old.GetUID())
	obj.SetCreationTimestamp(old.GetCreationTimestamp())
	obj.SetGeneration(old.GetGeneration())
	if !sameSpec(obj, old) || obj.GetDeletionTimestamp() != nil && old.GetDeletionTimestamp() == nil {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
	return nil
}

// sameSpec compares all but metadata and status, as they would be sent.
func sameSpec(a, b client.Object) bool {
	specOf := func(obj client.Object) map[string]any {
		// The fake client has converted the same object on its way here.
		fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		fields = maps.Clone(fields)
		for _, name := range []string{"apiVersion", "kind", "metadata", "status"} {
			delete(fields, name)
		}
		return fields
	}
	return equality.Semantic.DeepEqual(specOf(a), specOf(b))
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
