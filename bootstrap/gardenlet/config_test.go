package gardenlet

import (
	"context"
	"os"
	"path/filepath"

	configv1alpha1 "github.com/gardener/gardener/pkg/apis/config/gardenlet/v1alpha1"
	gardencorev1 "github.com/gardener/gardener/pkg/apis/core/v1"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

var _ = Describe("Config", func() {
	It("is refused with every missing field named", func(ctx context.Context) {
		Expect(Deploy(ctx, Config{})).Error().To(And(MatchError(ErrInvalidConfig), MatchError(MatchRegexp("Target is nil\n  Chart is missing.*\n  Gardenlet is nil\n  Garden is nil"))))
		Expect(Wait(ctx, Config{})).To(MatchError("invalid gardenlet configuration:\n  Target is nil"))
	})

	withConfig := func(text string) func(*Config) { return func(c *Config) { c.Gardenlet.Spec.Config = raw(text) } }
	withRepository := func(oci gardencorev1.OCIRepository) func(*Config) {
		return func(c *Config) { c.Gardenlet.Spec.Deployment.Helm.OCIRepository = oci }
	}
	DescribeTable("is refused",
		func(change func(*Config), want string) {
			c := validConfig()
			change(&c)
			_, err := newRequest(c)
			Expect(err).To(And(MatchError(ErrInvalidConfig), MatchError(ContainSubstring(want)), Not(MatchError(ContainSubstring("hunter2")))))
		},
		Entry("with a zero Chart", func(c *Config) { c.Chart = &Chart{} }, "Chart is missing"),
		Entry("with a namespace that is no name", func(c *Config) { c.Namespace = "a\nb" }, `Namespace "a\nb" is not a DNS label`),
		Entry("without a name", func(c *Config) { c.Gardenlet.Name = "" }, `metadata.name "" is not a DNS label`),
		Entry("outside the garden namespace", func(c *Config) { c.Gardenlet.Namespace = "default" }, `accepts only "garden"`),
		Entry("with a repository and no version", withRepository(gardencorev1.OCIRepository{Repository: new("r")}), "ociRepository needs a ref, or a repository with a tag or digest"),
		Entry("with a tag and no repository", withRepository(gardencorev1.OCIRepository{Tag: new("v1")}), "needs a ref"),
		Entry("with a ref beside a tag", withRepository(gardencorev1.OCIRepository{Ref: new("r:v1"), Tag: new("v1")}), "leave out repository, tag and digest"),
		Entry("with a bare digest", withRepository(gardencorev1.OCIRepository{Repository: new("r"), Digest: new("ab12")}), "does not start with sha256:"),
		Entry("without a Seed", withConfig(``), "seedConfig is missing"),
		Entry("without an ingress", withConfig(`seedConfig: {}`), "seedConfig.spec.ingress.domain is missing"),
		Entry("with another Seed name", withConfig(`seedConfig: {metadata: {name: other}}`), `metadata.name is "other"`),
		Entry("with a misspelt field", withConfig(`{seedConfig: {spec: {Provider: {}}}, loglevel: debug}`), `unknown field "loglevel", unknown field "seedConfig.spec.Provider"`),
		Entry("with a repeated field", withConfig("seedConfig: {}\nseedConfig: {}"), `"seedConfig" already set`),
		Entry("with another kind", withConfig(`{apiVersion: v1, kind: Pod}`), "it is a v1 Pod"),
		Entry("with a kubeconfig for the garden", withConfig(`{seedConfig: {}, gardenClientConnection: {kubeconfig: hunter2}}`), "gardenClientConnection.kubeconfig is set"),
		Entry("with a kubeconfig for the seed", withConfig(`{seedConfig: {}, seedClientConnection: {kubeconfig: hunter2}}`), "seedClientConnection.kubeconfig is set"),
		Entry("with one Secret for both kubeconfigs", withConfig(`{seedConfig: {}, gardenClientConnection: {bootstrapKubeconfig: {name: gardenlet-kubeconfig}}}`), "names one Secret"),
		Entry("with a garden that is not verified", func(c *Config) { c.Garden.Insecure = true }, "skips TLS verification"),
		Entry("with a garden on plain HTTP", func(c *Config) { c.Garden.Host = "http://garden.example" }, "Garden.Host is not a plain https URL"),
		Entry("with a password in the address", func(c *Config) { c.Garden.Host = "https://a:hunter2@garden.example" }, "not a plain https URL"),
		Entry("with a garden on loopback", func(c *Config) { c.Garden.Host = "https://[::1]:6443" }, "set the Gardenlet's spec.config.gardenClientConnection.gardenClusterAddress"),
		Entry("with a missing CA file", func(c *Config) { c.Garden.CAData, c.Garden.CAFile = nil, "testdata/none" }, "read Garden.CAFile"),
	)

	seedConfig := &configv1alpha1.SeedConfig{}
	seedConfig.Spec.Ingress = &gardencorev1beta1.Ingress{Domain: "a"}
	DescribeTable("takes spec.config",
		func(config runtime.RawExtension) {
			c := validConfig()
			c.Gardenlet.Spec.Config = config
			Expect(newRequest(c)).To(WithTransform(func(r *request) *configv1alpha1.GardenletConfiguration { return r.config },
				And(HaveField("LogLevel", "debug"), HaveField("SeedConfig.Name", "seed-1"), HaveField("Kind", "GardenletConfiguration"))))
		},
		Entry("as JSON", raw(`{"logLevel": "debug", "seedConfig": {"spec": {"ingress": {"domain": "a"}}}}`)),
		Entry("as YAML from Windows", raw("\uFEFFlogLevel: debug\r\nseedConfig: {spec: {ingress: {domain: a}}}")),
		Entry("typed", runtime.RawExtension{Object: &configv1alpha1.GardenletConfiguration{LogLevel: "debug", SeedConfig: seedConfig}}),
		Entry("unstructured", runtime.RawExtension{Object: &unstructured.Unstructured{Object: map[string]any{"logLevel": "debug", "seedConfig": map[string]any{"spec": map[string]any{"ingress": map[string]any{"domain": "a"}}}}}}),
	)
})

var _ = Describe("the garden as the gardenlet gets it", func() {
	It("holds the CA file's content, not its path", func() {
		file := filepath.Join(GinkgoT().TempDir(), "ca.crt")
		Expect(os.WriteFile(file, []byte("CA"), 0o600)).To(Succeed())
		garden := &rest.Config{Host: "192.0.2.1:6443", TLSClientConfig: rest.TLSClientConfig{CAFile: file, ServerName: "api"}}
		Expect(gardenCluster(garden, nil)).To(Equal(&clientcmdapi.Cluster{Server: "https://192.0.2.1:6443", TLSServerName: "api", CertificateAuthorityData: []byte("CA")}))
	})

	It("is at gardenClusterAddress, and verified under that name", func() {
		garden := &rest.Config{Host: "https://localhost:6443", TLSClientConfig: rest.TLSClientConfig{ServerName: "forwarded"}}
		Expect(gardenCluster(garden, new("https://api.garden.example"))).To(Equal(&clientcmdapi.Cluster{Server: "https://api.garden.example"}))
	})
})
