package shootcheck_test

import (
	"strings"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/manifest"
	"github.com/gardenboot/gardenboot/internal/scaffold"
	"github.com/gardenboot/gardenboot/internal/shootcheck"
)

// edit replaces the first occurrence of a text in a file.
type edit struct{ file, old, new string }

// secret is in every value that is filled in. It is valid JSON, as GCP's key must be.
const secret = `["s3cret"]`

// filled returns a provider's directory without blanks, after the edits.
func filled(provider string, edits ...edit) []manifest.Manifest {
	GinkgoHelper()
	fresh, err := scaffold.Render(provider, nil)
	Expect(err).NotTo(HaveOccurred())
	given := map[string]string{}
	for _, blank := range fresh.Blanks {
		given[blank.Name] = "my-" + blank.Name
		if blank.ManyLines || blank.Name == "password" {
			given[blank.Name] = secret
		}
	}
	dir, err := scaffold.Render(provider, given)
	Expect(err).NotTo(HaveOccurred())
	return read(dir, edits...)
}

func read(dir scaffold.Directory, edits ...edit) []manifest.Manifest {
	GinkgoHelper()
	files := fstest.MapFS{}
	for _, file := range dir.Files {
		files[file.Name] = &fstest.MapFile{Data: file.Text}
	}
	for _, e := range edits {
		file := files[e.file+".yaml"]
		Expect(string(file.Data)).To(ContainSubstring(e.old))
		file.Data = []byte(strings.Replace(string(file.Data), e.old, e.new, 1))
	}
	objects, err := manifest.ReadConfigDir(files)
	Expect(err).NotTo(HaveOccurred())
	return objects
}

func faults(objects []manifest.Manifest) []string {
	err := shootcheck.Check(objects).Err
	if err == nil {
		return nil
	}
	ExpectWithOffset(1, err.Error()).NotTo(ContainSubstring("s3cret"))
	return strings.Split(err.Error(), "\n")
}

func fault(file, text string) OmegaMatcher {
	return And(HavePrefix(file+".yaml, document "), ContainSubstring(text))
}

var (
	backup = edit{"shoot", "controlPlane:\n", "controlPlane:\n" +
		"          backup: {provider: openstack, credentialsRef: {apiVersion: v1, kind: Secret, namespace: garden, name: backup}}\n"}
	banana       = edit{"shoot", "kind: InfrastructureConfig", "kind: Banana"}
	noTenant     = edit{"credentials", "tenantName:", "tenant:"}
	unknownField = edit{"shoot", "      networks:\n", "      colour: red\n      networks:\n"}
	misspelt     = edit{"shoot", "floatingPoolName", "floatingPoolNmae"}
)

