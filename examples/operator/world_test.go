package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/runner"
)

const namespace = "shoot--garden--root"

// world is a fake cluster, and the operator on it. The operator reconciles only when
// the Runner wakes it or the test changes something, as under a manager.
type world struct {
	*bootstraptest.Env
	ctx   context.Context
	queue workqueue.TypedRateLimitingInterface[reconcile.Request]
	stop  func()
	// writes counts the operator's, and bastions its attempts to create one.
	writes, bastions atomic.Int32
	uncached         client.Client
}

func newWorld() *world {
	w := &world{ctx: context.Background()}
	w.Env = bootstraptest.New(GinkgoT(), bootstraptest.Options{Bare: true, AddToScheme: addToScheme, WithStatus: []client.Object{&Installation{}}})
	w.onInit(bootstraptest.FoundCluster)
	w.uncached = interceptor.NewClient(w.Client, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, o ...client.CreateOption) error {
			if _, ok := obj.(*extensionsv1alpha1.Bastion); ok {
				w.bastions.Add(1)
			}
			w.writes.Add(1)
			return c.Create(ctx, obj, o...)
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, o ...client.UpdateOption) error {
			w.writes.Add(1)
			return c.Update(ctx, obj, o...)
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, p client.Patch, o ...client.PatchOption) error {
			w.writes.Add(1)
			return c.Patch(ctx, obj, p, o...)
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, o ...client.DeleteOption) error {
			w.writes.Add(1)
			return c.Delete(ctx, obj, o...)
		},
	})
	Expect(w.Client.Create(w.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})).To(Succeed())
	w.start()
	DeferCleanup(func() { w.stop() })
	return w
}

func (w *world) onInit(h bootstraptest.Handler) { w.Handle("/opt/bin/gardenadm init", h) }

// start starts an operator that knows nothing of the last.
func (w *world) start() {
	r := &reconciler{client: w.Client, runner: &runner.Runner{}, access: w.Config}
	r.access.Client = w.uncached
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	ctx, cancel := context.WithCancel(w.ctx)
	Expect(r.runner.Source().Start(ctx, queue)).To(Succeed())
	var running sync.WaitGroup
	running.Go(func() { _ = r.runner.Start(ctx) })
	running.Go(func() {
		for req, closed := queue.Get(); !closed; req, closed = queue.Get() {
			// A context that ends with the call must not end the run.
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			if _, err := r.Reconcile(ctx, req); err != nil {
				queue.AddRateLimited(req)
			}
			cancel()
			queue.Done(req)
		}
	})
	w.queue, w.stop = queue, func() { cancel(); queue.ShutDown(); running.Wait() }
}

func (w *world) restart() {
	w.stop()
	w.start()
	w.resync("root")
}

func key(name string) client.ObjectKey { return client.ObjectKey{Namespace: namespace, Name: name} }

func (w *world) resync(name string) { w.queue.Add(reconcile.Request{NamespacedName: key(name)}) }

// manifests returns the handover's sample files, with pairs of old and new text replaced.
func manifests(edits ...string) map[string][]byte {
	GinkgoHelper()
	return readFiles("../../bootstrap/handover/testdata/manifests", edits...)
}

func readFiles(dir string, edits ...string) map[string][]byte {
	GinkgoHelper()
	entries, err := os.ReadDir(dir)
	Expect(err).NotTo(HaveOccurred())
	files := map[string][]byte{}
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		Expect(err).NotTo(HaveOccurred())
		files[entry.Name()] = []byte(strings.NewReplacer(edits...).Replace(string(text)))
	}
	return files
}

func (w *world) install(name string, files map[string][]byte) {
	GinkgoHelper()
	named := metav1.ObjectMeta{Namespace: namespace, Name: name}
	Expect(w.Client.Create(w.ctx, &corev1.Secret{ObjectMeta: named, Data: files})).To(Succeed())
	Expect(w.Client.Create(w.ctx, &Installation{ObjectMeta: named})).To(Succeed())
	w.resync(name)
}

func (w *world) setFiles(files map[string][]byte) {
	GinkgoHelper()
	Expect(w.Client.Update(w.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "root"}, Data: files})).To(Succeed())
	w.resync("root")
}

func (w *world) setSpec(spec InstallationSpec) {
	GinkgoHelper()
	obj := w.get("root")
	patch := client.MergeFrom(obj.DeepCopyObject().(client.Object))
	obj.Spec = spec
	Expect(w.Client.Patch(w.ctx, obj, patch)).To(Succeed())
	w.resync("root")
}

func (w *world) remove(name string) {
	GinkgoHelper()
	Expect(w.Client.Delete(w.ctx, w.get(name))).To(Succeed())
	w.resync(name)
}

// get returns nil for an Installation that is gone.
func (w *world) get(name string) *Installation {
	GinkgoHelper()
	obj := &Installation{}
	err := w.Client.Get(w.ctx, key(name), obj)
	Expect(client.IgnoreNotFound(err)).To(Succeed())
	if err != nil {
		return nil
	}
	return obj
}

// pass lets time pass on the fake clock, and returns the Installation root as it is then.
func (w *world) pass(d time.Duration) *Installation {
	time.Sleep(d)
	return w.get("root")
}

// haveReason matches an Installation whose condition is about its current generation.
func haveReason(condition, reason string) OmegaMatcher {
	return WithTransform(func(obj *Installation) metav1.Condition {
		if found := meta.FindStatusCondition(obj.Status.Conditions, condition); found != nil && found.ObservedGeneration == obj.Generation {
			return *found
		}
		return metav1.Condition{}
	}, HaveField("Reason", reason))
}

func beReady(reason string) OmegaMatcher { return haveReason(runner.ConditionReady, reason) }

func (w *world) inits() (n int) {
	for _, command := range w.Commands() {
		if command.Job != "" {
			n++
		}
	}
	return n
}

// objects returns what the namespace has of the kinds of these lists.
func (w *world) objects(lists ...client.ObjectList) (all []client.Object) {
	GinkgoHelper()
	for _, list := range lists {
		Expect(w.Client.List(w.ctx, list, client.InNamespace(namespace))).To(Succeed())
		items, err := meta.ExtractList(list)
		Expect(err).NotTo(HaveOccurred())
		for _, item := range items {
			all = append(all, item.(client.Object))
		}
	}
	return all
}

func (w *world) openBastions() []client.Object { return w.objects(&extensionsv1alpha1.BastionList{}) }
