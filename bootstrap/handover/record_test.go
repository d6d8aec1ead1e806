package handover_test

import (
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The record", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	recorded := bootstrap.Machine{Name: "root-control-plane-z1-5d8f7-k2x9q", UID: "6f1c1f0e-3b0a-4c57-9a55-0d3f2f6b8a11", Pool: "control-plane"}

	It("is read in format 1, and decides over the order of the machines", func() {
		w.create(sample[corev1.ConfigMap]("record-v1.yaml"))
		Expect(handover.ReadRecord(w.ctx, w.Client, namespace)).To(Equal(handover.Record{Machine: recorded.Name, UID: recorded.UID, Init: handover.InitStarted}))
		Expect(w.steps().ChooseMachine(w.ctx, []bootstrap.Machine{{Name: "older"}, recorded})).To(Equal(recorded))
		Expect(w.steps().ChooseMachine(w.ctx, []bootstrap.Machine{{Name: recorded.Name, UID: "successor"}})).Error().To(MatchError(bootstrap.ErrMachineGone))
	})

	It("is written in format 1", func() {
		w.create()
		Expect(w.steps().ChooseMachine(w.ctx, []bootstrap.Machine{recorded, {Name: "younger"}})).To(Equal(recorded))
		want, have := sample[corev1.ConfigMap]("record-v1.yaml"), stored[corev1.ConfigMap](w, "gardenboot-handover")
		want.Data["init"] = "pending"
		Expect(have).To(And(HaveField("Data", want.Data), HaveField("Labels", want.Labels), HaveField("Annotations", want.Annotations)))
	})

	It("names a machine of the control plane pool, though another is older", func() {
		w.create()
		older := bootstrap.Machine{Name: "older", Pool: "worker"}
		Expect(w.steps().ChooseMachine(w.ctx, []bootstrap.Machine{older})).Error().To(MatchError(ContainSubstring("control plane pool")))
		Expect(w.steps().ChooseMachine(w.ctx, []bootstrap.Machine{older, recorded})).To(Equal(recorded))
	})

	It("is not made for a choice of pools without the control plane's", func() {
		w.config.Bootstrap.Pools = []string{"worker"}
		w.forbidWrites()
		Expect(w.run()).Error().To(MatchError(ContainSubstring(`control plane pool "control-plane"`)))
	})

	It("needs a choice among several pools if the Shoot marks none", func() {
		w.useOwnInit()
		w.config.Manifests = nil
		w.editShoot(func(shoot *gardencorev1beta1.Shoot) { shoot.Spec.Provider.Workers = nil })
		Expect(w.run()).Error().To(MatchError(ContainSubstring("Bootstrap.Pools")))
		Expect(w.Machines()).To(BeEmpty())
		w.config.Bootstrap.Pools = []string{"worker"}
		Expect(w.finish().Machine.Pool).To(Equal("worker"))
	})

	DescribeTable("stops a run before its first write if it is",
		func(spoil func(*corev1.ConfigMap), want string) {
			record := sample[corev1.ConfigMap]("record-v1.yaml")
			spoil(record)
			w.create(record)
			w.forbidWrites()
			Expect(w.run()).Error().To(MatchError(ContainSubstring(want)))
		},
		Entry("of a newer format", func(r *corev1.ConfigMap) { r.Annotations["gardenboot/format"] = "2" }, `has the format "2"`),
		Entry("damaged", func(r *corev1.ConfigMap) { r.Data = nil }, "is damaged"),
	)

	It("keeps init from the machine that replaces the chosen one, retry or not", func() {
		w.config.SkipMigration = true
		w.useOwnInit()
		w.onInit(bootstraptest.Exit(1, ""))
		Expect(w.run()).Error().To(MatchError(handover.ErrInitFailed))
		first := w.Machines()[0].Name
		Expect(w.Client.Delete(w.ctx, &machinev1alpha1.Machine{ObjectMeta: named(first)})).To(Succeed())

		w.config.Init.Retry = true
		Expect(w.run()).Error().To(And(MatchError(bootstrap.ErrMachineGone), MatchError(ContainSubstring("kubectl delete -n shoot--garden--root configmap gardenboot-handover"))))
		Expect(w.inits()).To(Equal([]string{first}))

		Expect(w.Client.Delete(w.ctx, &corev1.ConfigMap{ObjectMeta: named("gardenboot-handover")})).To(Succeed())
		w.onInit(succeed)
		Expect(w.finish().Machine.Name).NotTo(Equal(first))
	})
})
