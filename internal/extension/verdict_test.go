package extension_test

import (
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/internal/extension"
)

type record = extensionsv1alpha1.DNSRecord

func status(kind gardencorev1beta1.LastOperationType, state gardencorev1beta1.LastOperationState, codes ...gardencorev1beta1.ErrorCode) func(*record) {
	return func(r *record) {
		r.Status.ObservedGeneration = r.Generation
		r.Status.LastOperation = &gardencorev1beta1.LastOperation{Type: kind, State: state, LastUpdateTime: metav1.Now()}
		r.Status.LastError = nil
		if state == "Error" || len(codes) > 0 {
			r.Status.LastError = &gardencorev1beta1.LastError{Description: "it broke", Codes: codes}
		}
	}
}

func annotate(key, value string) func(*record) {
	return func(r *record) { metav1.SetMetaDataAnnotation(&r.ObjectMeta, key, value) }
}

var _ = Describe("Judge", func() {
	succeeded, denied := status("Create", "Succeeded"), status("Create", "Error", "ERR_INFRA_UNAUTHORIZED")
	edited := func(r *record) { r.Generation++ }

	DescribeTable("without a write of ours",
		func(want extension.Outcome, steps ...func(*record)) {
			r := &record{ObjectMeta: metav1.ObjectMeta{Generation: 1}}
			for _, step := range steps {
				step(r)
			}
			Expect(extension.Judge(r, extension.Baseline{}).Outcome).To(Equal(want))
		},
		Entry("no status", extension.Pending),
		Entry("succeeded", extension.Ready, succeeded),
		Entry("succeeded, with our clock ahead", extension.Ready, succeeded, annotate("gardener.cloud/timestamp", time.Now().Add(time.Hour).Format(time.RFC3339Nano))),
		Entry("succeeded for the previous generation", extension.Pending, succeeded, edited),
		Entry("succeeded, with a request waiting", extension.Pending, succeeded, annotate("gardener.cloud/operation", "reconcile")),
		Entry("succeeded, but in deletion", extension.Failed, succeeded, func(r *record) { r.DeletionTimestamp = new(metav1.Now()) }),
		Entry("an error without a code", extension.Pending, status("Create", "Error")),
		Entry("rate limits", extension.Pending, status("Create", "Error", "ERR_INFRA_RATE_LIMITS_EXCEEDED")),
		Entry("unauthorized", extension.Failed, denied),
		Entry("unauthenticated", extension.Failed, status("Create", "Error", "ERR_INFRA_UNAUTHENTICATED")),
		Entry("quota", extension.Failed, status("Create", "Error", "ERR_INFRA_QUOTA_EXCEEDED")),
		Entry("configuration", extension.Failed, status("Create", "Error", "ERR_CONFIGURATION_PROBLEM")),
		Entry("unauthorized for the previous generation", extension.Pending, denied, edited),
		Entry("unauthorized in the attempt before the running one", extension.Pending, status("Create", "Processing", "ERR_INFRA_UNAUTHORIZED")),
	)

	DescribeTable("with an error that has no code",
		func(provider, description string, want extension.Outcome) {
			r := &record{}
			status("Create", "Error")(r)
			r.Spec.Type, r.Status.LastError.Description = provider, description
			Expect(extension.Judge(r, extension.Baseline{}).Outcome).To(Equal(want))
		},
		Entry("OpenStack's refusal of an image", "openstack", `but got 400 instead: {"badRequest": {"code": 400, "message": "Image 1 could not be found."}}`, extension.Failed),
		Entry("a name in none of Designate's zones", "openstack-designate", "could not find DNS zone for name api.demo.example.test", extension.Failed),
		Entry("an outage of OpenStack", "openstack", `but got 500 instead: {"computeFault": {"code": 500}}`, extension.Pending),
		Entry("the same word from a cloud that we do not know", "other", "badRequest", extension.Pending),
	)

	It("says what a spec needs that was changed without a request", func() {
		r := &record{}
		succeeded(r)
		edited(r)
		Expect(extension.Judge(r, extension.Baseline{}).Hint).To(ContainSubstring("gardener.cloud/operation=reconcile"))
	})

	DescribeTable("ignores the status that our own write returned",
		func(before, after func(*record), want extension.Outcome) {
			r := &record{}
			before(r)
			since := extension.BaselineOf(r)
			Expect(extension.Judge(r, since).Outcome).To(Equal(extension.Pending))
			after(r)
			Expect(extension.Judge(r, since).Outcome).To(Equal(want))
		},
		Entry("a success", succeeded, denied, extension.Failed),
		Entry("an error", denied, succeeded, extension.Ready),
	)
})
