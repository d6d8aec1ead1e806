package bootstrap_test

import (
	"context"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

type change = func(*machinev1alpha1.Machine)

func unreachable(m *machinev1alpha1.Machine) { m.Status.Addresses = hostname("nowhere") }

func noAddress(m *machinev1alpha1.Machine) { m.Status.Addresses = nil }

func inPhase(phase machinev1alpha1.MachinePhase) change {
	return func(m *machinev1alpha1.Machine) { m.Status.CurrentStatus.Phase = phase }
}

func labelled(key, value string) change {
	return func(m *machinev1alpha1.Machine) { metav1.SetMetaDataLabel(&m.ObjectMeta, key, value) }
}

func forbiddenServices(m *machinev1alpha1.Machine) {
	m.Status = machinev1alpha1.MachineStatus{
		CurrentStatus: machinev1alpha1.CurrentStatus{Phase: "CrashLoopBackOff"},
		LastOperation: machinev1alpha1.LastOperation{State: "Failed", Type: "Create", Description: "services is forbidden"},
	}
}

var _ = Describe("The wait for machines", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() {
		w = newWorld()
		w.config.Worker.Spec.Pools = append(w.config.Worker.Spec.Pools, extensionsv1alpha1.WorkerPool{Name: "other", Minimum: 1})
		w.config.Pools = []string{"cp"}
		w.create(w.config.Worker.DeepCopy())
		w.answer(theWorker(), "Create", "Succeeded")
		for name, pool := range map[string]string{"first-z2": "cp", "second-z1": "other"} {
			deployment := &machinev1alpha1.MachineDeployment{ObjectMeta: named(name)}
			deployment.Labels = map[string]string{"worker.gardener.cloud/pool": pool}
			w.create(deployment)
		}
	})
	ours := labelled("name", "first-z2")

	DescribeTable("never chooses, and awaits a replacement for, a Machine that",
		func(changes ...change) {
			bad := w.machine("a-bad", changes...)
			if m := (&machinev1alpha1.Machine{ObjectMeta: named("a-bad")}); w.get(m) == nil && len(m.Finalizers) > 0 {
				Expect(w.Delete(w.ctx, m)).To(Succeed())
			}
			run := w.run()
			Eventually(w.transcript).Should(ContainSubstring("Wait for machines: 0 of 1 machines have an address"))
			w.machine("good", ours)
			Expect(names(run.connector().Machines())).To(Equal([]string{"good"}))
			Expect(bad.logins.Load()).To(BeZero())
		},
		Entry("is being deleted", ours, func(m *machinev1alpha1.Machine) { m.Finalizers = []string{"machine.sapcloud.io/mcm"} }),
		Entry("is terminating", ours, inPhase("Terminating")),
		Entry("has failed", ours, inPhase("Failed")),
		Entry("is crash-looping", ours, inPhase("CrashLoopBackOff")),
		Entry("has no address", ours, noAddress),
		Entry("is of another pool", labelled("name", "second-z1")),
		Entry("is of no known pool"),
	)

	DescribeTable("finds the pool by",
		func(mark change) {
			w.machine("m", mark)
			Expect(bootstrap.WaitMachines(w.ctx, w.config)).To(ConsistOf(HaveField("Pool", "cp")))
		},
		Entry("the deployment's label", ours),
		Entry("the deployment's name", labelled("name", namespace+"-cp-z1")),
		Entry("the Machine's label", labelled("worker.gardener.cloud/pool", "cp")),
		Entry("the node template", func(m *machinev1alpha1.Machine) {
			m.Spec.NodeTemplateSpec.Labels = map[string]string{"worker.gardener.cloud/pool": "cp"}
		}),
	)

	It("counts each pool on its own", func() {
		w.config.Pools, w.config.Timeouts.Machines = nil, brief
		w.machine("a", ours)
		w.machine("b", ours)
		Expect(bootstrap.WaitMachines(w.ctx, w.config)).Error().To(MatchError(ContainSubstring("1 of 2 machines have an address")))
	})

	It("describes the machines: oldest first, then by name, then the self-managed ones", func() {
		born := time.Date(2026, 1, 1, 0, 0, 0, 0, time.Local)
		for name, age := range map[string]time.Duration{"c": time.Hour, "b": 0, "z": 2 * time.Hour, "a": 0} {
			w.machine(name, ours, func(m *machinev1alpha1.Machine) {
				m.CreationTimestamp, m.UID, m.Spec.ProviderID = metav1.NewTime(born.Add(-age)), "uid", "local://"+name
			})
		}
		w.config.Static = []bootstrap.Machine{{Name: "0-metal"}}
		machines, err := bootstrap.WaitMachines(w.ctx, w.config)
		Expect(err).NotTo(HaveOccurred())
		Expect(names(machines)).To(Equal([]string{"z", "c", "a", "b", "0-metal"}))
		Expect(machines[2]).To(Equal(bootstrap.Machine{
			Name: "a", Pool: "cp", Region: "north", Zone: "b", InstanceType: "large",
			ProviderID: "local://a", UID: "uid", Created: born, Addresses: hostname("vm-a"),
		}))
		Expect(machines[4].SelfManaged).To(BeTrue())
	})

	It("refuses a self-managed machine with a Machine's name", func() {
		w.machine("m", ours)
		w.config.Static = []bootstrap.Machine{{Name: "m"}}
		Expect(bootstrap.WaitMachines(w.ctx, w.config)).Error().To(MatchError(bootstrap.ErrInvalidConfig))
	})

	DescribeTable("shows a Machine's error in the status line and the timeout",
		func(task string, prepare func()) {
			w.machine("m", ours, forbiddenServices)
			prepare()
			Expect(w.run().failure()).To(And(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring("Machine m: services is forbidden"))))
			Expect(w.transcript()).To(MatchRegexp(task + `: .*machines have an address; last report: Machine m: services is forbidden`))
		},
		Entry("while the Worker is not ready", "Wait for Worker", func() {
			w.answer(theWorker(), "Create", "Processing")
			w.config.Timeouts.Worker = brief
		}),
		Entry("when it is", "Wait for machines", func() { w.config.Timeouts.Machines = brief }),
	)

	It("does not repeat a Machine's error that the Worker reports too", func() {
		w.machine("m", ours, forbiddenServices, func(m *machinev1alpha1.Machine) { m.Status.LastOperation.Description = "says no" })
		w.answer(theWorker(), "Create", "Error")
		w.config.Timeouts.Machines = brief
		Expect(bootstrap.WaitMachines(w.ctx, w.config)).Error().To(MatchError(HaveSuffix("last error: the cloud says no")))
	})

	DescribeTable("names the likely cause",
		func(want string, changes ...change) {
			if len(changes) > 0 {
				w.machine("m", changes...)
			}
			w.config.Timeouts.Machines = brief
			Expect(bootstrap.WaitMachines(w.ctx, w.config)).Error().To(MatchError(ContainSubstring(want)))
		},
		Entry("of no Machine", "are the extension and machine-controller-manager running"),
		Entry("of no status", "is machine-controller-manager running", ours, noAddress),
		Entry("of no addresses", "--target-kubeconfig=none", ours, noAddress, inPhase("Pending")),
		Entry("of no pool", "the pool of Machine m is unknown", labelled("name", "unheard-of")),
	)
})
