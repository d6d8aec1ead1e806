package gardenlet

import (
	"context"
	"testing"
	"time"

	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

func TestGardenlet(t *testing.T) {
	SetDefaultEventuallyTimeout(30 * time.Second)
	suite.Run(t, "gardenlet")
}

// tokenName is Gardener's name for the token of the Gardenlet garden/seed-1.
const tokenName = "bootstrap-token-641be0"

func validConfig() Config {
	GinkgoHelper()
	chart, err := LoadChart("testdata/chart")
	Expect(err).NotTo(HaveOccurred())
	return Config{
		Gardenlet: &seedmanagementv1alpha1.Gardenlet{
			ObjectMeta: metav1.ObjectMeta{Name: "seed-1"},
			Spec:       seedmanagementv1alpha1.GardenletSpec{Config: raw(`seedConfig: {spec: {provider: {type: local}, ingress: {domain: seed.example}}}`)},
		},
		Chart:  chart,
		Garden: &rest.Config{Host: "https://garden.example", BearerToken: "admin-credential", TLSClientConfig: rest.TLSClientConfig{CAData: []byte("garden CA")}},
		Target: &rest.Config{},
	}
}

func raw(text string) runtime.RawExtension { return runtime.RawExtension{Raw: []byte(text)} }

// world is a garden and a target cluster on fake clients.
type world struct {
	config Config
	// garden and target are the test's own view; their writes are not recorded.
	garden, target client.WithWatch
	writes         []string
	// refuse, if set, sees each write first.
	refuse func(write string, obj any) error
}

func newWorld() *world {
	GinkgoHelper()
	scheme, err := newScheme()
	Expect(err).NotTo(HaveOccurred())
	Expect(batchv1.AddToScheme(scheme)).To(Succeed())
	empty := func() client.WithWatch {
		return fake.NewClientBuilder().WithScheme(scheme).WithRESTMapper(testrestmapper.TestOnlyStaticRESTMapper(scheme)).Build()
	}
	return &world{config: validConfig(), garden: empty(), target: empty()}
}

func (w *world) deploy(ctx context.Context) (Outcome, error) {
	w.writes = nil
	r, err := newRequest(w.config)
	if err != nil {
		return "", err
	}
	return r.deploy(ctx, w.recorded(w.garden), w.recorded(w.target))
}

func (w *world) recorded(c client.WithWatch) *cluster {
	write := func(what string, obj any, do func() error) error {
		if w.refuse != nil {
			if err := w.refuse(what, obj); err != nil {
				return err
			}
		}
		w.writes = append(w.writes, what)
		return do()
	}
	return &cluster{version: func() (string, error) { return "v1.34.3", nil }, WithWatch: interceptor.NewClient(c, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return write("create "+obj.GetName(), obj, func() error { return c.Create(ctx, obj, opts...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			return write("update "+obj.GetName(), obj, func() error { return c.Update(ctx, obj, opts...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return write("delete "+obj.GetName(), obj, func() error { return c.Delete(ctx, obj, opts...) })
		},
		Apply: func(ctx context.Context, c client.WithWatch, obj runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
			content := &unstructured.Unstructured{Object: obj.(runtime.Unstructured).UnstructuredContent()}
			return write("apply "+content.GetKind(), content, func() error { return c.Apply(ctx, obj, opts...) })
		},
	})}
}

func get[T client.Object](ctx context.Context, c client.Reader, obj T) T {
	GinkgoHelper()
	Expect(c.Get(ctx, client.ObjectKeyFromObject(obj), obj)).To(Succeed())
	return obj
}

func (w *world) token(ctx context.Context) *corev1.Secret {
	GinkgoHelper()
	return get(ctx, w.garden, secretAt("kube-system", tokenName))
}

func (w *world) deployment(ctx context.Context) *appsv1.Deployment {
	GinkgoHelper()
	return get(ctx, w.target, deploymentIn("garden"))
}

// bootstrap returns the bootstrap kubeconfig in the target, as a gardenlet reads it.
func (w *world) bootstrap(ctx context.Context) *rest.Config {
	GinkgoHelper()
	config, err := clientcmd.RESTConfigFromKubeConfig(get(ctx, w.target, secretAt("garden", "gardenlet-kubeconfig-bootstrap")).Data["kubeconfig"])
	Expect(err).NotTo(HaveOccurred())
	return config
}

func tokenIn(secret *corev1.Secret) string {
	return string(secret.Data["token-id"]) + "." + string(secret.Data["token-secret"])
}
