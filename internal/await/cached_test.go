package await_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/internal/await"
)

var _ = Describe("Cached", func() {
	DescribeTable("finds the cache of a client, and of no other,", func(wrap func(client.WithWatch) client.Client) {
		// Making a client sends no request.
		build := func(cache *client.CacheOptions) client.Client {
			c, err := client.NewWithWatch(&rest.Config{Host: "https://127.0.0.1:1"}, client.Options{Cache: cache})
			Expect(err).NotTo(HaveOccurred())
			return wrap(c)
		}
		Expect(await.Cached(build(&client.CacheOptions{Reader: fake.NewFakeClient()}))).To(BeTrue())
		Expect(await.Cached(build(nil))).To(BeFalse())
		Expect(await.Cached(wrap(fake.NewFakeClient()))).To(BeFalse())
	},
		Entry("as it is", func(c client.WithWatch) client.Client { return c }),
		Entry("behind a field owner", func(c client.WithWatch) client.Client { return client.WithFieldOwner(c, "test") }),
		Entry("behind a namespace", func(c client.WithWatch) client.Client { return client.NewNamespacedClient(c, "test") }),
		Entry("behind an interceptor", func(c client.WithWatch) client.Client { return interceptor.NewClient(c, interceptor.Funcs{}) }),
	)
})
