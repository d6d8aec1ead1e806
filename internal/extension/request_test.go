package extension_test

import (
	"context"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The protocol", suite.FakeClock, func() {
	const short, long = 300 * time.Millisecond, time.Minute
	var (
		c     client.Client
		r     *record
		since extension.Baseline
	)
	named := func() *record { return &record{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "r"}} }
	always := func(bool) (bool, error) { return true, nil }
	pickUp := func(r *record) { delete(r.Annotations, "gardener.cloud/operation") }
	hold := func(r *record) { r.Finalizers = []string{"extensions.gardener.cloud/dnsrecord"} }
	controller := func(ctx context.Context, steps ...func(*record)) *record {
		GinkgoHelper()
		stored := named()
		Expect(c.Get(ctx, client.ObjectKeyFromObject(stored), stored)).To(Succeed())
		for _, step := range steps {
			step(stored)
		}
		Expect(c.Update(ctx, stored)).To(Succeed())
		return stored
	}

	BeforeEach(func(ctx context.Context) {
		scheme := runtime.NewScheme()
		Expect(extensionsv1alpha1.AddToScheme(scheme)).To(Succeed())
		c, r = fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(clienttesting.NewObjectTracker(scheme, nil)).Build(), named()
		r.Spec.Type = "local"
		var err error
		since, err = extension.Deploy(ctx, c, r, always)
		Expect(err).NotTo(HaveOccurred())
	})

	It("creates with both annotations and waits for the answer", func(ctx context.Context) {
		Expect(controller(ctx).Annotations).To(And(HaveKeyWithValue("gardener.cloud/operation", "reconcile"), HaveKey("gardener.cloud/timestamp")))
		Expect(extension.Wait(ctx, c, r, since, short)).To(MatchError(ContainSubstring(`is an extension of type "local" running`)))
		controller(ctx, pickUp, status("Create", "Succeeded"))
		Expect(extension.Wait(ctx, c, r, since, long)).To(Succeed())
	})

	It("starts over after a lost race, and keeps the other write", func(ctx context.Context) {
		attempts := 0
		Expect(extension.Deploy(ctx, c, r, func(bool) (bool, error) {
			if attempts++; attempts == 1 {
				controller(ctx, annotate("theirs", "kept"))
			}
			r.Spec.Name = "api.example.org"
			return true, nil
		})).Error().NotTo(HaveOccurred())
		Expect(attempts).To(Equal(2))
		Expect(controller(ctx)).To(And(HaveField("Annotations", HaveKey("theirs")), HaveField("Spec.Name", "api.example.org")))
	})

	It("sees a second success that follows the first at once", func(ctx context.Context) {
		controller(ctx, pickUp, status("Reconcile", "Succeeded"))
		since, err := extension.Deploy(ctx, c, r, always)
		Expect(err).NotTo(HaveOccurred())
		controller(ctx, pickUp, status("Reconcile", "Succeeded"))
		Expect(extension.Wait(ctx, c, r, since, 10*time.Second)).To(Succeed())
	})

	It("stops at a severe code that lasts, and when the object is gone", func(ctx context.Context) {
		controller(ctx, pickUp, status("Create", "Error", "ERR_INFRA_QUOTA_EXCEEDED"))
		Expect(extension.Wait(ctx, c, r, since, long)).To(And(MatchError(extension.ErrFailed), MatchError(ContainSubstring("it broke"))))
		Expect(c.Delete(ctx, r)).To(Succeed())
		Expect(extension.Wait(ctx, c, r, extension.Baseline{}, long)).To(MatchError(extension.ErrGone))
	})

	It("bears a severe code that passes, and counts anew when it comes back", func(ctx context.Context) {
		done := make(chan error, 1)
		go func() { done <- extension.Wait(ctx, c, r, since, long) }()
		for range 3 {
			controller(ctx, pickUp, status("Create", "Error", "ERR_INFRA_UNAUTHORIZED"))
			Consistently(done, "14s").ShouldNot(Receive())
			controller(ctx, status("Create", "Error", "ERR_INFRA_DEPENDENCIES"))
			Consistently(done, "1s").ShouldNot(Receive())
		}
		controller(ctx, status("Create", "Succeeded"))
		Eventually(done).Should(Receive(Succeed()))
	})

	It("lets an attempt run that follows a severe code", func(ctx context.Context) {
		done := make(chan error, 1)
		go func() { done <- extension.Wait(ctx, c, r, since, long) }()
		controller(ctx, pickUp, status("Create", "Error", "ERR_INFRA_UNAUTHORIZED"))
		Consistently(done, "1s").ShouldNot(Receive())
		controller(ctx, status("Create", "Processing", "ERR_INFRA_UNAUTHORIZED"))
		Consistently(done, "40s").ShouldNot(Receive())
		controller(ctx, status("Create", "Succeeded"))
		Eventually(done).Should(Receive(Succeed()))
	})

	DescribeTable("shows a severe code at once and only once through the retries, and gives up when it has lasted",
		func(ctx context.Context, obj extension.Object, limit time.Duration) {
			obj.SetName("flipping")
			obj.GetExtensionStatus().SetLastError(&gardencorev1beta1.LastError{Description: "no", Codes: []gardencorev1beta1.ErrorCode{"ERR_INFRA_QUOTA_EXCEEDED"}})
			obj.GetExtensionStatus().SetLastOperation(&gardencorev1beta1.LastOperation{Type: "Create", State: "Error"})
			Expect(c.Create(ctx, obj)).To(Succeed())
			shown, done, started := make(chan string, 1000), make(chan error, 1), time.Now()
			go func(obj extension.Object) {
				done <- extension.Wait(flow.WithStatus(ctx, func(line string) { shown <- line }), c, obj, extension.Baseline{}, 0)
			}(obj.DeepCopyObject().(extension.Object))
			Eventually(shown, "100ms").Should(Receive(Equal("Create Error; last error: no [ERR_INFRA_QUOTA_EXCEEDED]")))

			for len(done) == 0 && ctx.Err() == nil {
				for _, state := range []gardencorev1beta1.LastOperationState{"Processing", "Error"} {
					obj.GetExtensionStatus().GetLastOperation().State = state
					Expect(c.Update(ctx, obj)).To(Succeed())
					time.Sleep(2 * time.Second)
				}
			}
			Expect(<-done).To(MatchError(extension.ErrFailed))
			Expect(time.Since(started)).To(BeNumerically("~", limit+3*time.Second, 3*time.Second))
			Expect(shown).To(BeEmpty())
		},
		Entry("15 s for a DNSRecord", &record{}, 15*time.Second),
		Entry("30 s for a Worker", &extensionsv1alpha1.Worker{}, 30*time.Second),
		Entry("30 s for an Infrastructure", &extensionsv1alpha1.Infrastructure{}, 30*time.Second),
		Entry("30 s for a Bastion", &extensionsv1alpha1.Bastion{}, 30*time.Second),
	)

	It("migrates once", func(ctx context.Context) {
		controller(ctx, pickUp, status("Create", "Succeeded"))
		since, err := extension.Migrate(ctx, c, r)
		Expect(err).NotTo(HaveOccurred())
		Expect(extension.Migrating(controller(ctx))).To(BeTrue())
		Expect(extension.WaitMigrated(ctx, c, r, since, short)).To(MatchError(context.DeadlineExceeded))
		done := controller(ctx, pickUp, status("Migrate", "Succeeded"))
		Expect(extension.WaitMigrated(ctx, c, r, since, long)).To(Succeed())
		Expect(extension.Migrate(ctx, c, r)).To(BeZero())
		Expect(r.ResourceVersion).To(Equal(done.ResourceVersion))
	})

	It("confirms a deletion, and names what is left when it is stuck", func(ctx context.Context) {
		controller(ctx, hold)
		Expect(extension.Delete(ctx, c, r)).To(Succeed())
		Expect(controller(ctx).Annotations).To(HaveKeyWithValue("confirmation.gardener.cloud/deletion", "true"))
		Expect(extension.WaitDeleted(ctx, c, r, short)).To(MatchError(And(
			ContainSubstring("held by extensions.gardener.cloud/dnsrecord"),
			ContainSubstring("kubectl delete -n ns dnsrecord.extensions.gardener.cloud/r"))))
		controller(ctx, func(r *record) { r.Finalizers = nil })
		Expect(extension.WaitDeleted(ctx, c, r, long)).To(Succeed())
		Expect(extension.Delete(ctx, c, r)).To(Succeed())
	})

	DescribeTable("waits for a Worker's deletion through the error of a Machine that was never made, and asks for further attempts",
		func(ctx context.Context, old gardencorev1beta1.LastError) {
			worker := &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "w", Finalizers: []string{"extensions.gardener.cloud/worker"}}}
			worker.Spec.Type = "openstack"
			Expect(c.Create(ctx, worker)).To(Succeed())
			Expect(extension.Delete(ctx, c, worker)).To(Succeed())
			done := make(chan error, 1)
			go func(obj extension.Object) { done <- extension.WaitDeleted(ctx, c, obj, 10*time.Minute) }(worker.DeepCopy())

			stored := func() *extensionsv1alpha1.Worker {
				Expect(c.Get(ctx, client.ObjectKeyFromObject(worker), worker)).To(Succeed())
				return worker
			}
			asked := stored().Annotations["gardener.cloud/timestamp"]
			worker.Status.LastOperation, worker.Status.LastError = &gardencorev1beta1.LastOperation{Type: "Delete", State: "Error"}, &old
			Expect(c.Update(ctx, worker)).To(Succeed())
			Consistently(done, "2m", "1s").ShouldNot(Receive())
			Expect(stored().Annotations["gardener.cloud/timestamp"]).NotTo(Equal(asked))

			worker.Finalizers = nil
			Expect(c.Update(ctx, worker)).To(Succeed())
			Eventually(done, "5s").Should(Receive(Succeed()))
		},
		Entry("an unknown image", gardencorev1beta1.LastError{Description: `{"badRequest": {"message": "Image 1 could not be found."}}`}),
		Entry("a full quota", gardencorev1beta1.LastError{Description: "Quota exceeded for cores", Codes: []gardencorev1beta1.ErrorCode{"ERR_INFRA_QUOTA_EXCEEDED"}}),
	)

	It("asks again when the object changes between the answer and the deletion", func(ctx context.Context) {
		Expect(extension.DeleteIf(ctx, c, r, func() bool {
			free := r.Annotations["holder"] == ""
			controller(ctx, annotate("holder", "other"))
			return free
		})).To(BeFalse())
		Expect(controller(ctx).DeletionTimestamp).To(BeNil())
	})

	It("leaves a successor of the same name alone", func(ctx context.Context) {
		r.UID = "the one before"
		Expect(extension.Delete(ctx, c, r)).To(Succeed())
		Expect(controller(ctx).Annotations).NotTo(HaveKey("confirmation.gardener.cloud/deletion"))
	})
})
