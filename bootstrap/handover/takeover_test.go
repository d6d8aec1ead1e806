package handover_test

import (
	"context"
	"encoding/json"
	"io/fs"
	"strings"
	"testing/fstest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

const shootUIDPath = "/var/lib/gardenadm/shoot-uid"

// editBothShoots changes the Shoot in the manifests and in the Cluster.
func (w *world) editBothShoots(edit func(*gardencorev1beta1.Shoot)) {
	GinkgoHelper()
	edited := func(text []byte) []byte {
		shoot := new(gardencorev1beta1.Shoot)
		Expect(yaml.Unmarshal(text, shoot)).To(Succeed())
		edit(shoot)
		text, err := json.Marshal(shoot)
		Expect(err).NotTo(HaveOccurred())
		return text
	}
	for _, obj := range w.config.Companions {
		if cluster, ok := obj.(*extensionsv1alpha1.Cluster); ok {
			cluster.Spec.Shoot.Raw = edited(cluster.Spec.Shoot.Raw)
		}
	}
	text, err := fs.ReadFile(w.config.Manifests, "shoot.yaml")
	Expect(err).NotTo(HaveOccurred())
	documents := strings.Split(string(text), "---\n")
	for i, document := range documents {
		if strings.Contains(document, "\nkind: Shoot\n") {
			text, err := yaml.JSONToYAML(edited([]byte(document)))
			Expect(err).NotTo(HaveOccurred())
			documents[i] = string(text)
		}
	}
	w.config.Manifests = fstest.MapFS{"shoot.yaml": {Data: []byte(strings.Join(documents, "---\n"))}}
}

// newWorldOn puts the Shoot on a cloud, with that infrastructureConfig.
func newWorldOn(provider, config string) *world {
	GinkgoHelper()
	w := newEmptyWorldOn(bootstraptest.Provider(provider))
	w.create(sample[corev1.Secret]("keypair-v1.yaml"))
	worker := &w.config.Bootstrap.Worker.Spec
	worker.Type, w.config.Infrastructure.Spec.Type = provider, provider
	for i := range worker.Pools {
		pool := &worker.Pools[i]
		pool.Zones, pool.NodeTemplate = []string{"local-a"}, &extensionsv1alpha1.NodeTemplate{}
		if provider != "openstack" {
			pool.Volume = &extensionsv1alpha1.Volume{Size: "20Gi"}
		}
	}
	w.setInfrastructureConfig(config)
	return w
}

func (w *world) setInfrastructureConfig(config string) {
	raw := &runtime.RawExtension{Raw: []byte(config)}
	w.config.Infrastructure.Spec.ProviderConfig = raw
	w.editBothShoots(func(s *gardencorev1beta1.Shoot) { s.Spec.Provider.InfrastructureConfig = raw })
}

func (w *world) storedUID() string {
	GinkgoHelper()
	cluster, shoot := new(extensionsv1alpha1.Cluster), new(gardencorev1beta1.Shoot)
	Expect(w.Client.Get(w.ctx, client.ObjectKey{Name: namespace}, cluster)).To(Succeed())
	Expect(json.Unmarshal(cluster.Spec.Shoot.Raw, shoot)).To(Succeed())
	return string(shoot.Status.UID)
}

var _ = Describe("The takeover by gardenadm init", suite.FakeClock, func() {
	var w *world

	DescribeTable("is refused where it would break the network", func(provider, unsafe, safe, field string) {
		w = newWorldOn(provider, unsafe)
		w.forbidWrites()
		refusal := And(MatchError(handover.ErrInitBreaksNetwork), MatchError(ContainSubstring("Set "+field)))
		accepted := Or(Succeed(), Not(MatchError(handover.ErrInitBreaksNetwork))) // the volume does not fit the Shoot
		Expect(w.run()).Error().To(refusal)
		Expect(w.config.Validate()).To(refusal)

		skipping, other := w.config, w.config
		skipping.Init.SkipChecks, other.Init.Command = []string{"cloud-network"}, []string{"own-init"}
		Expect(skipping.Validate()).To(accepted)
		Expect(other.Validate()).To(Succeed())
		w.config.Infrastructure.Spec.ProviderConfig = &runtime.RawExtension{Raw: []byte(safe)}
		Expect(w.config.Validate()).To(refusal, "init reads the Shoot's")
		w.setInfrastructureConfig(safe)
		Expect(w.config.Validate()).To(accepted)
	},
		Entry(nil, "aws", `{"networks": {"vpc": {"id": "vpc-1"}}}`, `{"networks": {"nodesSecurityGroupID": "sg-1"}}`, "networks.nodesSecurityGroupID"),
		Entry(nil, "gcp", `{"networks": {"vpc": {"name": "own"}}}`, `{"networks": {"subnetWorkers": {"name": "own"}}}`, "networks.subnetWorkers"),
		Entry(nil, "azure", `{"resourceGroup": {"name": ""}}`, `{"resourceGroup": {"name": "own"}}`, "resourceGroup.name"),
	)

	Describe("on OpenStack", func() {
		bastions := func() ([]bastion.Info, error) { return bastion.List(w.ctx, w.Client, namespace) }

		It("keeps the one Bastion from the start of init, through a retry and a rerun, until the tear-down", func() {
			w = newWorldOn("openstack", `{}`)
			w.onInit(func(context.Context, *bootstraptest.Process) int {
				defer GinkgoRecover()
				Expect(bastions()).To(ConsistOf(HaveField("Irreplaceable", true)), "the run may be killed now")
				return 1
			})
			Expect(w.run()).Error().To(MatchError(handover.ErrInitFailed))
			first := stored[extensionsv1alpha1.Bastion](w, "root").UID
			w.onInit(succeed)
			w.config.Init.Retry = true
			w.finish()
			w.finish()
			Expect(stored[extensionsv1alpha1.Bastion](w, "root").UID).To(Equal(first))
			Expect(handover.Destroy(w.ctx, w.Client, namespace, handover.DestroyOptions{Force: true, Confirm: func(context.Context, []string) error { return nil }})).To(Succeed())
			Expect(bastions()).To(BeEmpty())
		})

		DescribeTable("removes the Bastion", func(config string, command []string) {
			w = newWorldOn("openstack", config)
			w.config.Init.Command = command
			w.finish()
			Expect(bastions()).To(BeEmpty())
		},
			Entry("in a network of the user's", `{"networks": {"id": "1234"}}`, nil),
			Entry("after another init", `{}`, []string{"own-init"}),
		)
	})

	It("passes the log level on", func() {
		w = newWorld()
		w.config.Init.LogLevel = "debug"
		w.finish()
		Expect(w.Commands()).To(ContainElement(HaveField("Args", HaveExactElements("/opt/bin/gardenadm", "init", "-d", handover.ManifestsDir, "--log-level=debug"))))
	})

	It("is held back by another release of gardenadm, unless that check is skipped", func() {
		w = newWorld()
		w.FailCheck("gardenadm-version", "v1.154.0")
		Expect(w.run()).Error().To(And(MatchError(handover.ErrCheckFailed), MatchError(ContainSubstring("use gardenadm v1.155.2"))))
		Expect(stored[extensionsv1alpha1.Worker](w, "root").Status.LastOperation.Type).To(BeEquivalentTo("Create"))
		w.config.Init.SkipChecks = []string{"gardenadm-version"}
		w.finish()
	})

	Describe("gets the Shoot's UID", func() {
		// ofRelease is what release 8e5a72e derived for this Shoot.
		const ofRelease, ofManifest = "a20dbc6d-f65c-59fa-ba1d-b68e369767ac", "7d444840-9dc0-41d1-b245-5ffdce74fad2"
		var seen string
		BeforeEach(func() {
			w = newWorldOn("openstack", `{}`)
			w.onInit(func(ctx context.Context, p *bootstraptest.Process) int {
				seen = p.Machine.Files()[shootUIDPath].Content
				return succeed(ctx, p)
			})
		})
		stopBeforeInit := func() {
			GinkgoHelper()
			w.FailCheck("clock", "wrong")
			Expect(w.run()).Error().To(MatchError(handover.ErrCheckFailed))
			w.FailCheck("clock", "")
		}
		storeUID := func(uid string) {
			GinkgoHelper()
			cluster := new(extensionsv1alpha1.Cluster)
			Expect(w.Client.Get(w.ctx, client.ObjectKey{Name: namespace}, cluster)).To(Succeed())
			cluster.Spec.Shoot.Raw = []byte(strings.ReplaceAll(string(cluster.Spec.Shoot.Raw), w.storedUID(), uid))
			Expect(w.Client.Update(w.ctx, cluster)).To(Succeed())
		}
		useServerGroup := func() {
			group := &runtime.RawExtension{Raw: []byte(`{"serverGroup":{"policy":"anti-affinity"}}`)}
			w.config.Bootstrap.Worker.Spec.Pools[0].ProviderConfig = group
			w.editBothShoots(func(s *gardencorev1beta1.Shoot) { s.Spec.Provider.Workers[0].ProviderConfig = group })
		}

		It("that is random, stays in a rerun, and is new after a tear-down", func() {
			stopBeforeInit()
			first := w.storedUID()
			Expect(first).To(HaveLen(len(ofManifest)))
			w.finish()
			Expect([]string{seen, w.storedUID()}).To(HaveEach(first))

			Expect(handover.Destroy(w.ctx, w.Client, namespace, handover.DestroyOptions{Force: true, Confirm: func(context.Context, []string) error { return nil }})).To(Succeed())
			w.create(sample[corev1.Secret]("keypair-v1.yaml"))
			w.finish()
			Expect(seen).To(And(Equal(w.storedUID()), Not(Equal(first))))
		})

		It("of the manifest", func() {
			w.editBothShoots(func(s *gardencorev1beta1.Shoot) { s.Status.UID = ofManifest })
			w.finish()
			Expect([]string{seen, w.storedUID()}).To(HaveEach(ofManifest))
		})

		It("that is random although an earlier release has stored one that other Shoots share", func() {
			stopBeforeInit()
			storeUID(ofRelease)
			w.finish()
			Expect(seen).To(And(Equal(w.storedUID()), HaveLen(len(ofRelease)), Not(Equal(ofRelease))))
		})

		It("under which an earlier release has made the machine, and no other", func() {
			useServerGroup()
			stopBeforeInit()
			storeUID(ofRelease)
			w.editBothShoots(func(s *gardencorev1beta1.Shoot) { s.Status.UID = ofManifest })
			Expect(w.run()).Error().To(MatchError(ContainSubstring("Remove status.uid")))
			w.editBothShoots(func(s *gardencorev1beta1.Shoot) { s.Status.UID = "" })
			w.finish()
			Expect([]string{seen, w.storedUID()}).To(HaveEach(ofRelease))
		})

		DescribeTable("in the retry of an init that has made its own", func(serverGroup bool) {
			if serverGroup {
				useServerGroup()
			}
			w.onInit(func(_ context.Context, p *bootstraptest.Process) int {
				seen = p.Machine.Files()[shootUIDPath].Content
				p.Machine.WriteFile(shootUIDPath, []byte("its-own"), 0o600)
				return 1
			})
			w.config.Init.Retry = true
			for range 2 {
				Expect(w.run()).Error().To(MatchError(handover.ErrInitFailed))
			}
			Expect(seen).To(Equal(map[bool]string{true: w.storedUID(), false: "its-own"}[serverGroup]))
		}, Entry("only if the machine depends on it", true), Entry("and otherwise keeps that", false))
	})
})
