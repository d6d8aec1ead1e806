package bastion_test

import (
	"context"
	"sync"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// cachedClient is like a controller-runtime manager's client: it writes to the
// cluster, and sees each change of the Bastion only some time later.
type cachedClient struct {
	client.Client

	mu   sync.Mutex
	seen *extensionsv1alpha1.Bastion
}

func newCachedClient(ctx context.Context, w *world, lag time.Duration) *cachedClient {
	c := &cachedClient{Client: w.client, seen: w.bastion()}
	changes, err := w.raw.Watch(ctx, &extensionsv1alpha1.BastionList{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(changes.Stop)
	go func() {
		for event := range changes.ResultChan() {
			lag += time.Microsecond // keeps changes of the same instant in order
			time.AfterFunc(lag, func() {
				c.mu.Lock()
				defer c.mu.Unlock()
				c.seen = event.Object.(*extensionsv1alpha1.Bastion)
				if event.Type == watch.Deleted {
					c.seen = nil
				}
			})
		}
	}()
	return c
}

func (c *cachedClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	into, isBastion := obj.(*extensionsv1alpha1.Bastion)
	if !isBastion {
		return c.Client.Get(ctx, key, obj, opts...)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seen == nil {
		return apierrors.NewNotFound(schema.GroupResource{Resource: "bastions"}, key.Name)
	}
	c.seen.DeepCopyInto(into)
	return nil
}

var _ = Describe("A run whose client reads from a cache", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	deploy := func(ctx context.Context, lag time.Duration) *bastion.Bastion {
		GinkgoHelper()
		b, err := bastion.New(newCachedClient(ctx, w, lag), w.options())
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(b.Disconnect)
		Expect(b.Deploy(ctx)).To(Succeed())
		return b
	}

	DescribeTable("keeps its Bastion when another run closes", func(ctx SpecContext, otherFirst bool) {
		var other *bastion.Bastion
		if otherFirst {
			other = w.open(ctx)
		}
		b := deploy(ctx, 300*time.Millisecond)
		w.provide()
		Expect(b.Wait(ctx)).To(Succeed())
		if !otherFirst {
			other = w.open(ctx)
		}
		time.Sleep(time.Second)
		Expect(other.Close(ctx)).To(Succeed())
		Expect(w.bastion()).NotTo(BeNil())
		Expect(reach(ctx, b, "machine")).To(Equal("machine"))
		Expect(b.Close(ctx)).To(Succeed())
		w.expectEmpty()
	}, Entry("if it made the Bastion", false, patience), Entry("if it found it", true, patience))

	It("deletes a Bastion whose other user was killed", func(ctx SpecContext) {
		Expect(w.open(ctx).Disconnect()).To(Succeed())
		b := deploy(ctx, 300*time.Millisecond)
		time.Sleep(time.Second)
		Expect(b.Close(ctx)).To(Succeed())
		w.expectEmpty()
	}, patience)

	It("deletes a Bastion that it has not seen yet", func(ctx SpecContext) {
		Expect(deploy(ctx, 300*time.Millisecond).Close(ctx)).To(Succeed())
		w.expectEmpty()
	}, patience)
})
