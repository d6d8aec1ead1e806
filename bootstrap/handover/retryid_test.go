package handover_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Init.RetryID", suite.FakeClock, func() {
	var w *world
	fails := func(id string) {
		GinkgoHelper()
		w.config.Init.RetryID = id
		Expect(w.run()).Error().To(MatchError(handover.ErrInitFailed))
	}
	BeforeEach(func() {
		w = newWorld()
		w.onInit(func(context.Context, *bootstraptest.Process) int { return 1 })
		fails("a")
	})

	It("asks for no retry if the first start had it already, or if it is taken away", func() {
		fails("a")
		fails("")
		Expect(w.inits()).To(HaveLen(1))
	})

	DescribeTable("gives exactly one retry if the run that had recorded it was killed", func(jobStarted bool) {
		if jobStarted {
			fails("b")
		}
		record := stored[corev1.ConfigMap](w, "gardenboot-handover")
		record.Data["starting"], record.Data["retryID"], record.Data["attempt"] = "true", "b", "2"
		Expect(w.Client.Update(w.ctx, record)).To(Succeed())
		fails("b")
		fails("b")
		Expect(w.inits()).To(HaveLen(2))
	}, Entry("before it started the job", false), Entry("after it started the job", true))
})
