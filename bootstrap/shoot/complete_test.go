package shoot_test

import (
	"context"
	"strings"
	"testing/fstest"

	"github.com/gardener/gardener/pkg/gardenadm"
	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap/shoot"
)

// onOpenStack returns the sample, moved to OpenStack. keystone is a part of the
// CloudProfile's providerConfig, and dnsKeys are in the DNS provider's own Secret.
func onOpenStack(keystone, dnsKeys string) fstest.MapFS {
	dir := sample()
	replace := func(file string, pairs ...string) {
		dir[file].Data = []byte(strings.NewReplacer(pairs...).Replace(string(dir[file].Data)))
	}
	replace("project.yaml", "type: local", "type: openstack")
	replace("extensions.yaml", "DNSRecord, type: local", "DNSRecord, type: openstack-designate", "Config, type: local", "Config, type: local", "type: local", "type: openstack")
	replace("shoot.yaml", "- type: local", "- type: openstack-designate\n        credentialsRef: {apiVersion: v1, kind: Secret, name: dns}",
		"provider:\n    type: local", "provider:\n    type: openstack\n    controlPlaneConfig:\n"+
			"      {apiVersion: "+openStackAPI+", kind: ControlPlaneConfig, loadBalancerProvider: amphora}\n    infrastructureConfig:\n"+
			"      {apiVersion: "+openStackAPI+", kind: InfrastructureConfig, floatingPoolName: public, networks: {workers: 10.0.0.0/16}}",
		"        minimum:", "        zones: [\"0\"]\n        minimum:")
	replace("cloudprofile.yaml", "type: local", "type: openstack")
	profile, _, _ := strings.Cut(string(dir["cloudprofile.yaml"].Data), "  providerConfig:")
	dir["cloudprofile.yaml"].Data = []byte(profile + "  providerConfig: {apiVersion: " + openStackAPI + ", kind: CloudProfileConfig, " + keystone +
		"constraints: {floatingPools: [{name: public}], loadBalancerProviders: [{name: amphora}]}, " +
		"machineImages: [{name: local, versions: [{version: 1.0.0, image: node}, {version: 2.0.0, image: node}]}]}")
	secret := func(name, more string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: " + name + ", namespace: garden}, stringData: {" + more + "domainName: d, tenantName: t, username: u, password: p}}\n"
	}
	dir["credentials.yaml"].Data = []byte("---\n" + secret("cloud", "") + "---\n" + secret("dns", dnsKeys))
	return dir
}

const openStackAPI = "openstack.provider.extensions.gardener.cloud/v1alpha1"

var _ = Describe("On OpenStack, Load", func() {
	const keystone = `keystoneURL: "https://keystone.example/v3", keystoneCACert: CA, `
	type keys = map[string]string
	// addresses returns, by the Secret's name, the keys that say where Keystone is.
	addresses := func(secrets ...*corev1.Secret) map[string]keys {
		all := map[string]keys{}
		for _, secret := range secrets {
			all[secret.Name] = keys{}
			for _, key := range []string{"authURL", "caCert", "insecure"} {
				if value := string(secret.Data[key]) + secret.StringData[key]; value != "" {
					all[secret.Name][key] = value
				}
			}
		}
		return all
	}
	usual := keys{"authURL": "https://keystone.example/v3", "caCert": "CA"}
	regional := keys{"authURL": "https://local.example/v3", "caCert": "LOCAL", "insecure": "true"}

	DescribeTable("completes the credentials, for the bootstrap cluster and for init,",
		func(ctx context.Context, profile, dnsKeys string, cloud, dns keys) {
			c := load(ctx, onOpenStack(profile, dnsKeys)).Handover
			var deployed []*corev1.Secret
			for _, obj := range c.Companions {
				if secret, ok := obj.(*corev1.Secret); ok {
					deployed = append(deployed, secret)
				}
			}
			Expect(addresses(deployed...)).To(Equal(map[string]keys{"cloudprovider": cloud, "dnsrecord-demo-external": dns}))
			forInit, err := gardenadm.ReadManifests(logr.Discard(), c.Manifests)
			Expect(err).NotTo(HaveOccurred())
			Expect(addresses(forInit.Secrets...)).To(Equal(map[string]keys{"cloud": cloud, "dns": dns}))
		},
		Entry("from the CloudProfile", keystone, "", usual, usual),
		Entry("from its entry for the region", keystone+`keystoneForceInsecure: true, keystoneURLs: [{region: other, url: "https://other.example"}, `+
			`{region: local, url: "https://local.example/v3", caCert: LOCAL}], `, "", regional, regional),
		Entry("where only the CA is missing", keystone, `authURL: "https://keystone.example/v3", `, usual, usual),
		Entry("but not those of another Keystone", keystone, `OS_AUTH_URL: "https://dns.example/v3", `, usual, keys{}),
	)

	It("refuses credentials for which no Keystone is named", func(ctx context.Context) {
		Expect(shoot.Load(ctx, onOpenStack("", ""))).Error().To(MatchError(And(ContainSubstring("credentials.yaml"), ContainSubstring("needs a value for authURL"))))
	})

	It("tells the cloud's extension, and no other, that its cluster is self-hosted", func(ctx context.Context) {
		forInit, err := gardenadm.ReadManifests(logr.Discard(), load(ctx, onOpenStack(keystone, "")).Handover.Manifests)
		Expect(err).NotTo(HaveOccurred())
		Expect(forInit.ControllerDeployments).To(ConsistOf(
			HaveField("Helm.Values.Raw", And(ContainSubstring(`"gardener":{"selfHostedShootCluster":true}`), ContainSubstring("imageVectorOverwrite"))),
			HaveField("Helm.Values", BeNil()),
		))
	})
})
