package fakecluster

import (
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// watcher queues any number of events. The one of client-go panics at 100,
// which a burst of new Machines exceeds.
type watcher struct {
	resource  schema.GroupVersionResource
	namespace string
	queue     []watch.Event // guarded by the tracker's mu
	queued    chan struct{}
	events    chan watch.Event
	stop      func()
}

func (w *watcher) Stop()                          { w.stop() }
func (w *watcher) ResultChan() <-chan watch.Event { return w.events }

func (t *tracker) Watch(gvr schema.GroupVersionResource, ns string, _ ...metav1.ListOptions) (watch.Interface, error) {
	stopped := make(chan struct{})
	w := &watcher{resource: gvr, namespace: ns, queued: make(chan struct{}, 1), events: make(chan watch.Event)}
	w.stop = sync.OnceFunc(func() {
		close(stopped)
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.watchers, w)
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watchers[w] = true
	t.pumps.Go(func() { t.pump(w, stopped) })
	return w, nil
}

func (t *tracker) pump(w *watcher, stopped <-chan struct{}) {
	defer close(w.events)
	for {
		select {
		case <-w.queued:
		case <-stopped:
			return
		}
		t.mu.Lock()
		batch := w.queue
		w.queue = nil
		t.mu.Unlock()
		for _, event := range batch {
			select {
			case w.events <- event:
			case <-stopped:
				return
			}
		}
	}
}

// announce tells the watchers about a write, unless it has failed.
func (t *tracker) announce(event watch.EventType, gvr schema.GroupVersionResource, obj runtime.Object, failure error) error {
	if failure != nil {
		return failure
	}
	t.writes.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	for w := range t.watchers {
		if w.resource == gvr && (w.namespace == "" || w.namespace == obj.(metav1.Object).GetNamespace()) {
			w.queue = append(w.queue, watch.Event{Type: event, Object: obj.DeepCopyObject()})
			select {
			case w.queued <- struct{}{}:
			default:
			}
		}
	}
	return nil
}

func (t *tracker) stopWatches() {
	t.mu.Lock()
	watchers := slices.Collect(maps.Keys(t.watchers))
	t.mu.Unlock()
	for _, w := range watchers {
		w.Stop()
	}
	t.pumps.Wait()
}
