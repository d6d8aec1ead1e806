package fakecluster

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// watcher is a watch with room for a burst of new Machines. The one of client-go
// panics at 100 unread events.
type watcher struct {
	tracker   *tracker
	resource  schema.GroupVersionResource
	namespace string
	events    chan watch.Event
}

func (t *tracker) Watch(gvr schema.GroupVersionResource, ns string, _ ...metav1.ListOptions) (watch.Interface, error) {
	w := &watcher{tracker: t, resource: gvr, namespace: ns, events: make(chan watch.Event, 10_000)}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watchers[w] = true
	return w, nil
}

func (w *watcher) ResultChan() <-chan watch.Event { return w.events }

func (w *watcher) Stop() { w.tracker.stopWatches(func(other *watcher) bool { return other == w }) }

func (t *tracker) watched(gvr schema.GroupVersionResource) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for w := range t.watchers {
		if w.resource == gvr {
			return true
		}
	}
	return false
}

func (t *tracker) stopWatches(chosen func(*watcher) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for w := range t.watchers {
		if chosen(w) {
			delete(t.watchers, w)
			close(w.events)
		}
	}
}

// announce tells the watchers about a write, unless it has failed. Like an API
// server, it closes a watch that has fallen too far behind.
func (t *tracker) announce(event watch.EventType, gvr schema.GroupVersionResource, obj runtime.Object, failure error) error {
	if failure != nil {
		return failure
	}
	t.writes.Add(1)
	t.reads.forget(obj)
	t.stopWatches(func(w *watcher) bool { return len(w.events) == cap(w.events) })
	t.mu.Lock()
	defer t.mu.Unlock()
	for w := range t.watchers {
		if w.resource == gvr && (w.namespace == "" || w.namespace == obj.(metav1.Object).GetNamespace()) {
			w.events <- watch.Event{Type: event, Object: obj.DeepCopyObject()}
		}
	}
	return nil
}
