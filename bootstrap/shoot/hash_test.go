package shoot_test

import (
	"context"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/Masterminds/semver/v3"
	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	workercontroller "github.com/gardener/gardener/extensions/pkg/controller/worker"
	"github.com/gardener/gardener/imagevector"
	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig"
	"github.com/gardener/gardener/pkg/component/extensions/worker"
	"github.com/gardener/gardener/pkg/gardenadm"
	admission "github.com/gardener/gardener/pkg/gardenadm/admission"
	imageutils "github.com/gardener/gardener/pkg/utils/imagevector"
	secretsfake "github.com/gardener/gardener/pkg/utils/secrets/manager/fake"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
)

// handOver runs the handover on fakes. It returns the hash of the pool that was
// deployed, and the directory that reached the machine.
func handOver(ctx context.Context, c handover.Config) (string, fs.FS) {
	GinkgoHelper()
	env := bootstraptest.New(GinkgoT(), bootstraptest.Options{Bare: true})
	env.Handle("/opt/bin/gardenadm init", func(_ context.Context, p *bootstraptest.Process) int {
		p.Machine.WriteFile("/etc/kubernetes/admin.conf", p.Machine.ServeAPI(443, http.NotFoundHandler()), 0o600)
		return 0
	})
	// Generating a key would take longer than all the rest.
	pair, keyFile := new(corev1.Secret), "../handover/testdata/keypair-v1.yaml"
	text, err := os.ReadFile(keyFile)
	Expect(err).NotTo(HaveOccurred())
	Expect(yaml.Unmarshal(text, pair)).To(Succeed())
	pair.Namespace = ""
	deployed := c.Bootstrap.Worker
	c.Bootstrap, c.Companions = env.Config, append(c.Companions, pair)
	c.Bootstrap.Worker = deployed
	result, err := handover.Run(ctx, c)
	Expect(err).NotTo(HaveOccurred())
	Expect(result.Connector.Close(ctx)).To(Succeed())

	synced := fstest.MapFS{}
	for path, file := range env.Machines()[0].Files() {
		if name, inside := strings.CutPrefix(path, handover.ManifestsDir+"/"); inside {
			synced[name] = &fstest.MapFile{Data: []byte(file.Content), Mode: file.Mode}
		}
	}
	cluster, err := extensionscontroller.GetCluster(ctx, env.Client, deployed.Namespace)
	Expect(err).NotTo(HaveOccurred())
	return hashOfControlPlane(ctx, env.Client, client.ObjectKeyFromObject(deployed), cluster), synced
}

func hashOfControlPlane(ctx context.Context, c client.Reader, key client.ObjectKey, cluster *extensionscontroller.Cluster) string {
	GinkgoHelper()
	var stored extensionsv1alpha1.Worker
	Expect(c.Get(ctx, key, &stored)).To(Succeed())
	i := slices.IndexFunc(stored.Spec.Pools, func(p extensionsv1alpha1.WorkerPool) bool { return p.Name == "control-plane" })
	hash, err := workercontroller.WorkerPoolHash(stored.Spec.Pools[i], cluster, nil, nil)
	Expect(err).NotTo(HaveOccurred())
	return hash
}

