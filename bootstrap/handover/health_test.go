package handover_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The check of the new cluster", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() {
		w = newWorld()
		w.onInit(bootstraptest.FoundCluster)
		w.config.HealthTimeout = 10 * time.Second
	})
	unhealthy := func(pattern string) OmegaMatcher {
		return And(MatchError(health.ErrUnhealthy), MatchError(MatchRegexp(pattern)))
	}

	DescribeTable("fails a run that has stored the kubeconfig, and a rerun looks again", func(fault bootstraptest.ClusterFault, want string) {
		heal := w.FailCluster(fault)
		Expect(w.run()).Error().To(unhealthy(want))
		Expect(w.config.KubeconfigFile).To(BeARegularFile())
		heal()
		w.finish()
		Expect(w.inits()).To(HaveLen(1))
	},
		Entry(nil, bootstraptest.APIServerDown, `(?s)does not answer.*longer than 10s.*"api-server" to Init.SkipChecks`),
		Entry(nil, bootstraptest.APIServerNotReady, `is not ready: .*etcd`),
		Entry(nil, bootstraptest.NoNode, `(?s)No Node.*"node" to Init.SkipChecks`),
		Entry(nil, bootstraptest.NodeNotReady, `no network plugin`),
	)

	It("fails a rerun in which all is done, once the API server has died", func() {
		w.finish()
		w.FailCluster(bootstraptest.APIServerDown)
		Expect(w.run()).Error().To(unhealthy("does not answer"))
	})

	It("waits for a Node that comes late", func() {
		w.config.HealthTimeout = 0
		time.AfterFunc(time.Minute, w.FailCluster(bootstraptest.NoNode))
		Expect(w.finish().Health.Nodes).To(HaveLen(1))
	})

	It("takes a Node without a network plugin from an init such as kubeadm's, and says so", func() {
		w.useOwnInit()
		w.FailCluster(bootstraptest.NodeNotReady)
		w.finish()
		Expect(string(w.said.Contents())).To(ContainSubstring("0 of 1 Nodes"))
	})

	DescribeTable("is cut short for an init that makes less, which a later health check knows", func(skip string, fault bootstraptest.ClusterFault, expect health.Expect) {
		w.config.Init.SkipChecks = []string{skip}
		w.FailCluster(fault)
		w.finish()
		deployed, err := handover.Find(w.ctx, w.Client, namespace)
		Expect(err).NotTo(HaveOccurred())
		Expect(deployed.HealthOptions(w.ctx)).To(Equal(health.Options{Expect: expect, Kubeconfig: "/etc/kubernetes/admin.conf"}))
	},
		Entry(nil, "node", bootstraptest.NoNode, health.ExpectAPIServer),
		Entry(nil, "api-server", bootstraptest.APIServerDown, health.ExpectLogins),
		Entry(nil, "tunnel", bootstraptest.APIServerDown, health.ExpectLogins),
	)
})
