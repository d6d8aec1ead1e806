//go:build upstream

package upstream_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing/fstest"

	corevalidation "github.com/gardener/gardener/pkg/api/core/validation"
	extensionsvalidation "github.com/gardener/gardener/pkg/api/extensions/validation"
	securityvalidation "github.com/gardener/gardener/pkg/api/security/validation"
	seedvalidation "github.com/gardener/gardener/pkg/api/seedmanagement/validation"
	"github.com/gardener/gardener/pkg/apis/core"
	coreinstall "github.com/gardener/gardener/pkg/apis/core/install"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/apis/security"
	securityinstall "github.com/gardener/gardener/pkg/apis/security/install"
	"github.com/gardener/gardener/pkg/apis/seedmanagement"
	seedinstall "github.com/gardener/gardener/pkg/apis/seedmanagement/install"
	"github.com/gardener/gardener/pkg/gardenadm/features"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/shoot"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

// documents returns those of all YAML files in dir.
func documents(dir fs.FS) (all [][]byte) {
	GinkgoHelper()
	names, err := fs.Glob(dir, "*.yaml")
	Expect(err).NotTo(HaveOccurred())
	for _, name := range names {
		text, err := fs.ReadFile(dir, name)
		Expect(err).NotTo(HaveOccurred())
		all = append(all, bytes.Split(text, []byte("\n---\n"))...)
	}
	Expect(all).NotTo(BeEmpty())
	return all
}

// validateGardenKinds leaves the Shoot to admission, in shoot.Load.
func validateGardenKinds(dir fs.FS) (errs field.ErrorList) {
	GinkgoHelper()
	features.RegisterFeatureGates()
	scheme := runtime.NewScheme()
	coreinstall.Install(scheme)
	securityinstall.Install(scheme)
	seedinstall.Install(scheme)
	for _, document := range documents(dir) {
		if bytes.Contains(document, []byte("apiVersion: v1\nkind:")) || bytes.Contains(document, []byte("apiVersion: extensions.")) {
			continue
		}
		decoded, err := runtime.Decode(serializer.NewCodecFactory(scheme).UniversalDecoder(), document)
		Expect(err).NotTo(HaveOccurred())
		switch obj := decoded.(type) {
		case *core.CloudProfile:
			errs = append(errs, corevalidation.ValidateCloudProfile(obj)...)
		case *core.Project:
			errs = append(errs, corevalidation.ValidateProject(obj)...)
		case *core.ControllerRegistration:
			errs = append(errs, corevalidation.ValidateControllerRegistration(obj)...)
		case *core.ControllerDeployment:
			errs = append(errs, corevalidation.ValidateControllerDeployment(obj)...)
		case *security.CredentialsBinding:
			errs = append(errs, securityvalidation.ValidateCredentialsBinding(obj)...)
		case *seedmanagement.Gardenlet:
			errs = append(errs, seedvalidation.ValidateGardenlet(obj)...)
		default:
			Expect(obj).To(BeAssignableToTypeOf(&core.Shoot{}))
		}
	}
	return errs
}

// completed adds to what a handover would sync the Project, credentials, provider configs
// and extensions that shoot.Load asks for, and that a sample with a Worker leaves out.
func completed(synced fs.FS) fs.FS {
	GinkgoHelper()
	dir, sample, profile := fstest.MapFS{}, new(gardencorev1beta1.Shoot), new(gardencorev1beta1.CloudProfile)
	for i, document := range documents(synced) {
		switch {
		case bytes.Contains(document, []byte("\nkind: Shoot\n")):
			Expect(yaml.Unmarshal(document, sample)).To(Succeed())
		case bytes.Contains(document, []byte("\nkind: CloudProfile\n")):
			Expect(yaml.Unmarshal(document, profile)).To(Succeed())
		case !bytes.Contains(document, []byte("\nkind: Project\n")):
			dir[fmt.Sprint(i, ".yaml")] = &fstest.MapFile{Data: document}
		}
	}
	addProviderConfigs(sample, profile)
	for name, obj := range map[string]runtime.Object{"shoot.yaml": sample, "profile.yaml": profile} {
		text, err := yaml.Marshal(obj)
		Expect(err).NotTo(HaveOccurred())
		dir[name] = &fstest.MapFile{Data: text}
	}
	dir["rest.yaml"] = &fstest.MapFile{Data: fmt.Appendf(nil, `
{apiVersion: core.gardener.cloud/v1beta1, kind: Project, metadata: {name: any}, spec: {namespace: %[1]s}}
---
{apiVersion: v1, kind: Secret, metadata: {name: cloud, namespace: %[1]s}, stringData: {kubeconfig: any, accessKeyID: any, secretAccessKey: any}}
---
{apiVersion: security.gardener.cloud/v1alpha1, kind: CredentialsBinding, metadata: {name: cloud, namespace: %[1]s},
  provider: {type: %[2]s}, credentialsRef: {apiVersion: v1, kind: Secret, name: cloud, namespace: %[1]s}}
---
{apiVersion: core.gardener.cloud/v1, kind: ControllerDeployment, metadata: {name: all}}
---
{apiVersion: core.gardener.cloud/v1beta1, kind: ControllerRegistration, metadata: {name: all}, spec: {deployment: {deploymentRefs: [{name: all}]},
  resources: [{kind: ControlPlane, type: %[2]s}, {kind: DNSRecord, type: %[2]s}, {kind: Infrastructure, type: %[2]s}, {kind: Worker, type: %[2]s},
    {kind: SelfHostedShootExposure, type: %[2]s}, {kind: Network, type: calico}, {kind: OperatingSystemConfig, type: %[3]s}]}}
`, sample.Namespace, sample.Spec.Provider.Type, sample.Spec.Provider.Workers[0].Machine.Image.Name)}
	return dir
}