// hashOfInit derives the Worker as gardenadm init does: for all pools, and with
// the full OperatingSystemConfig, which Load does not use.
func hashOfInit(ctx context.Context, dir fs.FS) string {
	GinkgoHelper()
	const namespace = metav1.NamespaceSystem
	read, err := gardenadm.ReadManifests(GinkgoLogr, dir)
	Expect(err).NotTo(HaveOccurred())
	Expect(read.ShootState).NotTo(BeNil())
	Expect(admission.RunAdmissionChain(ctx, GinkgoLogr, &read)).To(Succeed())
	s, version := read.Shoot.Spec, semver.MustParse(read.Shoot.Spec.Kubernetes.Version)

	c := fake.NewClientBuilder().WithScheme(kubernetes.SeedScheme).Build()
	for _, name := range []string{"ca", "ca-kubelet"} {
		Expect(c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})).To(Succeed())
	}
	images, err := imageutils.FindImages(imagevector.Containers(), []string{imagevector.ContainerImageNamePauseContainer, imagevector.ContainerImageNameGardenerNodeAgent})
	Expect(err).NotTo(HaveOccurred())
	config := operatingsystemconfig.New(GinkgoLogr, c, secretsfake.New(c, namespace), &operatingsystemconfig.Values{
		Namespace: namespace, KubernetesVersion: version, Workers: s.Provider.Workers,
		InitValues: operatingsystemconfig.InitValues{APIServerURL: "https://api.example"},
		OriginalValues: operatingsystemconfig.OriginalValues{
			Images: images, MachineTypes: read.CloudProfile.Spec.MachineTypes, PrimaryIPFamily: s.Networking.IPFamilies[0],
			KubeletConfig: s.Kubernetes.Kubelet, KubeProxyConfig: s.Kubernetes.KubeProxy, KubeProxyEnabled: helper.KubeProxyEnabled(s.Kubernetes.KubeProxy),
			NodeLocalDNSEnabled: helper.IsNodeLocalDNSEnabled(s.SystemComponents), Sysctls: helper.GetGlobalSysctls(read.Shoot), SSHAccessEnabled: true,
		},
	}, 0, 0, 0)
	Expect(config.Deploy(ctx)).To(Succeed())
	configs := config.WorkerPoolNameToOperatingSystemConfigsMap()
	for _, pool := range configs {
		pool.Init.SecretName = new("user-data")
	}
	Expect(worker.New(GinkgoLogr, c, &worker.Values{
		Namespace: namespace, Name: "demo", Workers: s.Provider.Workers, KubernetesVersion: version, KubeletConfig: s.Kubernetes.Kubelet,
		MachineTypes: read.CloudProfile.Spec.MachineTypes, NodeLocalDNSEnabled: helper.IsNodeLocalDNSEnabled(s.SystemComponents),
		WorkerPoolNameToOperatingSystemConfigsMap: configs,
	}, 0, 0, 0).Deploy(ctx)).To(Succeed())
	return hashOfControlPlane(ctx, c, client.ObjectKey{Namespace: namespace, Name: "demo"}, &extensionscontroller.Cluster{Shoot: read.Shoot, CloudProfile: read.CloudProfile})
}

var _ = Describe("The control plane pool", Ordered, ContinueOnFailure, func() {
	var seen []string
	kubelet := func(config gardencorev1beta1.KubeletConfig) change {
		return func(s *spec, _ *pool) { s.Kubernetes.Kubelet = &config }
	}

	DescribeTable("has the hash that init computes from the synced directory, and no other Shoot's",
		func(ctx context.Context, edit change) {
			deployed, synced := handOver(ctx, load(ctx, sampleWith(edit)).Handover)
			Expect(deployed).To(Equal(hashOfInit(ctx, synced)))
			Expect(seen).NotTo(ContainElement(deployed))
			seen = append(seen, deployed)
		},
		Entry("as in the sample", func(*spec, *pool) {}),
		Entry("with a version that admission completes", func(s *spec, _ *pool) { s.Kubernetes.Version = "1.36" }),
		Entry("with a Kubernetes version of its own", func(_ *spec, p *pool) { p.Kubernetes = &gardencorev1beta1.WorkerKubernetes{Version: new("1.33.0")} }),
		Entry("with another machine type", func(_ *spec, p *pool) { p.Machine.Type = "large" }),
		Entry("with another image", func(_ *spec, p *pool) { p.Machine.Image.Version = new("2.0.0") }),
		Entry("with a volume", func(_ *spec, p *pool) { p.Volume = &gardencorev1beta1.Volume{VolumeSize: "50Gi"} }),
		Entry("with a zone and a larger volume", func(_ *spec, p *pool) {
			p.Zones, p.Volume = []string{"2"}, &gardencorev1beta1.Volume{VolumeSize: "60Gi"}
		}),
		Entry("with reserved CPU", kubelet(gardencorev1beta1.KubeletConfig{KubeReserved: &gardencorev1beta1.KubeletConfigReserved{CPU: new(resource.MustParse("0.5"))}})),
		Entry("with hard evictions", kubelet(gardencorev1beta1.KubeletConfig{EvictionHard: &gardencorev1beta1.KubeletConfigEviction{MemoryAvailable: new("200Mi")}})),
		Entry("with a CPU manager policy", kubelet(gardencorev1beta1.KubeletConfig{CPUManagerPolicy: new("static")})),
		Entry("with a kubelet of its own", func(_ *spec, p *pool) {
			p.Kubernetes = &gardencorev1beta1.WorkerKubernetes{Kubelet: &gardencorev1beta1.KubeletConfig{
				KubeReserved: &gardencorev1beta1.KubeletConfigReserved{Memory: new(resource.MustParse("2Gi"))},
			}}
		}),
		Entry("with node-local DNS beside IPVS", func(s *spec, _ *pool) {
			s.SystemComponents = &gardencorev1beta1.SystemComponents{NodeLocalDNS: &gardencorev1beta1.NodeLocalDNS{Enabled: true}}
			s.Kubernetes.KubeProxy = &gardencorev1beta1.KubeProxyConfig{Mode: new(gardencorev1beta1.ProxyModeIPVS)}
		}),
		Entry("updated in place", func(_ *spec, p *pool) { p.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate) }),
	)
})
