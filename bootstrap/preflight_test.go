package bootstrap_test

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Preflight", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() {
		w = newWorld()
		w.useBastion()
	})
	refusal := func(want ...string) error {
		GinkgoHelper()
		err := w.run().failure()
		for _, text := range want {
			Expect(err).To(MatchError(ContainSubstring(text)))
		}
		Expect(w.get(theWorker())).To(beAbsent())
		Expect(w.get(theBastion())).To(beAbsent())
		var secrets corev1.SecretList
		Expect(w.List(w.ctx, &secrets)).To(Succeed())
		Expect(secrets.Items).To(BeEmpty())
		return err
	}

	DescribeTable("creates nothing, and names every wrong field",
		func(spoil func(*bootstrap.Config), want ...string) {
			spoil(&w.config)
			Expect(refusal(want...)).To(MatchError(bootstrap.ErrInvalidConfig))
		},
		Entry("of an empty Config", func(c *bootstrap.Config) { *c = bootstrap.Config{} }, "Client: is required", "Worker: is required", "SSH.Signers:"),
		Entry("of many at once", func(c *bootstrap.Config) {
			c.Client, c.SSH.Signers, c.Bastion.Ingress, c.Worker.Spec.Type = nil, nil, nil, ""
			c.Pools, c.Timeouts.Login, c.SSH.Port = []string{"etcd"}, -time.Second, 70000
		}, "Client:", "SSH.Signers:", "Bastion.Ingress:", "Bastion.Type:", "Worker.Spec.Type:", `Pools: the Worker has no pool "etcd", only ["cp"]`, "Timeouts.Login:", "SSH.Port:"),
		Entry("of a scheme without our kinds", func(c *bootstrap.Config) { c.Client = fake.NewClientBuilder().Build() }, "lacks Worker, Machine, Bastion", "AddToScheme"),
		Entry("of a Worker without names", func(c *bootstrap.Config) { c.Worker.Name, c.Worker.Namespace = "", "Not DNS" }, "Worker.Name:", "Worker.Namespace:"),
		Entry("of a pool named twice", func(c *bootstrap.Config) { c.Worker.Spec.Pools = append(c.Worker.Spec.Pools, c.Worker.Spec.Pools[0]) }, "Worker.Spec.Pools[1].Name:"),
		Entry("of pools without machines", func(c *bootstrap.Config) { c.Worker.Spec.Pools[0].Minimum = 0 }, "a minimum of 0"),
		Entry("of an IPv6 range on GCP", func(c *bootstrap.Config) {
			c.Worker.Spec.Type, c.Bastion.Ingress = "gcp", []netip.Prefix{netip.MustParsePrefix("2001:db8::/32")}
		}, "Bastion.Ingress"),
		Entry("of self-managed machines", func(c *bootstrap.Config) {
			c.Static = []bootstrap.Machine{{Name: "a", Addresses: hostname("-oProxyCommand=x")}, {Name: "a", Port: -1}}
		}, "Static[0].Addresses:", "Static[1].Name:", "Static[1].Addresses:", "Static[1].Port:"),
		Entry("of self-managed machines that nothing verifies or reaches", func(c *bootstrap.Config) {
			c.Worker, c.Bastion, c.Static = nil, nil, []bootstrap.Machine{{Name: "a", Addresses: hostname("a")}}
		}, "SSH.HostKeys:", "Config.Internal"),
	)

	DescribeTable("refuses a pool that lacks what its cloud's extension takes for granted",
		func(provider string, want ...string) {
			w.config.Worker.Spec.Type, w.config.Worker.Spec.Pools[0].Zones = provider, nil
			var lines []string
			for _, field := range want {
				lines = append(lines, "Worker.Spec.Pools[0]."+field+": is required by the provider "+provider)
			}
			Expect(refusal(lines...)).To(MatchError(bootstrap.ErrInvalidConfig))
			Expect(w.config.Validate()).To(MatchError(HaveSuffix(":\n  " + strings.Join(lines, "\n  "))))
		},
		Entry(nil, "aws", "NodeTemplate", "Volume", "Zones"),
		Entry(nil, "gcp", "NodeTemplate", "Volume", "Zones"),
		Entry(nil, "azure", "Volume"),
		Entry(nil, "openstack", "Zones"),
	)

	It("takes such a pool for another provider, and for a Worker that it does not deploy", func() {
		w.config.Bastion, w.config.Internal, w.config.SSH.Via, w.config.Worker.Spec.Pools[0].Zones = nil, true, w, nil
		for _, w.config.Worker.Spec.Type = range []string{"local", "metal"} {
			Expect(bootstrap.Preflight(w.ctx, w.config)).To(Succeed())
		}
		w.config.Worker.Spec.Type = "aws"
		w.create(w.config.Worker.DeepCopy())
		w.machine("m")
		w.start(bootstrap.Attach).connector()
		Expect(bootstrap.NewWorker(w.config)).NotTo(BeNil())
	})

	It("refuses a namespace without a Cluster", func() {
		Expect(w.Delete(w.ctx, &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: namespace}})).To(Succeed())
		Expect(refusal("get Cluster " + namespace)).To(beAbsent())
	})

	It("refuses a second Worker", func() {
		w.create(&extensionsv1alpha1.Worker{ObjectMeta: named("other")})
		Expect(refusal()).To(MatchError(ContainSubstring("Worker " + namespace + "/other already exists")))
	})

	DescribeTable("refuses, unless allowed, a cluster that runs",
		func(name string) {
			w.create(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: name}})
			Expect(refusal("garden/" + name)).To(And(MatchError(ContainSubstring("Config.AllowManaged")), MatchError(bootstrap.ErrManagedCluster)))
			w.config.AllowManaged = true
			w.run()
			Eventually(w.get).WithArguments(theWorker()).Should(Succeed())
		},
		Entry(nil, "gardenlet"),
		Entry(nil, "gardener-operator"),
	)

	DescribeTable("names the kind and the verb",
		func(kind string, cause error, want ...string) {
			w.intercept(interceptor.Funcs{
				Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
					if await.Kind(obj) == kind {
						return cause
					}
					return c.Get(ctx, key, obj)
				},
				List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
					if await.Kind(list) == kind {
						return cause
					}
					return c.List(ctx, list, opts...)
				},
			})
			Expect(refusal(want...)).To(MatchError(cause))
		},
		Entry("without the Machine CRD", "Machine", &meta.NoKindMatchError{}, "list Machine", "install its CRD"),
		Entry("without the Bastion CRD", "Bastion", &meta.NoKindMatchError{}, "get Bastion", "install its CRD"),
		Entry("without the right to list Workers", "Worker", apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role")), "the right to list the kind Worker"),
		Entry("without the right to read Secrets", "Secret", apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role")), "the right to get the kind Secret"),
	)
})

