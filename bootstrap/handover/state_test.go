package handover_test

import (
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The ShootState", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() {
		w = newWorld()
		w.finish()
	})
	ref := autoscalingv1.CrossVersionObjectReference{APIVersion: "v1", Kind: "Secret", Name: "terraform"}
	refer := func() {
		infrastructure := stored[extensionsv1alpha1.Infrastructure](w, "root")
		infrastructure.Status.Resources = []gardencorev1beta1.NamedResourceReference{{Name: "state", ResourceRef: ref}}
		Expect(w.Client.Status().Update(w.ctx, infrastructure)).To(Succeed())
	}

	It("holds persisted Secrets, machines, and the extensions' state with what it refers to", func() {
		persisted := &corev1.Secret{ObjectMeta: named("ca"), Type: "custom", Data: map[string][]byte{"a": []byte("b")}}
		persisted.Labels = map[string]string{"persist": "true"}
		w.create(persisted, &corev1.Secret{ObjectMeta: named("terraform"), Data: persisted.Data})
		refer()
		state, err := w.steps().ShootState(w.ctx)
		Expect(err).NotTo(HaveOccurred())

		Expect(state.ObjectMeta).To(Equal(metav1.ObjectMeta{Namespace: "garden", Name: "root"}))
		Expect(state.Spec.Gardener).To(HaveExactElements(
			And(HaveField("Name", "ca"), HaveField("Type", "secret"), HaveField("Labels", persisted.Labels), HaveField("Data.Raw", MatchJSON(`{"data":{"a":"Yg=="},"type":"custom"}`))),
			HaveField("Name", "gardenboot-ssh-keypair"), HaveField("Name", "machine-state")))
		Expect(state.Spec.Extensions).To(ConsistOf(And(HaveField("Kind", "Infrastructure"), HaveField("Name", new("root")),
			HaveField("State.Raw", ContainSubstring("InfrastructureState")), HaveField("Resources", HaveLen(1)))))
		Expect(state.Spec.Resources).To(ConsistOf(And(HaveField("CrossVersionObjectReference", ref),
			HaveField("Data.Raw", And(ContainSubstring(`"a":"Yg=="`), Not(ContainSubstring("resourceVersion")), Not(ContainSubstring("uid")))))))
		Expect(machineState(state)).To(And(HaveLen(2), HaveEach(And(HaveField("Replicas", int32(1)), HaveField("MachineSets", HaveLen(1)),
			HaveField("Machines", ConsistOf(And(HaveField("Spec.ProviderID", Not(BeEmpty())), HaveField("UID", BeEmpty()), HaveField("Status", BeZero()))))))))
	})

	It("is not made without an object that an extension needs", func() {
		refer()
		Expect(w.steps().ShootState(w.ctx)).Error().To(MatchError(ContainSubstring("Infrastructure shoot--garden--root/root refers to Secret terraform")))
	})
})
