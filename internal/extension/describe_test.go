package extension_test

import (
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gardenboot/gardenboot/internal/extension"
)

var _ = DescribeTable("A difference in a providerConfig", func(have, want, line string) {
	with := func(config string) *extensionsv1alpha1.Infrastructure {
		obj := new(extensionsv1alpha1.Infrastructure)
		obj.Spec.ProviderConfig = &runtime.RawExtension{Raw: []byte(config)}
		return obj
	}
	diff, _, err := extension.Changes(with(have), with(want))
	Expect(err).NotTo(HaveOccurred())
	Expect(diff.String()).To(Equal("\n  spec.providerConfig." + line))
},
	Entry("shows both values", `{"zones": [{"workers": "10.0.0.0/24"}]}`, `{"zones": [{"workers": "10.1.0.0/24"}]}`,
		`zones[0].workers: "10.0.0.0/24" in the cluster, "10.1.0.0/24" wanted`),
	Entry("shows a list that has grown", `{"dns": ["a"]}`, `{"dns": ["a", "b"]}`, `dns: ["a"] in the cluster, ["a","b"] wanted`),
	Entry("shows the name of a Secret", `{"secretRef": {"name": "old-secret"}}`, `{"secretRef": {"name": "new"}}`,
		`secretRef.name: "old-secret" in the cluster, "new" wanted`),
	Entry("hides a password", `{"adminPassword": "a"}`, `{"adminPassword": "b"}`, `adminPassword: [hidden] in the cluster, [hidden] wanted`),
	Entry("hides one inside a new object", `{"a": 1}`, `{"a": 1, "db": {"password": "b"}}`, `db: nothing in the cluster, [hidden] wanted`),
	Entry("hides one in a URL", `{"proxy": "http://p"}`, `{"proxy": "http://me:b@p"}`, `proxy: "http://p" in the cluster, [hidden] wanted`),
	Entry("hides the value of a pair", `{"env": [{"name": "PWD", "value": "a"}]}`, `{"env": [{"name": "PWD", "value": "b"}]}`,
		`env[0].value: [hidden] in the cluster, [hidden] wanted`),
)