var _ = Describe("Preflight alone", suite.FakeClock, func() {
	It("needs no Cluster yet, and finds the rest", func() {
		w := newWorld()
		Expect(w.Delete(w.ctx, &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: namespace}})).To(Succeed())
		Expect(bootstrap.Preflight(w.ctx, w.config)).To(Succeed())

		w.create(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "gardenlet"}})
		Expect(bootstrap.Preflight(w.ctx, w.config)).To(MatchError(ContainSubstring("Gardener manages it")))
		w.config.SSH.Signers = nil
		Expect(bootstrap.Preflight(w.ctx, w.config)).To(MatchError(bootstrap.ErrInvalidConfig))
	})
})

var _ = Describe("Config.Validate", suite.FakeClock, func() {
	It("needs no client and no key, and finds the rest", func() {
		c := bootstrap.Config{Worker: newWorld().config.Worker}
		Expect(c.Validate()).To(Succeed())

		c.Pools, c.Static = []string{"etcd"}, []bootstrap.Machine{{Name: "a", Addresses: hostname("a")}}
		Expect(c.Validate()).To(And(
			MatchError(bootstrap.ErrInvalidConfig), MatchError(bootstrap.ErrNeedsBastion), MatchError(ContainSubstring("\n  Pools: "))))
	})
})
