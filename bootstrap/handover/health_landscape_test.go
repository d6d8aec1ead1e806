package handover_test

import (
	"context"
	"io"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

var _ = It("On the landscape, a killed API server fails health and a rerun, and diagnose quotes its log", Label("real", "namespaces"), func(ctx context.Context) {
	land, err := landscape.Start(ctx, landscape.Options{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(land.Close)
	s := newSite(ctx, land, 2)
	c := s.config()
	c.Bootstrap.Bastion.Keep = true
	first := s.finish(ctx, c).Machine.Name

	login := c.Bootstrap
	login.Worker = nil
	deployed, err := handover.Find(ctx, login.Client, s.shoot.Namespace)
	Expect(err).NotTo(HaveOccurred())
	Expect(deployed.Complete(&login)).To(Succeed())
	Expect(health.Check(ctx, login, health.Options{})).To(And(
		HaveField("Problems", ConsistOf(And(ContainSubstring("has not joined"), Not(ContainSubstring(first))))), HaveField("Nodes", HaveLen(1)),
		HaveField("Machines", ConsistOf(HaveField("APIServer", health.Ready), HaveField("APIServer", health.None)))))

	// No kubelet runs here, so the spec writes the log as a container runtime would.
	Expect(s.chosen(ctx).Host.Run(ctx, `set -e
		kill -KILL "$(cat /var/lib/gardenadm/kube-apiserver.pid)"
		logs=/var/log/pods/kube-system_kube-apiserver-first_1/kube-apiserver
		mkdir -p $logs
		echo '2026-01-01T00:00:00Z stderr F Error: unknown flag: --token=hunter2-hunter2' >$logs/0.log`)).Error().NotTo(HaveOccurred())
	const down = " does not answer: port 6443"
	Eventually(ctx, func() (health.Report, error) { return health.Check(ctx, login, health.Options{}) }).WithTimeout(time.Minute).
		Should(HaveField("Problems", ConsistOf(ContainSubstring(first+down))))
	c.HealthTimeout = time.Second
	Expect(handover.Run(ctx, c)).Error().To(And(MatchError(health.ErrUnhealthy), MatchError(ContainSubstring(down))))
	Expect(diagnose.Archive(ctx, io.Discard, diagnose.Options{Bootstrap: c.Bootstrap})).To(
		HaveField("Cause", And(ContainSubstring(first+down), ContainSubstring("kube-apiserver ends with: Error: unknown flag"), Not(ContainSubstring("hunter2")))))
})
