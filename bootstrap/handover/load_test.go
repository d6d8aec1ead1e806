package handover_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"strings"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
)

var _ = Describe("Load", func() {
	var dir fstest.MapFS
	BeforeEach(func() {
		dir = fstest.MapFS{}
		for _, name := range []string{"infrastructure.yaml", "shoot.yaml", "worker.yaml"} {
			data, err := os.ReadFile("testdata/manifests/" + name)
			Expect(err).NotTo(HaveOccurred())
			dir[name] = &fstest.MapFile{Data: data}
		}
	})
	load := func() handover.Config {
		GinkgoHelper()
		c, err := handover.Load(dir)
		Expect(err).NotTo(HaveOccurred())
		return c
	}

	It("makes the Cluster of the Shoot and the CloudProfile", func() {
		c := load()
		Expect(c.Companions).To(HaveExactElements(HaveField("Name", "cloudprovider"), And(HaveField("Name", namespace),
			HaveField("Spec.Shoot.Raw", And(ContainSubstring(`"kind":"Shoot"`), ContainSubstring(`"technicalID":"shoot--garden--root"`))),
			HaveField("Spec.CloudProfile.Raw", ContainSubstring(`"kind":"CloudProfile"`)))))

		dir["cluster.yaml"] = &fstest.MapFile{Data: []byte("{apiVersion: extensions.gardener.cloud/v1alpha1, kind: Cluster, metadata: {name: shoot--garden--root}}")}
		Expect(load().Companions).To(HaveExactElements(HaveField("Spec.Shoot.Raw", BeEmpty()), HaveField("Name", "cloudprovider")))
	})

	DescribeTable("gives the Cluster's Shoot, as its technical ID,",
		func(project, status, want string) {
			const core = "apiVersion: core.gardener.cloud/v1beta1\n"
			text := core + "kind: CloudProfile\nmetadata: {name: local}\n---\n" + core + "kind: Shoot\nmetadata: {name: a}\nstatus: {technicalID: '" + status + "'}\n"
			if project != "" {
				text += "---\n" + core + "kind: Project\nmetadata: {name: " + project + "}\n"
			}
			dir["shoot.yaml"] = &fstest.MapFile{Data: []byte(text)}
			Expect(load().Companions[1]).To(HaveField("Spec.Shoot.Raw", ContainSubstring(`"technicalID":"`+want+`"`)))
		},
		Entry("the one that gardenadm init makes of the Project", "dev", "", "shoot--dev--a"),
		Entry("the one that it has", "dev", "shoot-old-a", "shoot-old-a"),
		Entry("without a Project, the Worker's namespace", "", "", namespace),
	)

	It("gives the machine only what gardenadm reads, in a form that it reads", func() {
		dir["more/keys.YAML"] = &fstest.MapFile{Data: []byte("\ufeff---\r\n---\r\napiVersion: v1\r\nkind: SecretList\r\nitems:\r\n" +
			"- metadata: {name: a, namespace: garden}\r\n  stringData: {k: 'yes'}\r\n- metadata: {name: b, namespace: shoot--garden--root}\r\n- metadata: {name: c}\r\n")}
		dir["map.json"] = &fstest.MapFile{Data: []byte(`[{"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":"d"}}]`)}
		c := load()
		Expect(fs.ReadDir(c.Manifests, ".")).To(HaveExactElements(HaveField("Name()", "map.json"), HaveField("Name()", "more"), HaveField("Name()", "shoot.yaml")))
		Expect(fs.ReadFile(c.Manifests, "more/keys.yaml")).To(BeEquivalentTo(
			"apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n  namespace: garden\nstringData:\n  k: \"yes\"\n---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: c\n"))
		Expect(fs.ReadFile(c.Manifests, "map.json")).To(MatchJSON(`{"kind":"ConfigMap","apiVersion":"v1","metadata":{"name":"d"}}`))
		Expect(c.Companions).To(ContainElement(HaveField("Name", "b")))
	})

	It("gives the Secrets for OpenStack the CloudProfile's Keystone, here and for init", func() {
		const core, extensions = "{apiVersion: core.gardener.cloud/v1beta1, ", "{apiVersion: extensions.gardener.cloud/v1alpha1, "
		secret := func(in, name string) string {
			return "{apiVersion: v1, kind: Secret, metadata: {namespace: " + in + ", name: " + name + "}, stringData: {authURL: ''}}"
		}
		here := "metadata: {name: a, namespace: " + namespace + "}"
		dir = fstest.MapFS{"init.yaml": {Data: []byte(secret("garden", "cloud"))}, "all.yaml": {Data: []byte(strings.Join([]string{
			core + "kind: CloudProfile, metadata: {name: a}, spec: {type: openstack, providerConfig: {keystoneURL: url}}}",
			core + "kind: Shoot, metadata: {name: a}, spec: {provider: {type: openstack}}}",
			core + "kind: SecretBinding, metadata: {name: a, namespace: garden}, secretRef: {name: cloud}}",
			extensions + "kind: Worker, " + here + ", spec: {type: openstack, secretRef: {name: cloudprovider}}}",
			extensions + "kind: DNSRecord, " + here + ", spec: {type: openstack-designate, secretRef: {name: dns}}}",
			secret(namespace, "cloudprovider"), secret(namespace, "dns"), secret(namespace, "other"),
		}, "\n---\n"))}}
		c := load()
		completed := And(HaveField("Data", HaveKeyWithValue("authURL", []byte("url"))), HaveField("StringData", BeEmpty()))
		Expect(c.Companions[:3]).To(HaveExactElements(completed, completed, HaveField("Data", BeEmpty())))
		Expect(fs.ReadFile(c.Manifests, "init.yaml")).To(And(ContainSubstring("\ndata:\n  authURL: dXJs\n"), ContainSubstring("stringData: {}")))
	})

	DescribeTable("keeps a value as it is for the machine",
		func(value string) {
			text, err := json.Marshal(corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string]string{"k": value}})
			Expect(err).NotTo(HaveOccurred())
			dir["a.yaml"] = &fstest.MapFile{Data: text}
			text, err = fs.ReadFile(load().Manifests, "a.yaml")
			Expect(err).NotTo(HaveOccurred())
			var read corev1.ConfigMap
			Expect(yaml.Unmarshal(text, &read)).To(Succeed())
			Expect(read.Data).To(HaveKeyWithValue("k", value))
		},
		Entry(nil, "0644"), Entry(nil, "1e3"), Entry(nil, "2026-01-01"), Entry(nil, " a\r\n---\n\tb \n\n"), Entry(nil, "🌱 <&>"),
		Entry("DEL", "a\x7fb"), Entry("NEL", "a\u0085b"), Entry("a line separator", "a\u2028 b"), Entry("a BOM", "\ufeffa"),
	)

	const extension = "apiVersion: extensions.gardener.cloud/v1alpha1\n"
	DescribeTable("refuses",
		func(name, text, want string) {
			dir[name] = &fstest.MapFile{Data: []byte(text)}
			Expect(handover.Load(dir)).Error().To(MatchError(HavePrefix(want)))
		},
		Entry("no Worker", "worker.yaml", "", "the manifests hold no Worker"),
		Entry("a Worker without a namespace", "worker.yaml", extension+"kind: Worker\nmetadata: {name: a}", "worker.yaml, document 1 (line 1): the Worker needs metadata.namespace"),
		Entry("a second Worker", "z.yaml", extension+"kind: Worker\nmetadata: {name: a}", "z.yaml, document 1 (line 1): there can be only one Worker, and another is in worker.yaml"),
		Entry("another namespace", "infrastructure.yaml", extension+"kind: DNSRecord\nmetadata: {name: a, namespace: b}",
			"infrastructure.yaml, document 1 (line 1): DNSRecord b/a must be in the Worker's namespace"),
		Entry("a kind that nobody would apply", "a.yaml", extension+"kind: Bastion\nmetadata: {name: a}", "a.yaml, document 1 (line 1): the kind Bastion is used by neither"),
		Entry("a ShootState", "a.yaml", "apiVersion: core.gardener.cloud/v1beta1\nkind: ShootState\nmetadata: {name: a}", "a.yaml, document 1 (line 1): the ShootState is collected"),
		Entry("a misspelt field", "worker.yaml", extension+"kind: Worker\nspec: {pool: []}", `worker.yaml, document 1 (line 1): Worker: unknown field "spec.pool"`),
	)
})
