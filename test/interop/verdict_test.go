package interop_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	core "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/utils/kubernetes/health"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/internal/extension"
)

// gardenersVerdict puts Gardener's answer in our terms. Its health check knows
// only ready and not ready; failed is what its list of codes calls not retryable.
func gardenersVerdict(w *extensionsv1alpha1.Worker) extension.Outcome {
	err := health.CheckExtensionObject(w)
	switch {
	case err == nil:
		return extension.Ready
	case helper.HasNonRetryableErrorCode(core.LastError{Codes: helper.ExtractErrorCodes(err)}):
		return extension.Failed
	}
	return extension.Pending
}

var _ = Describe("the verdict on an extension resource", func() {
	const ready, pending, failed = extension.Ready, extension.Pending, extension.Failed

	// A scene starts as a Worker that was reconciled 5 s after it was asked to be.
	type scene struct {
		*extensionsv1alpha1.Worker
		since extension.Baseline
	}
	type step = func(*scene)
	asked := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	play := func(steps ...step) scene {
		s := scene{Worker: &extensionsv1alpha1.Worker{ObjectMeta: metav1.ObjectMeta{
			Generation: 2, Annotations: map[string]string{"gardener.cloud/timestamp": asked.Format(time.RFC3339Nano)},
		}}}
		s.Status.ObservedGeneration = 2
		s.Status.LastOperation = &core.LastOperation{Type: "Reconcile", State: "Succeeded", LastUpdateTime: metav1.NewTime(asked.Add(5 * time.Second))}
		for _, do := range steps {
			do(&s)
		}
		return s
	}
	var (
		noStatus = func(s *scene) { s.Status = extensionsv1alpha1.WorkerStatus{} }
		newSpec  = func(s *scene) { s.Generation++ }
		weWrote  = func(s *scene) { s.since = extension.BaselineOf(s.Worker) }
		deleting = func(s *scene) { s.DeletionTimestamp = new(metav1.NewTime(asked)) }
	)
	state := func(state core.LastOperationState) step {
		return func(s *scene) { s.Status.LastOperation.State = state }
	}
	kind := func(kind core.LastOperationType) step { return func(s *scene) { s.Status.LastOperation.Type = kind } }
	operation := func(name string) step { return func(s *scene) { s.Annotations["gardener.cloud/operation"] = name } }
	timestamp := func(text string) step { return func(s *scene) { s.Annotations["gardener.cloud/timestamp"] = text } }
	lastError := func(codes ...core.ErrorCode) step {
		return func(s *scene) { s.Status.LastError = &core.LastError{Description: "boom", Codes: codes} }
	}
	errored := func(codes ...core.ErrorCode) step {
		return func(s *scene) { state("Error")(s); lastError(codes...)(s) }
	}
	expect := func(ours, gardeners extension.Outcome, steps ...step) {
		GinkgoHelper()
		s := play(steps...)
		Expect(extension.Judge(s.Worker, s.since).Outcome).To(Equal(ours), "our verdict")
		Expect(gardenersVerdict(s.Worker)).To(Equal(gardeners), "Gardener's verdict")
	}

	DescribeTable("is Gardener's",
		func(want extension.Outcome, steps ...step) { expect(want, want, steps...) },
		Entry("ready: reconciled", ready),
		Entry("ready: migrated", ready, kind("Migrate")),
		Entry("ready: reconciled after our write", ready, state("Processing"), weWrote, state("Succeeded")),
		Entry("pending: no status", pending, noStatus),
		Entry("pending: processing", pending, state("Processing")),
		Entry("pending: an error without a code", pending, errored()),
		Entry("pending: resources depleted", pending, errored(core.ErrorInfraResourcesDepleted)),
		Entry("pending: retryable dependencies", pending, errored(core.ErrorRetryableInfraDependencies)),
		Entry("pending: a retryable configuration problem", pending, errored(core.ErrorRetryableConfigurationProblem)),
		Entry("pending: success beside a last error", pending, lastError()),
		Entry("stale: the spec is newer", pending, newSpec),
		Entry("stale: the request was not picked up", pending, operation("reconcile")),
		Entry("stale: waiting for its state", pending, operation("wait-for-state")),
		Entry("stale: the success is from before our write", pending, timestamp("2026-01-01T12:01:00Z"), weWrote),
		Entry("failed: unauthenticated", failed, errored(core.ErrorInfraUnauthenticated)),
		Entry("failed: unauthorized", failed, errored(core.ErrorInfraUnauthorized)),
		Entry("failed: quota", failed, errored(core.ErrorInfraQuotaExceeded)),
		Entry("failed: configuration", failed, errored(core.ErrorRetryableInfraDependencies, core.ErrorConfigurationProblem)),
	)

	DescribeTable("differs from Gardener's on purpose, ours first",
		expect,
		Entry("no clocks: a client that is ahead still sees success", ready, pending,
			timestamp("2026-01-01T12:10:00Z"), state("Processing"), weWrote, state("Succeeded")),
		Entry("no clocks: a client that is behind does not take the old success", pending, ready, timestamp("2026-01-01T11:50:00Z"), weWrote),
		Entry("no clocks: the timestamp is not read at all", ready, pending, timestamp("yesterday")),

		Entry("old errors: not the one from before our write", pending, failed, errored(core.ErrorInfraQuotaExceeded), weWrote),
		Entry("old errors: not one for an older spec", pending, failed, errored(core.ErrorInfraQuotaExceeded), newSpec),
		Entry("old errors: not while a new request waits", pending, failed, errored(core.ErrorInfraQuotaExceeded), operation("reconcile")),
		Entry("old errors: not while the next attempt runs", pending, failed, errored(core.ErrorInfraQuotaExceeded), state("Processing")),

		Entry("codes that can pass: rate limits", pending, failed, errored(core.ErrorInfraRateLimitsExceeded)),
		Entry("codes that can pass: dependencies", pending, failed, errored(core.ErrorInfraDependencies)),
		Entry("codes that can pass: a problematic webhook", pending, failed, errored(core.ErrorProblematicWebhook)),

		Entry("deletion: a healthy status does not count", failed, ready, deleting),
		Entry("deletion: there is nothing to wait for", failed, pending, deleting, kind("Delete"), state("Processing")),
	)

	It("is ready exactly when Gardener's is, in every other combination", func() {
		same := func(*scene) {}
		choices := [][]step{
			{kind("Create"), kind("Reconcile"), kind("Migrate"), kind("Restore")},
			{state("Succeeded"), state("Processing"), state("Error"), state("Failed"), state("Pending"), state("Aborted"), noStatus},
			{same, lastError(), lastError(core.ErrorInfraUnauthorized), lastError(core.ErrorInfraRateLimitsExceeded)},
			{same, operation("reconcile"), operation("migrate"), operation("restore"), operation("")},
			{same, newSpec},
		}
		combinations := [][]step{nil}
		for _, choice := range choices {
			var longer [][]step
			for _, steps := range combinations {
				for _, next := range choice {
					longer = append(longer, append(slices.Clone(steps), next))
				}
			}
			combinations = longer
		}
		Expect(combinations).To(HaveLen(1120))
		for _, steps := range combinations {
			s := play(steps...)
			ours, gardeners := extension.Judge(s.Worker, s.since).Outcome, gardenersVerdict(s.Worker)
			about := func() string { return fmt.Sprintf("%v %+v", s.Annotations, s.Status.DefaultStatus) }
			if ours == ready || gardeners == ready {
				Expect(ours).To(Equal(gardeners), about)
			}
			if ours == failed {
				Expect(gardeners).To(Equal(failed), about)
			}
		}
	})
})
