package shoot

import (
	"context"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/controllerutils"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
)

var _ = Describe("The client that adds the host key's secret", func() {
	var adder secretAdder
	meta := metav1.ObjectMeta{Namespace: "a", Name: "b"}
	BeforeEach(func() {
		adder = secretAdder{fake.NewClientBuilder().WithScheme(kubernetes.SeedScheme).Build(), "s3cret"}
	})

	It("leaves it in an OperatingSystemConfig once, however often Gardener replaces the spec", func(ctx context.Context) {
		for _, path := range []string{"/first", "/first", "/changed"} {
			config, stored := &extensionsv1alpha1.OperatingSystemConfig{ObjectMeta: meta}, new(extensionsv1alpha1.OperatingSystemConfig)
			Expect(controllerutils.GetAndCreateOrMergePatch(ctx, adder, config, func() error {
				config.Spec = extensionsv1alpha1.OperatingSystemConfigSpec{Files: []extensionsv1alpha1.File{{Path: path}}}
				return nil
			})).Error().NotTo(HaveOccurred())
			Expect(adder.Get(ctx, client.ObjectKeyFromObject(config), stored)).To(Succeed())
			Expect(stored.Spec.Files).To(HaveExactElements(HaveField("Path", path),
				And(HaveField("Path", hostproof.File), HaveField("Permissions", HaveValue(BeEquivalentTo(0o600))), HaveField("Content.Inline.Data", "czNjcmV0"))))
		}
	})

	It("patches another object as it is asked to", func(ctx context.Context) {
		Expect(adder.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"old": "1"}})).To(Succeed())
		patched := &corev1.ConfigMap{ObjectMeta: meta}
		Expect(adder.Patch(ctx, patched, client.RawPatch(types.MergePatchType, []byte(`{"data": {"new": "2"}}`)))).To(Succeed())
		Expect(patched.Data).To(Equal(map[string]string{"old": "1", "new": "2"}))
	})
})
