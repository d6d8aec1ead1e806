package gardenlet

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("the chart's values", func() {
	values := func(c Config) map[string]any {
		GinkgoHelper()
		r, err := newRequest(c)
		Expect(err).NotTo(HaveOccurred())
		values, err := r.values(placeholderToken, false)
		Expect(err).NotTo(HaveOccurred())
		return values
	}

	It("put the lease and both kubeconfigs in the gardenlet's namespace", func() {
		c := validConfig()
		c.Namespace = "other"
		inOther := HaveKeyWithValue("namespace", "other")
		Expect(values(c)["config"]).To(And(
			HaveKeyWithValue("leaderElection", HaveKeyWithValue("resourceNamespace", "other")),
			HaveKeyWithValue("gardenClientConnection", And(HaveKeyWithValue("kubeconfigSecret", inOther), HaveKeyWithValue("bootstrapKubeconfig", inOther)))))
	})

	It("turn on self-upgrades only with a repository", func() {
		c := validConfig()
		Expect(values(c)).NotTo(HaveKey("selfUpgrade"))
		c.Gardenlet.Spec.Deployment.Helm.OCIRepository.Ref = new("registry.example/chart:v1")
		Expect(values(c)["selfUpgrade"]).To(Equal(map[string]any{
			"name": "seed-1", "namespace": "garden",
			"deployment": map[string]any{"helm": map[string]any{"ociRepository": map[string]any{"ref": "registry.example/chart:v1"}}},
		}))
	})

	It("carry the image vector overwrites under the chart's names", func() {
		c := validConfig()
		deployment := &c.Gardenlet.Spec.Deployment
		deployment.ImageVectorOverwrite, deployment.ComponentImageVectorOverwrite, deployment.ChartsImageVectorOverwrite = new("a"), new("b"), new("c")
		Expect(values(c)).To(And(HaveKeyWithValue("imageVectorOverwrite", "a"), HaveKeyWithValue("chartsImageVectorOverwrite", "c"),
			HaveKeyWithValue("componentImageVectorOverwrites", "b"), HaveKeyWithValue("componentImageVectorOverwrite", "b")))
	})
})
