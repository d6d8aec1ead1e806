package handover_test

import (
	"encoding/json"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("A Cluster that the handover has made", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	deploy := func(shoot, profile string) *extensionsv1alpha1.Cluster {
		GinkgoHelper()
		given := w.givenCluster()
		given.Spec.Shoot.Raw, given.Spec.CloudProfile.Raw = []byte(shoot), []byte(profile)
		Expect(w.steps().DeployCompanions(w.ctx)).To(Succeed())
		cluster := new(extensionsv1alpha1.Cluster)
		Expect(w.Client.Get(w.ctx, client.ObjectKey{Name: namespace}, cluster)).To(Succeed())
		return cluster
	}

	It("loses what is removed from the Shoot and the CloudProfile", func() {
		deploy(`{"metadata": {"annotations": {"removed": "a"}}, "spec": {"extensions": [{"type": "removed"}], "provider": {
			"infrastructureConfig": {"vpc": {"id": "removed"}},
			"workers": [{"name": "kept", "volume": {"size": "20Gi", "type": "removed"}}, {"name": "removed"}]}}}`,
			`{"spec": {"regions": [{"name": "kept"}, {"name": "removed"}]}}`)
		cluster := deploy(`{"spec": {"provider": {"infrastructureConfig": {"vpc": {"cidr": "10.0.0.0/16"}}, "workers": [{"name": "kept"}]}}}`,
			`{"spec": {"regions": [{"name": "kept"}]}}`)
		Expect([]string{string(cluster.Spec.Shoot.Raw), string(cluster.Spec.CloudProfile.Raw)}).To(
			HaveEach(And(ContainSubstring("kept"), Not(ContainSubstring("removed")))))
		Expect(string(cluster.Spec.Shoot.Raw)).To(ContainSubstring(`"vpc":{"cidr":"10.0.0.0/16"}`))
	})

	It("keeps the status and the node network that came from the Infrastructure, and is not written again", func() {
		const given = `{"spec": {"networking": {"type": "calico"}}, "status": {"technicalID": "ours"}}`
		cluster := deploy(given, `{}`)
		cluster.Spec.Shoot.Raw = []byte(`{"spec": {"networking": {"type": "calico", "nodes": "10.1.0.0/16"}}, "status": {"networking": {"nodes": ["10.1.0.0/16"]}}}`)
		Expect(w.Client.Update(w.ctx, cluster)).To(Succeed())

		var shoot gardencorev1beta1.Shoot
		Expect(json.Unmarshal(deploy(given, `{}`).Spec.Shoot.Raw, &shoot)).To(Succeed())
		Expect(shoot).To(And(HaveField("Spec.Networking.Nodes", new("10.1.0.0/16")),
			HaveField("Status.Networking.Nodes", ConsistOf("10.1.0.0/16")), HaveField("Status.TechnicalID", "ours")))
		w.forbidWrites()
		deploy(given, `{}`)
	})
})
