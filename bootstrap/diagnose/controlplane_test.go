package diagnose_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The diagnosis of a cluster that init has founded", suite.FakeClock, func() {
	const allRunning = "containerd: active\nkubelet: active\nmanifests: etcd.yaml kube-apiserver.yaml\n"
	var w *world
	BeforeEach(func(ctx context.Context) {
		w = newWorld(ctx)
		Expect(w.up(ctx, bootstraptest.FoundCluster)).To(Succeed())
	})
	machinesShow := func(services, apiServerLog string) {
		w.Handle("sh -c", func(_ context.Context, p *bootstraptest.Process) int {
			if args := p.Command.Args; strings.Contains(args[2], "systemctl") {
				fmt.Fprint(p.Stdout, services)
			} else if args[len(args)-1] == "kube-apiserver" {
				fmt.Fprint(p.Stdout, apiServerLog)
			}
			return 0
		})
	}

	DescribeTable("says why its API server is down", func(ctx context.Context, services, want string) {
		machinesShow(services, "==> 1.log <==\nError: unknown flag: --oops\n==> 2.log <==\n")
		w.FailCluster(bootstraptest.APIServerDown)
		report, files := w.archive(ctx)
		Expect(report.Cause).To(And(HavePrefix("The API server on "+w.Machines()[0].Name+" does not answer"), ContainSubstring(want)))
		Expect(files["summary.txt"]).To(ContainSubstring("The log of the kubelet ends with: fine"))
		Expect(w.status(ctx).Next).To(And(ContainSubstring("gardenboot health"), Not(ContainSubstring("is up"))))
	},
		Entry("it crashes", allRunning, "kube-apiserver ends with: Error: unknown flag: --oops"),
		Entry("the kubelet is stopped", strings.Replace(allRunning, "kubelet: active", "kubelet: inactive", 1), "kubelet is inactive"),
		Entry("containerd has failed", strings.Replace(allRunning, "active", "failed", 1), "containerd is failed"),
		Entry("its manifest was moved away", strings.Replace(allRunning, " kube-apiserver.yaml", "", 1), "manifests has no kube-apiserver"),
	)

	It("names a machine that has not joined and a pod that crashes, and finds nothing in a healthy one", func(ctx context.Context) {
		report, _ := w.archive(ctx)
		Expect(report.Cause).To(HavePrefix("Machine " + w.Machines()[1].Name + " has not joined"))
		w.Machines()[1].Join()
		report, _ = w.archive(ctx)
		Expect(report).To(And(HaveField("Cause", HavePrefix("None found")), HaveField("Health.Healthy", true)))
		w.FailCluster(bootstraptest.PodCrashing)
		report, _ = w.archive(ctx)
		Expect(report.Cause).To(HavePrefix("Pod kube-scheduler-"))
	})

	It("works with an inventory, and hides a secret that the container runtime has cut in two", func(ctx context.Context) {
		w.options = diagnose.Options{Secrets: []string{"first-half-second-half"}, Bootstrap: bootstrap.Config{SSH: w.Config.SSH, Static: []bootstrap.Machine{w.AddStatic("metal")}}}
		bootstraptest.FoundCluster(ctx, &bootstraptest.Process{Machine: w.Machines()[2]})
		w.FailCluster(bootstraptest.APIServerNotReady)
		machinesShow(allRunning, "t1 stderr P cannot use first-\nt2 stderr P half-sec\nt3 stderr F ond-half here\n")
		report, files := w.archive(ctx)
		Expect(report.Cause).To(MatchRegexp("^The API server on metal is not ready: .*etcd.* ends with: cannot use .* here$"))
		Expect(files).To(And(HaveKey("machines/metal/pods/kube-apiserver.log"), HaveEach(Not(ContainSubstring("half")))))
	})
})
