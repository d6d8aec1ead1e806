package interop_test

import (
	"context"
	"net/netip"

	"github.com/gardener/gardener/pkg/api/extensions/validation"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
)

var _ = Describe("Gardener's validation", func() {
	var c client.WithWatch
	BeforeEach(func() {
		scheme := runtime.NewScheme()
		Expect(bootstrap.AddToScheme(scheme)).To(Succeed())
		c = validating(fake.NewClientBuilder().WithScheme(scheme).Build())
	})

	DescribeTable("accepts our Bastion, and our later writes to it",
		func(ctx context.Context, change func(*bastion.Options)) {
			options := bastion.Options{Name: "b", Namespace: "shoot--a--b", Type: "aws", Ingress: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}}
			change(&options)
			for _, more := range []string{"198.51.100.0/24", "203.0.113.0/24"} {
				options.Ingress = append(options.Ingress, netip.MustParsePrefix(more))
				b, err := bastion.New(c, options)
				Expect(err).NotTo(HaveOccurred())
				Expect(b.Deploy(ctx)).To(Succeed())
			}
			made := current(ctx, c, &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: "shoot--a--b", Name: "b"}})
			Expect(validation.ValidateBastion(made)).To(BeEmpty())
		},
		Entry("with the defaults", func(*bastion.Options) {}),
		Entry("with IPv6 and a detected address", func(o *bastion.Options) {
			o.Ingress, o.DetectedIngress = []netip.Prefix{netip.MustParsePrefix("2001:db8::/32")}, []netip.Addr{netip.MustParseAddr("::ffff:192.0.2.9")}
		}),
		Entry("with the caller's host keys, class and labels", func(o *bastion.Options) {
			o.HostKeys, o.Class, o.Labels = sshtarget.KnownHostsFile("unused"), new(extensionsv1alpha1.ExtensionClassShoot), map[string]string{"a": "b"}
		}),
	)

	// NewWorker checks only the fields that we rely on.
	type fate int
	const accepted, refusedByUs, refusedByWebhook fate = 0, 1, 2

	DescribeTable("of a Worker",
		func(ctx context.Context, change func(*extensionsv1alpha1.Worker), want fate) {
			wanted := &extensionsv1alpha1.Worker{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shoot--a--b", Name: "b"},
				Spec: extensionsv1alpha1.WorkerSpec{
					DefaultSpec: extensionsv1alpha1.DefaultSpec{Type: "aws"}, Region: "r", SecretRef: corev1.SecretReference{Name: "cloudprovider"},
					Pools: []extensionsv1alpha1.WorkerPool{{
						Name: "cp", Minimum: 1, Maximum: 1, MachineType: "m", MachineImage: extensionsv1alpha1.MachineImage{Name: "i", Version: "1"},
						NodeAgentSecretName: new("agent"), UserDataSecretRef: corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "u"}, Key: "k"},
					}},
				},
			}
			change(wanted)
			valid := len(validation.ValidateWorker(wanted)) == 0
			Expect(valid).To(Equal(want == accepted), "Gardener's answer")

			worker, err := bootstrap.NewWorker(bootstrap.Config{Client: c, Worker: wanted})
			if want == refusedByUs {
				Expect(err).To(MatchError(bootstrap.ErrInvalidConfig))
				return
			}
			Expect(err).NotTo(HaveOccurred())
			if want == refusedByWebhook {
				Expect(worker.Deploy(ctx)).To(MatchError(MatchRegexp("create Worker shoot--a--b/b: .*Required value")))
				return
			}
			Expect(worker.Deploy(ctx)).To(Succeed())
			Expect(validation.ValidateWorker(current(ctx, c, wanted))).To(BeEmpty())
			Expect(worker.Migrate(ctx)).To(Succeed())
			Expect(worker.Destroy(ctx)).To(Succeed())
		},
		Entry("that is complete", func(*extensionsv1alpha1.Worker) {}, accepted),
		Entry("with a name that is none", func(w *extensionsv1alpha1.Worker) { w.Name = "A_b" }, refusedByUs),
		Entry("without a type", func(w *extensionsv1alpha1.Worker) { w.Spec.Type = "" }, refusedByUs),
		Entry("without a region", func(w *extensionsv1alpha1.Worker) { w.Spec.Region = "" }, refusedByWebhook),
		Entry("without credentials", func(w *extensionsv1alpha1.Worker) { w.Spec.SecretRef.Name = "" }, refusedByWebhook),
		Entry("without a pool name", func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].Name = "" }, refusedByUs),
		Entry("without a machine type", func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].MachineType = "" }, refusedByWebhook),
		Entry("without an image", func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].MachineImage.Name = "" }, refusedByWebhook),
		Entry("without an image version", func(w *extensionsv1alpha1.Worker) { w.Spec.Pools[0].MachineImage.Version = "" }, refusedByWebhook),
	)
})
