package handover_test

import (
	"errors"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The extension resources", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() {
		w = newWorld()
		Expect(w.steps().DeployCompanions(w.ctx)).To(Succeed())
	})

	It("change an Infrastructure only with Update", func() {
		Expect(w.steps().DeployInfrastructure(w.ctx)).To(Succeed())
		w.config.Infrastructure.Spec.ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"password":"hunter2"}`)}
		Expect(w.steps().DeployInfrastructure(w.ctx)).To(And(MatchError(handover.ErrInfrastructureDiffers),
			MatchError(And(ContainSubstring("spec.providerConfig"), Not(ContainSubstring("hunter2"))))))
		w.config.Bootstrap.Update = true
		Expect(w.steps().DeployInfrastructure(w.ctx)).To(Succeed())
		Expect(stored[extensionsv1alpha1.Infrastructure](w, "root").Spec.ProviderConfig.Raw).To(MatchJSON(`{"password":"hunter2"}`))
	})

	It("stop at a hopeless Infrastructure, with its code, before any machine is made", func() {
		heal := w.Fail(bootstraptest.Infrastructures, "wrong credentials", gardencorev1beta1.ErrorInfraUnauthenticated)
		patient := w.config.Timeout
		w.config.Timeout = brief // the code alone ends the wait after 30 s
		for range 2 {
			_, err := w.run()
			failure, _ := errors.AsType[*bootstrap.WaitError](err)
			Expect(failure.Codes()).To(ConsistOf(gardencorev1beta1.ErrorInfraUnauthenticated))
		}
		Expect(w.Machines()).To(BeEmpty())
		heal()
		w.config.Timeout = patient
		w.finish()
	})

	It("keep a request to restore an Infrastructure", func() {
		w.Fail(bootstraptest.Infrastructures, "wrong credentials", gardencorev1beta1.ErrorInfraUnauthenticated)
		w.config.Timeout = brief
		Expect(w.steps().DeployInfrastructure(w.ctx)).To(MatchError(ContainSubstring("wrong credentials")))
		w.Stall(bootstraptest.Infrastructures)
		infrastructure := stored[extensionsv1alpha1.Infrastructure](w, "root")
		infrastructure.Annotations = map[string]string{"gardener.cloud/operation": "restore"}
		Expect(w.Client.Update(w.ctx, infrastructure)).To(Succeed())

		w.forbidWrites()
		Expect(w.steps().DeployInfrastructure(w.ctx)).To(MatchError(ContainSubstring("operation=restore has not been picked up")))
		w.config.Bootstrap.Update, w.config.Infrastructure.Spec.SSHPublicKey = true, []byte("another")
		Expect(w.steps().DeployInfrastructure(w.ctx)).To(MatchError(ContainSubstring("is being restored, and differs:\n  spec.sshPublicKey")))
	})

	It("take over an Infrastructure that someone else deployed", func() {
		Expect(w.steps().DeployInfrastructure(w.ctx)).To(Succeed())
		w.config.Infrastructure = nil
		w.finish()
		infrastructure := stored[extensionsv1alpha1.Infrastructure](w, "root")
		Expect(infrastructure.Status.LastOperation.Type).To(BeEquivalentTo("Migrate"))
		Expect(stored[extensionsv1alpha1.Worker](w, "root").Spec.InfrastructureProviderStatus).To(Equal(infrastructure.Status.ProviderStatus))
	})
})
