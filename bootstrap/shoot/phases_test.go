package shoot_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/shoot"
)

// zone is a name server that gives every name these addresses.
type zone []string

func (z zone) LookupHost(context.Context, string) ([]string, error) {
	if len(z) == 0 {
		return nil, &net.DNSError{IsNotFound: true}
	}
	return z, nil
}

func (zone) LookupCNAME(context.Context, string) (string, error) {
	return "", &net.DNSError{IsNotFound: true}
}

func (zone) LookupNS(context.Context, string) ([]*net.NS, error) { return nil, nil }

var _ = Describe("The preflight", func() {
	var (
		c       shoot.Config
		cluster client.WithWatch
		// wentOn is set by the first request after the preflight, which asks for the server's version.
		wentOn atomic.Bool
	)
	BeforeEach(func(ctx context.Context) {
		wentOn.Store(false)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			wentOn.Store(true)
			w.WriteHeader(http.StatusForbidden)
		}))
		DeferCleanup(server.Close)
		scheme := runtime.NewScheme()
		Expect(bootstrap.AddToScheme(scheme)).To(Succeed())
		cluster = fake.NewClientBuilder().WithScheme(scheme).Build()
		c = load(ctx, sample())
		c.RESTConfig, c.Handover.Resolver = &rest.Config{Host: server.URL}, zone{}
		c.Handover.Bootstrap.Client, c.Handover.Bootstrap.Internal = cluster, true
	})
	expect := func(ctx context.Context, refusal error) {
		GinkgoHelper()
		_, err := shoot.Run(ctx, c)
		Expect(wentOn.Load()).To(Equal(refusal == nil), "%v", err)
		if refusal != nil {
			Expect(err).To(MatchError(refusal))
		}
	}

	DescribeTable("on a cluster without Gardener's CRDs",
		func(ctx context.Context, prepare func(context.Context), refusal error) {
			served := func(obj runtime.Object) error {
				if kind, _ := cluster.GroupVersionKindFor(obj); strings.Contains(kind.Group, ".") {
					return &meta.NoKindMatchError{GroupKind: kind.GroupKind()}
				}
				return nil
			}
			c.Handover.Bootstrap.Client = interceptor.NewClient(cluster, interceptor.Funcs{
				Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, o ...client.GetOption) error {
					if err := served(obj); err != nil {
						return err
					}
					return c.Get(ctx, key, obj, o...)
				},
				List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, o ...client.ListOption) error {
					if err := served(list); err != nil {
						return err
					}
					return c.List(ctx, list, o...)
				},
			})
			prepare(ctx)
			expect(ctx, refusal)
		},
		Entry("passes", func(context.Context) {}, nil),
		Entry("refuses one that Gardener manages", func(ctx context.Context) {
			Expect(cluster.Create(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "gardenlet"}})).To(Succeed())
		}, bootstrap.ErrManagedCluster),
		Entry("refuses a Shoot that is running", func(context.Context) { c.Handover.Resolver = zone{"192.0.2.1"} }, handover.ErrShootMayBeRunning),
		Entry("refuses a Worker whose machine init would replace", func(context.Context) {
			c.Handover.Bootstrap.Worker.Spec.Pools[0].MachineType = "other"
		}, handover.ErrInvalidConfig),
	)

	DescribeTable("after an earlier run",
		func(ctx context.Context, edit func(*extensionsv1alpha1.Worker, *extensionsv1alpha1.Infrastructure), refusal error) {
			worker, infrastructure := c.Handover.Bootstrap.Worker.DeepCopy(), c.Handover.Infrastructure.DeepCopy()
			worker.Spec.SSHPublicKey, infrastructure.Spec.SSHPublicKey = []byte("key"), []byte("key")
			worker.Spec.Pools[0].UserDataSecretRef = corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "rendered"}, Key: "cloud_config"}
			edit(worker, infrastructure)
			Expect(cluster.Create(ctx, worker)).To(Succeed())
			Expect(cluster.Create(ctx, infrastructure)).To(Succeed())
			expect(ctx, refusal)
		},
		Entry("takes the key and the user data for no difference", func(*extensionsv1alpha1.Worker, *extensionsv1alpha1.Infrastructure) {}, nil),
		Entry("refuses another Worker", func(w *extensionsv1alpha1.Worker, _ *extensionsv1alpha1.Infrastructure) { w.Spec.Region = "other" }, bootstrap.ErrWorkerDiffers),
		Entry("refuses another Infrastructure", func(_ *extensionsv1alpha1.Worker, i *extensionsv1alpha1.Infrastructure) { i.Spec.Region = "other" }, handover.ErrInfrastructureDiffers),
	)
})
