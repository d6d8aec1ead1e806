package bootstrap_test

import (
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
)

var _ = DescribeTable("The zone of a machine in the second deployment", func(provider string, zones []string, label, want string) {
	w := newWorld()
	worker := w.config.Worker
	worker.Spec.Type, worker.Spec.Pools[0].Zones = provider, zones
	w.create(worker.DeepCopy())
	w.machine("m", labelled("name", worker.Namespace+"-cp-z2"), func(m *machinev1alpha1.Machine) {
		m.Spec.ProviderID = provider + ":///north/m"
		m.Spec.NodeTemplateSpec.Labels = map[string]string{corev1.LabelTopologyZone: label}
	})
	Expect(bootstrap.ListMachines(w.ctx, w.config)).To(ConsistOf(HaveField("Zone", want)))
},
	Entry("on AWS comes from its label", "aws", []string{"north-a", "north-b"}, "north-c", "north-c"),
	Entry("on AWS is the pool's only one", "aws", []string{"north-a"}, "", "north-a"),
	Entry("on AWS is never taken from the deployment's name", "aws", []string{"north-a", "north-b"}, "", ""),
	Entry("on Azure starts with the region", "azure", []string{"2", "3"}, "", "north-2"),
	Entry("on Azure starts with the region in a pool with one zone", "azure", []string{"2"}, "", "north-2"),
	Entry("on Azure has the region only once", "azure", []string{"2"}, "north-2", "north-2"),
	Entry("on Azure is empty without zones", "azure", nil, "", ""),
	Entry("on OpenStack may be a bare number", "openstack", []string{"1", "2"}, "", "2"),
)
