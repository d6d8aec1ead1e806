package fakecluster

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
)

// readCache keeps the answer to each read until an object of its kind is
// written. It is there for speed: the controllers read everything again after
// every write, and the fake client converts each object to JSON and back on
// every read.
type readCache struct {
	mu      sync.Mutex
	answers map[string]map[string]runtime.Object // by kind and request
}

func (c *readCache) forget(written runtime.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.answers, await.Kind(written))
}

// read fills into with the kept answer to request, or else calls fetch to do so.
func (c *readCache) read(request string, into runtime.Object, fetch func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	kind := await.Kind(into)
	if answer, ok := c.answers[kind][request]; ok {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(answer.DeepCopyObject()).Elem())
		return nil
	}
	if err := fetch(); err != nil {
		return err
	}
	if c.answers[kind] == nil {
		c.answers[kind] = map[string]runtime.Object{}
	}
	c.answers[kind][request] = into.DeepCopyObject()
	return nil
}

// cachedClient is the controllers' client. It reads only typed objects.
type cachedClient struct {
	client.Client
	cache *readCache
}

func (c cachedClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return c.cache.read("get "+key.String(), obj, func() error { return c.Client.Get(ctx, key, obj, opts...) })
}

func (c cachedClient) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return c.cache.read(fmt.Sprintf("list %#v", opts), list, func() error { return c.Client.List(ctx, list, opts...) })
}
