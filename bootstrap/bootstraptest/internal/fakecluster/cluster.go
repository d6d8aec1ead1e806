// Package fakecluster is controller-runtime's fake client with the rules of an
// API server that serves Gardener: UIDs, generations, namespaces, validation,
// immutable fields and the deletion confirmation.
//
// It has no goroutine for controllers. They run after each write, before it
// returns, so a test never waits for them.
package fakecluster

import (
	"cmp"
	"context"
	"sync"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/internal/await"
)

// Cluster is a fake API server.
type Cluster struct {
	store       client.WithWatch
	tracker     *tracker
	controllers func(context.Context, client.Client)

	writing sync.Mutex
}

// New returns an empty cluster. After each write, controllers is called until
// it writes nothing; nobody else writes meanwhile. The kinds of withStatus get a
// status subresource, as Gardener's do.
func New(scheme *runtime.Scheme, controllers func(context.Context, client.Client), withStatus ...client.Object) *Cluster {
	t := newTracker(scheme)
	store := fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(t).WithGlobalResourceVersionCounter().WithStatusSubresource(
		&extensionsv1alpha1.Worker{}, &extensionsv1alpha1.Bastion{}, &extensionsv1alpha1.Infrastructure{}, &extensionsv1alpha1.DNSRecord{},
		&extensionsv1alpha1.OperatingSystemConfig{}, &machinev1alpha1.Machine{}, &machinev1alpha1.MachineSet{}, &machinev1alpha1.MachineDeployment{},
	).WithStatusSubresource(withStatus...).
		// An API server can list any kind by name. The fake client needs an index for that.
		WithIndex(&corev1.ConfigMap{}, "metadata.name", func(obj client.Object) []string { return []string{obj.GetName()} }).Build()
	return &Cluster{store: store, tracker: t, controllers: controllers}
}

// Settle runs the controllers, after a change outside the cluster.
func (c *Cluster) Settle() {
	_ = c.write(context.Background(), func() error { return nil })
}

// Close removes the Bastions and ends all watches. A Connector that was left open
// watches its Bastion until that is gone, so Close gives it a moment to notice.
func (c *Cluster) Close() {
	bastions := extensionsv1alpha1.SchemeGroupVersion.WithResource("bastions")
	var list extensionsv1alpha1.BastionList
	_ = c.store.List(context.Background(), &list) // fails only if the scheme has no Bastions
	for _, b := range list.Items {
		// This bypasses the checks for a deletion, so it fails only if the Bastion
		// is gone.
		_ = c.tracker.announce(watch.Deleted, bastions, &b, c.tracker.ObjectTracker.Delete(bastions, b.Namespace, b.Name))
	}
	for deadline := time.Now().Add(time.Second); c.tracker.watched(bastions) && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	c.tracker.stopWatches(func(*watcher) bool { return true })
}

// write makes one request, and then runs the controllers.
func (c *Cluster) write(ctx context.Context, request func() error) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := unlessEnded(ctx, request); err != nil {
		return err
	}
	for seen := int64(-1); seen != c.tracker.writes.Load(); {
		seen = c.tracker.writes.Load()
		c.controllers(context.WithoutCancel(ctx), cachedClient{c.store, &c.tracker.reads})
	}
	return nil
}

// unlessEnded refuses a request whose context has ended, which the fake client does not.
func unlessEnded(ctx context.Context, request func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return request()
}

// Client returns a client for the cluster's users.
func (c *Cluster) Client() client.WithWatch {
	return interceptor.NewClient(c.store, interceptor.Funcs{
		Get: func(ctx context.Context, s client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			return unlessEnded(ctx, func() error { return s.Get(ctx, key, obj, opts...) })
		},
		List: func(ctx context.Context, s client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			return unlessEnded(ctx, func() error { return s.List(ctx, list, opts...) })
		},
		Watch: func(ctx context.Context, s client.WithWatch, list client.ObjectList, opts ...client.ListOption) (watch.Interface, error) {
			w, err := s.Watch(ctx, list, opts...)
			if err == nil {
				context.AfterFunc(ctx, w.Stop)
			}
			return w, cmp.Or(ctx.Err(), err)
		},
		Create: func(ctx context.Context, s client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return c.write(ctx, func() error { return s.Create(ctx, obj, opts...) })
		},
		Update: func(ctx context.Context, s client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			return c.write(ctx, func() error { return s.Update(ctx, obj, opts...) })
		},
		Patch: func(ctx context.Context, s client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return c.write(ctx, func() error { return s.Patch(ctx, obj, patch, opts...) })
		},
		Apply: func(ctx context.Context, s client.WithWatch, obj runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
			return c.write(ctx, func() error { return s.Apply(ctx, obj, opts...) })
		},
		Delete: func(ctx context.Context, _ client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return c.write(ctx, func() error { return c.delete(ctx, obj, opts) })
		},
		DeleteAllOf: func(ctx context.Context, s client.WithWatch, obj client.Object, opts ...client.DeleteAllOfOption) error {
			return c.write(ctx, func() error { return s.DeleteAllOf(ctx, obj, opts...) })
		},
		SubResourceUpdate: func(ctx context.Context, s client.Client, sub string, obj client.Object, opts ...client.SubResourceUpdateOption) error {
			return c.write(ctx, func() error { return s.SubResource(sub).Update(ctx, obj, opts...) })
		},
		SubResourcePatch: func(ctx context.Context, s client.Client, sub string, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
			return c.write(ctx, func() error { return s.SubResource(sub).Patch(ctx, obj, patch, opts...) })
		},
	})
}

// delete checks a precondition on the UID, which the fake client does not.
func (c *Cluster) delete(ctx context.Context, obj client.Object, opts []client.DeleteOption) error {
	if wanted := new(client.DeleteOptions).ApplyOptions(opts).Preconditions; wanted != nil && wanted.UID != nil {
		stored := obj.DeepCopyObject().(client.Object)
		if c.store.Get(ctx, client.ObjectKeyFromObject(obj), stored) == nil && stored.GetUID() != *wanted.UID {
			return await.ErrChanged
		}
	}
	return c.store.Delete(ctx, obj, opts...)
}
