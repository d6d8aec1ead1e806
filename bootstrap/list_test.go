package bootstrap_test

import (
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("ListMachines", suite.FakeClock, func() {
	It("returns at once with the machines that have an address", func() {
		w := newReadyWorld()
		w.config.Static = []bootstrap.Machine{{Name: "metal", Addresses: hostname("metal")}}
		w.machine("late", noAddress)
		Expect(bootstrap.ListMachines(w.ctx, w.config)).To(WithTransform(names, Equal([]string{"metal"})))

		late := &machinev1alpha1.Machine{ObjectMeta: named("late")}
		w.edit(late, func() { late.Status.Addresses = hostname("vm-late") })
		Expect(bootstrap.ListMachines(w.ctx, w.config)).To(WithTransform(names, Equal([]string{"late", "metal"})))
	})

	It("names a missing Worker", func() {
		w := newWorld()
		Expect(bootstrap.ListMachines(w.ctx, w.config)).Error().To(MatchError(ContainSubstring("get Worker shoot--garden--root/root")))
	})
})
