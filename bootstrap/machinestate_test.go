package bootstrap_test

import (
	"context"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The Machines of a Worker with two pools", suite.FakeClock, func() {
	var w *world
	// Only the name of its MachineDeployment tells such a Machine's pool.
	inPool := func(pool string) change { return labelled("name", namespace+"-"+pool+"-z1") }
	state := func(name, pool, phase string, usable bool) OmegaMatcher {
		return And(HaveField("Name", name), HaveField("Pool", pool), HaveField("Phase", phase), HaveField("Usable", usable))
	}
	BeforeEach(func() {
		w = newWorld()
		w.config.Worker.Spec.Pools = append(w.config.Worker.Spec.Pools, extensionsv1alpha1.WorkerPool{Name: "apps", Minimum: 1})
		w.create(w.config.Worker.DeepCopy())
		w.machine("up", inPool("cp"), inPhase(machinev1alpha1.MachineAvailable))
		w.machine("app", inPool("apps"), inPhase(machinev1alpha1.MachineAvailable))
	})

	It("are listed with their states, the usable ones first", func() {
		w.machine("booting", inPool("cp"), noAddress)
		w.machine("failed", inPool("cp"), inPhase(machinev1alpha1.MachineFailed), func(m *machinev1alpha1.Machine) {
			m.Status.LastOperation = machinev1alpha1.LastOperation{State: machinev1alpha1.MachineStateFailed, Description: "no capacity"}
		})
		w.machine("stray")
		Expect(bootstrap.ListMachineStates(w.ctx, w, namespace, "cp")).To(HaveExactElements(
			state("up", "cp", "Available", true),
			state("booting", "cp", "no status yet", false),
			And(state("failed", "cp", "Failed", false), HaveField("LastError", "no capacity")),
			state("stray", "", "no status yet", false),
		))
	})

	It("are still listed when the Worker is gone", func() {
		Expect(w.Delete(w.ctx, theWorker())).To(Succeed())
		Expect(bootstrap.ListMachineStates(w.ctx, w, namespace)).To(HaveExactElements(
			state("app", "apps", "Available", false), state("up", "cp", "Available", false)))
	})

	It("are not listed for a pool that the Worker lacks", func() {
		Expect(bootstrap.ListMachineStates(w.ctx, w, namespace, "typo")).Error().To(MatchError(bootstrap.ErrInvalidConfig))
	})

	It("are no failure of Each if they are in a pool that was not chosen", func() {
		w.config.Pools = []string{"cp"}
		var served []string
		Expect(bootstrap.Each(w.ctx, w.config, func(_ context.Context, m bootstrap.Machine, _ *sshtarget.Conn) error {
			served = append(served, m.Name)
			return nil
		}, bootstrap.AtOnce(1))).To(Succeed())
		Expect(served).To(Equal([]string{"up"}))
	})
})