func addProviderConfigs(sample *gardencorev1beta1.Shoot, profile *gardencorev1beta1.CloudProfile) {
	provider := sample.Spec.Provider
	start := fmt.Sprintf(`{"apiVersion": "%s.provider.extensions.gardener.cloud/v1alpha1", "kind": `, provider.Type)
	if config := provider.InfrastructureConfig; config != nil {
		config.Raw = append([]byte(start+`"InfrastructureConfig", `), config.Raw[1:]...)
	}
	image := provider.Workers[0].Machine.Image
	source := map[string]string{"local": `"image": "registry.invalid/node:1"`, "aws": `"regions": [{"name": "eu-west-1", "ami": "ami-1"}]`}[provider.Type]
	profile.Spec.ProviderConfig = &runtime.RawExtension{Raw: fmt.Appendf(nil,
		`%s"CloudProfileConfig", "machineImages": [{"name": %q, "versions": [{"version": %q, %s}]}]}`, start, image.Name, *image.Version, source)}
}

var _ = Describe("Gardener accepts the sample", func() {
	const root = "../../../"

	It("of a Shoot", func(ctx context.Context) {
		Expect(validateGardenKinds(os.DirFS(root + "examples/shoot"))).To(BeEmpty())
		Expect(shoot.Load(ctx, os.DirFS(root+"examples/shoot"))).Error().NotTo(HaveOccurred())
	})

	It("of a Gardenlet", func() {
		Expect(validateGardenKinds(os.DirFS(root + "internal/cli/testdata"))).To(BeEmpty())
	})

	DescribeTable("with a Worker, which names the node agent's Secret as Gardener does",
		func(ctx context.Context, path func() string) {
			dir := os.DirFS(path())
			Expect(validateGardenKinds(dir)).To(BeEmpty())
			given, err := handover.Load(dir)
			Expect(err).NotTo(HaveOccurred())
			derived, err := shoot.Load(ctx, completed(given.Manifests))
			Expect(err).NotTo(HaveOccurred())
			name := *derived.Handover.Bootstrap.Worker.Spec.Pools[0].NodeAgentSecretName
			for i := range given.Bootstrap.Worker.Spec.Pools {
				// The pools differ in nothing that the hash covers, which leaves out their name.
				pool := &given.Bootstrap.Worker.Spec.Pools[i]
				Expect(*pool.NodeAgentSecretName).To(Equal(strings.Replace(name, "control-plane", pool.Name, 1)), "Gardener computes %s", name)
				// The handover fills in the user data, and below the address.
				pool.UserDataSecretRef.Name, pool.UserDataSecretRef.Key = "user-data", "userData"
			}
			Expect(extensionsvalidation.ValidateWorker(given.Bootstrap.Worker)).To(BeEmpty())
			if given.Infrastructure != nil {
				given.DNSRecord.Spec.RecordType, given.DNSRecord.Spec.Values = extensionsv1alpha1.DNSRecordTypeA, []string{"192.0.2.1"}
				Expect(extensionsvalidation.ValidateInfrastructure(given.Infrastructure)).To(BeEmpty())
				Expect(extensionsvalidation.ValidateDNSRecord(given.DNSRecord)).To(BeEmpty())
			}
		},
		Entry("for the handover", func() string { return root + "bootstrap/handover/testdata/manifests" }),
		Entry("for the tool", func() string { return root + "internal/cli/testdata/manifests" }),
		Entry("for the landscape", func() string {
			dir := GinkgoT().TempDir()
			Expect((&landscape.Shoot{Name: "demo", Namespace: "shoot--dev--demo"}).WriteManifests(dir, 3)).To(Succeed())
			return dir
		}),
	)
})
