package shoot_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing/fstest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/shoot"
	"github.com/gardenboot/gardenboot/flow"
)

type (
	spec = gardencorev1beta1.ShootSpec
	pool = gardencorev1beta1.Worker
)

var _ = Describe("Load", func() {
	It("derives the first control plane machine, and a Config that the handover accepts", func(ctx context.Context) {
		c := load(ctx, sampleWith(func(_ *spec, p *pool) { p.Zones = []string{"1"} })).Handover
		Expect(c.Validate()).To(Succeed())
		Expect(c.Bootstrap.Worker).To(And(HaveField("Namespace", "shoot--garden--demo"), HaveField("Spec.Pools", ConsistOf(And(
			HaveField("Name", "control-plane"), HaveField("Maximum", int32(1)), HaveField("Zones", []string{"1"}))))))
		Expect(c.DNSRecord.Spec.Name).To(Equal("api.demo.garden.local.gardener.cloud"))
		Expect(c.Companions).To(ContainElement(And(BeAssignableToTypeOf(&corev1.Secret{}), HaveField("Name", "cloudprovider"),
			HaveField("Data", HaveKeyWithValue("kubeconfig", []byte("PUT-THE-KUBECONFIG-HERE"))))))
	})

	DescribeTable("refuses a Shoot with the reason and its file",
		func(ctx context.Context, edit change, reason string) {
			Expect(shoot.Load(ctx, sampleWith(edit))).Error().To(MatchError(And(HavePrefix("shoot.yaml"), ContainSubstring(reason))))
		},
		Entry("an unknown Kubernetes version", func(s *spec, _ *pool) { s.Kubernetes.Version = "1.34.99" }, `spec.kubernetes.version: Unsupported value: "1.34.99"`),
		Entry("an unknown region", func(s *spec, _ *pool) { s.Region = "moon" }, `spec.region: Unsupported value: "moon"`),
		Entry("an unknown zone", func(_ *spec, p *pool) { p.Zones = []string{"9"} }, `zones[0]: Unsupported value: "9"`),
		Entry("networks that overlap", func(s *spec, _ *pool) { s.Networking.Pods = s.Networking.Nodes }, "pod network intersects with shoot node network"),
		Entry("several control plane machines", func(_ *spec, p *pool) { p.Minimum, p.Maximum = 3, 3 }, "only support minimum=maximum=1"),
		Entry("no control plane pool", func(_ *spec, p *pool) { p.ControlPlane = nil }, "Shoot"),
	)

	DescribeTable("refuses a directory",
		func(ctx context.Context, spoil func(fstest.MapFS), want string) {
			dir := sample()
			spoil(dir)
			Expect(shoot.Load(ctx, dir)).Error().To(MatchError(ContainSubstring(want)))
		},
		Entry("without a Shoot", func(dir fstest.MapFS) { delete(dir, "shoot.yaml") }, "hold no Shoot"),
		Entry("without a CloudProfile", func(dir fstest.MapFS) { delete(dir, "cloudprofile.yaml") }, "CloudProfile"),
		Entry("without an extension that only init needs", func(dir fstest.MapFS) {
			dir["extensions.yaml"].Data = bytes.ReplaceAll(dir["extensions.yaml"].Data, []byte("type: calico"), []byte("type: other"))
		}, "calico"),
		Entry("with a registration whose deployment is missing", func(dir fstest.MapFS) {
			dir["extensions.yaml"].Data = bytes.ReplaceAll(dir["extensions.yaml"].Data, []byte("[{name: networking-calico}]"), []byte("[{name: other}]"))
		}, "ControllerRegistration networking-calico needs one deploymentRef"),
		Entry("with a resource that is derived", func(dir fstest.MapFS) {
			dir["dns.yaml"] = &fstest.MapFile{Data: []byte("{apiVersion: extensions.gardener.cloud/v1alpha1, kind: DNSRecord, metadata: {name: a}}")}
		}, "remove this DNSRecord"),
	)

	It("names a missing Secret once", func(ctx context.Context) {
		dir := sample()
		delete(dir, "credentials.yaml")
		Expect(shoot.Load(ctx, dir)).Error().To(MatchError(MatchRegexp(`^.*garden/cloud, for the cloud, is not among the manifests: add it$`)))
	})

	Describe("gives the result of a clean directory", func() {
		var clean handover.Config
		BeforeEach(func(ctx context.Context) { clean = load(ctx, sample()).Handover })

		It("with CRLF and a byte order mark", func(ctx context.Context) {
			dir := sample()
			for _, file := range dir {
				file.Data = slices.Concat([]byte("\ufeff"), bytes.ReplaceAll(file.Data, []byte("\n"), []byte("\r\n")))
			}
			Expect(load(ctx, dir).Handover).To(BeComparableTo(clean))
		})

		It("as a projected volume", func(ctx context.Context) {
			volume := GinkgoT().TempDir()
			const version = "..2026_01_02_03_04_05.678"
			Expect(os.CopyFS(filepath.Join(volume, version), sample())).To(Succeed())
			Expect(os.Symlink(version, filepath.Join(volume, "..data"))).To(Succeed())
			for name := range sample() {
				Expect(os.Symlink("..data/"+name, filepath.Join(volume, name))).To(Succeed())
			}
			Expect(load(ctx, os.DirFS(volume)).Handover).To(BeComparableTo(clean))
		})
	})

	It("names an image override that cannot be read", func(ctx context.Context) {
		GinkgoT().Setenv("IMAGEVECTOR_OVERWRITE_COMPONENTS", filepath.Join(GinkgoT().TempDir(), "missing"))
		Expect(shoot.Load(ctx, sample())).Error().To(MatchError(ContainSubstring("$IMAGEVECTOR_OVERWRITE_COMPONENTS")))
	})

	It("tags images with the release of Gardener that it is built with", func() {
		Expect(os.ReadFile("go.mod")).To(ContainSubstring("\tgithub.com/gardener/gardener " + shoot.GardenerVersion + "\n"))
	})
})

var _ = Describe("Run", func() {
	It("refuses a Config that is not Load's, or has no cluster", func(ctx context.Context) {
		Expect(shoot.Run(ctx, shoot.Config{RESTConfig: &rest.Config{}})).Error().To(MatchError(ContainSubstring("must come from shoot.Load")))
		Expect(shoot.Run(ctx, load(ctx, sample()))).Error().To(MatchError(ContainSubstring("RESTConfig: is required")))
	})

	DescribeTable("downloads gardenadm",
		func(ctx context.Context, init handover.Init, want bool) {
			c, g := load(ctx, sample()), flow.New("test")
			c.Handover.Init = init
			shoot.AddTo(g, c)
			Expect(slices.ContainsFunc(g.Plan(), func(step flow.Step) bool { return step.Name == "Download gardenadm" })).To(Equal(want))
		},
		Entry("by default", handover.Init{}, true),
		Entry("for its init with more flags", handover.Init{Command: []string{"/opt/bin/gardenadm", "init", "-v"}}, true),
		Entry("not if one is uploaded", handover.Init{Binary: "my-build"}, false),
		Entry("not for another init", handover.Init{Command: []string{"kubeadm", "init"}}, false),
	)
})