var _ = Describe("Check", func() {
	for _, known := range cloud.Known() {
		It("refuses a fresh directory for its blanks alone, and accepts it filled, on "+known.Type, func() {
			fresh, err := scaffold.Render(known.Type, nil)
			Expect(err).NotTo(HaveOccurred())
			found := faults(read(fresh))
			Expect(found).To(HaveEach(MatchRegexp(`^replace FILL-IN-\S+ in \w+\.yaml( and \w+\.yaml)*$`)))
			for _, blank := range fresh.Blanks {
				Expect(found).To(ContainElement(ContainSubstring(scaffold.BlankPrefix + blank.Name + " in ")))
			}
			Expect(shootcheck.Check(filled(known.Type))).To(BeZero())
		})
	}

	It("lists faults of every kind at once", func() {
		Expect(faults(filled("openstack", backup, banana, noTenant, edit{"cloudprofile", "my-image-id", "FILL-IN-image-id"}))).To(ConsistOf(
			"replace FILL-IN-image-id in cloudprofile.yaml",
			fault("shoot", "spec.provider.infrastructureConfig.kind must be InfrastructureConfig"),
			fault("credentials", "the Secret garden/cloud, for the cloud, needs a value for tenantName"),
			fault("shoot", "the Secret garden/backup, for the backup, is not among the manifests"),
		))
	})

	It("does not show a secret that was typed behind its blank", func() {
		Expect(faults(filled("openstack", edit{"credentials", `password: "`, `password: "FILL-IN-passwords3cret`}))).To(
			ConsistOf("replace FILL-IN-password in credentials.yaml"))
	})

	DescribeTable("refuses", func(provider string, e edit, file, want string) {
		Expect(faults(filled(provider, e))).To(ConsistOf(fault(file, want)))
	},
		Entry("a misspelt field", "openstack", misspelt, "shoot", "has no field floatingPoolNmae: did you mean floatingPoolName?"),
		Entry("a field in another case", "openstack", edit{"cloudprofile", "keystoneURL", "keyStoneURL"}, "cloudprofile", "did you mean keystoneURL?"),
		Entry("a misspelt field in a list", "aws", edit{"shoot", "public:", "publlic:"}, "shoot", "networks.zones[0] has no field publlic: did you mean public?"),
		Entry("an unknown field", "openstack", unknownField, "shoot", "infrastructureConfig has no field colour"),
		Entry("a missing field", "gcp", edit{"shoot", "      zone:", "      # zone:"}, "shoot", "controlPlaneConfig needs zone"),
		Entry("another cloud's config", "gcp", edit{"shoot", "gcp.provider", "aws.provider"}, "shoot", "apiVersion must be gcp.provider"),
		Entry("text for a truth value", "azure", edit{"shoot", "zoned: true", `zoned: "true"`}, "shoot", "zoned must be of type boolean, not text"),
		Entry("a number for a name", "gcp", edit{"shoot", `zone: "my-zone"`, "zone: 1"}, "shoot", "zone must be text: put it in quotes"),
		Entry("a missing config", "gcp", edit{"shoot", "    controlPlaneConfig:\n      apiVersion: gcp.provider.extensions.gardener.cloud/v1alpha1\n      kind: ControlPlaneConfig\n      zone:", "#"},
			"shoot", "spec.provider.controlPlaneConfig is missing"),
		Entry("a missing Secret, once", "openstack", edit{"credentials", "name: cloud", "name: other"}, "project", "garden/cloud, for the cloud, is not among"),
		Entry("a missing Secret for DNS", "aws", edit{"shoot", "primary: true", "primary: true\n        credentialsRef: {apiVersion: v1, kind: Secret, name: dns}"},
			"shoot", "garden/dns, for DNS, is not among"),
		Entry("keys that only DNS accepts", "aws", edit{"credentials", "accessKeyID", "AWS_ACCESS_KEY_ID"}, "credentials", "needs a value for accessKeyID"),
		Entry("another cloud's DNS with these keys", "openstack", edit{"shoot", "openstack-designate", "aws-route53"}, "credentials", "for DNS, needs a value for accessKeyID, secretAccessKey"),
		Entry("two logins", "openstack", edit{"credentials", "  username:", "  applicationCredentialSecret: s3cret\n  username:"}, "credentials", "remove one"),
		Entry("the line break that echo adds", "aws", edit{"credentials", "my-access-key-id", `s3cret\n`}, "credentials", "a line break in accessKeyID"),
		Entry("a part of a key file", "gcp", edit{"credentials", `\"]`, ""}, "credentials", "no valid JSON in serviceaccount.json"),
	)

	DescribeTable("refuses an image that the extension would not find", func(e edit) {
		Expect(faults(filled("aws", e))).To(ConsistOf(
			fault("cloudprofile", "lacks gardenlinux my-image-version for the region my-region, which the pool control-plane needs"),
			fault("cloudprofile", "the pool worker"),
		))
	},
		Entry("in that region", edit{"cloudprofile", `              - name: "my-region"`, "              - name: other"}),
		Entry("in that version", edit{"cloudprofile", `          - version: "my-image-version"`, "          - version: 1.0.0"}),
	)

	It("finds the Secret in the binding's namespace if the reference names none, as Gardener does", func() {
		Expect(faults(filled("aws", edit{"project", "kind: Secret\n  name: cloud\n  namespace: garden", "kind: Secret\n  name: cloud"}))).To(BeEmpty())
	})

	It("accepts a Secret for DNS with the names of the cloud's variables", func() {
		Expect(faults(filled("aws",
			edit{"shoot", "primary: true", "primary: true\n        credentialsRef: {apiVersion: v1, kind: Secret, name: dns}"},
			edit{"credentials", "apiVersion: v1", "apiVersion: v1\nkind: Secret\nmetadata: {name: dns, namespace: garden}\n" +
				"data: {AWS_ACCESS_KEY_ID: YQ==, AWS_SECRET_ACCESS_KEY: Yg==}\n---\napiVersion: v1"},
		))).To(BeEmpty())
	})

	version := cloud.Of("openstack").Version
	DescribeTable("refuses a field only if the extension's release would", func(tag string, e edit, refused bool) {
		report := shootcheck.Check(filled("openstack", e, edit{"extensions", "provider-openstack:" + version, "provider-openstack:" + tag}))
		if refused {
			Expect(report).To(And(HaveField("Err", MatchError(ContainSubstring("has no field"))), HaveField("Doubts", BeEmpty())))
		} else {
			Expect(report).To(And(HaveField("Err", BeNil()), HaveField("Doubts", ConsistOf(ContainSubstring("has no field")))))
		}
	},
		Entry("an unknown one in another patch release", version+"9", unknownField, true),
		Entry("an unknown one in a later release", "v1.999.0", unknownField, false),
		Entry("an unknown one in an unknown release", "latest", unknownField, false),
		Entry("a misspelt one in an unknown release", "latest", misspelt, true),
	)

	It("says that it cannot check an unknown provider", func() {
		report := shootcheck.Check(filled("openstack", banana, edit{"shoot", "    type: openstack\n", "    type: metal\n"}))
		Expect(report).To(And(HaveField("Err", BeNil()), HaveField("Doubts", ConsistOf(ContainSubstring("for metal")))))
	})
})
