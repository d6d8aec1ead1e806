package handover_test

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"
	"testing/fstest"

	"github.com/Masterminds/semver/v3"
	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	workercontroller "github.com/gardener/gardener/extensions/pkg/controller/worker"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/shoot"
)

// edit changes the sample's Shoot. Each part is YAML that is put over what is there.
type edit struct{ spec, pool, status string }

// shootDir returns examples/shoot with the edits made.
func shootDir(edits ...edit) fstest.MapFS {
	GinkgoHelper()
	examples, dir := os.DirFS("../../../examples/shoot"), fstest.MapFS{}
	names, err := fs.Glob(examples, "*.yaml")
	Expect(err).NotTo(HaveOccurred())
	for _, name := range names {
		data, err := fs.ReadFile(examples, name)
		Expect(err).NotTo(HaveOccurred())
		dir[name] = &fstest.MapFile{Data: data}
	}
	var s gardencorev1beta1.Shoot
	Expect(yaml.Unmarshal(dir["shoot.yaml"].Data, &s)).To(Succeed())
	for _, e := range edits {
		Expect(yaml.UnmarshalStrict([]byte("{"+e.spec+"}"), &s.Spec)).To(Succeed())
		Expect(yaml.UnmarshalStrict([]byte("{"+e.pool+"}"), &s.Spec.Provider.Workers[0])).To(Succeed())
		Expect(yaml.UnmarshalStrict([]byte("{"+e.status+"}"), &s.Status)).To(Succeed())
	}
	dir["shoot.yaml"].Data, err = yaml.Marshal(s)
	Expect(err).NotTo(HaveOccurred())
	return dir
}

// derive has Gardener's code derive the Worker, and compute its pool's hash. To
// that it adds the fields that the clouds' extensions add.
func derive(ctx context.Context, dir fs.FS) (handover.Config, string) {
	GinkgoHelper()
	c, err := shoot.Load(ctx, dir)
	Expect(err).NotTo(HaveOccurred())
	pool := c.Handover.Bootstrap.Worker.Spec.Pools[0]
	ofTheCloud, err := json.Marshal([]any{pool.ProviderConfig, pool.Volume, pool.DataVolumes})
	Expect(err).NotTo(HaveOccurred())
	extra := []string{string(ofTheCloud)}
	hash, err := workercontroller.WorkerPoolHash(pool, &extensionscontroller.Cluster{Shoot: &gardencorev1beta1.Shoot{}}, extra, extra)
	Expect(err).NotTo(HaveOccurred())
	return c.Handover, hash
}

// validateSaved checks dir with a Worker that was saved into it.
func validateSaved(dir fstest.MapFS, worker *extensionsv1alpha1.Worker) error {
	GinkgoHelper()
	worker = worker.DeepCopy()
	worker.SetGroupVersionKind(extensionsv1alpha1.SchemeGroupVersion.WithKind("Worker"))
	text, err := yaml.Marshal(worker)
	Expect(err).NotTo(HaveOccurred())
	dir["saved-worker.yaml"] = &fstest.MapFile{Data: text}
	c, err := handover.Load(dir)
	Expect(err).NotTo(HaveOccurred())
	return c.Validate()
}

var wouldReplace = And(MatchError(handover.ErrInvalidConfig), MatchError(ContainSubstring("would replace the machines")))

var _ = DescribeTableSubtree("An edit of the Shoot is refused exactly if Gardener's pool hash changes", func(base edit) {
	Context("", Ordered, ContinueOnFailure, func() {
		var (
			env      *bootstraptest.Env
			saved    *extensionsv1alpha1.Worker
			original string
			changes  int
		)
		onFakes := func(c handover.Config) handover.Config {
			worker := c.Bootstrap.Worker
			c.Bootstrap, c.Init.Retry = env.Config, true
			c.Bootstrap.Worker = worker
			return c
		}
		BeforeAll(func(ctx context.Context) {
			env = bootstraptest.New(GinkgoT(), bootstraptest.Options{Bare: true})
			env.Handle("/opt/bin/gardenadm init", bootstraptest.Exit(1, "no space left"))
			var c handover.Config
			c, original = derive(ctx, shootDir(base))
			saved = c.Bootstrap.Worker.DeepCopy()
			// Generating a key would take longer than all the rest.
			text, err := os.ReadFile("../../../bootstrap/handover/testdata/keypair-v1.yaml")
			Expect(err).NotTo(HaveOccurred())
			pair := new(corev1.Secret)
			Expect(yaml.Unmarshal(text, pair)).To(Succeed())
			pair.Namespace = ""
			c.Companions = append(c.Companions, pair)
			Expect(handover.Run(ctx, onFakes(c))).Error().To(MatchError(handover.ErrInitFailed))
		})
		AfterAll(func() { Expect(changes).NotTo(BeZero()) })

		DescribeTable("beside a saved Worker, and in a retry of init", func(ctx context.Context, e edit) {
			edited, hash := derive(ctx, shootDir(base, e))
			Expect(edited.Validate()).To(Succeed())
			Expect(validateSaved(shootDir(base, e), edited.Bootstrap.Worker)).To(Succeed())

			want := Succeed()
			// The hash of a pool that is updated in place leaves the machine type out, which cannot change.
			if hash != original || edited.Bootstrap.Worker.Spec.Pools[0].MachineType != saved.Spec.Pools[0].MachineType {
				want = wouldReplace
				changes++
			}
			Expect(validateSaved(shootDir(base, e), saved)).To(want)
			steps, err := handover.NewSteps(onFakes(edited))
			Expect(err).NotTo(HaveOccurred())
			Expect(steps.Preflight(ctx)).To(want)
		},
			Entry("nothing", edit{}),
			Entry("the minor version", edit{spec: `kubernetes: {version: "1.36"}`}),
			Entry("the pool's own version", edit{pool: `kubernetes: {version: 1.33.0}`}),
			Entry("the machine type", edit{pool: `machine: {type: large}`}),
			Entry("the image", edit{pool: `machine: {image: {version: 2.0.0}}`}),
			Entry("the image's version, shortened", edit{pool: `machine: {image: {version: "1.0"}}`}),
			Entry("the volume's size", edit{pool: `volume: {size: 60Gi}`}),
			Entry("the volume's encryption", edit{pool: `volume: {size: 50Gi, encrypted: true}`}),
			Entry("a data volume", edit{pool: `volume: {size: 50Gi}, dataVolumes: [{name: etcd, size: 10Gi}]`}),
			Entry("the CRI, to its default", edit{pool: `cri: {name: containerd}`}),
			Entry("the providerConfig", edit{pool: `providerConfig: {iops: 3000}`}),
			Entry("reserved CPU", edit{spec: `kubernetes: {kubelet: {kubeReserved: {cpu: "0.5"}}}`}),
			Entry("reserved memory", edit{spec: `kubernetes: {kubelet: {kubeReserved: {memory: 2Gi}}}`}),
			Entry("reserved PIDs", edit{spec: `kubernetes: {kubelet: {kubeReserved: {pid: 10k}}}`}),
			Entry("reserved storage", edit{spec: `kubernetes: {kubelet: {kubeReserved: {ephemeralStorage: 1Gi}}}`}),
			Entry("eviction by memory", edit{spec: `kubernetes: {kubelet: {evictionHard: {memoryAvailable: 200Mi}}}`}),
			Entry("eviction by disk", edit{spec: `kubernetes: {kubelet: {evictionHard: {imageFSAvailable: 1%, imageFSInodesFree: 2%, nodeFSAvailable: 3%, nodeFSInodesFree: 4%}}}`}),
			Entry("the CPU manager's policy", edit{spec: `kubernetes: {kubelet: {cpuManagerPolicy: static}}`}),
			Entry("the pool's own kubelet", edit{pool: `kubernetes: {kubelet: {maxPods: 100}}`}),
			Entry("the number of Pods", edit{spec: `kubernetes: {kubelet: {maxPods: 100}}`}),
			Entry("node-local DNS", edit{spec: `systemComponents: {nodeLocalDNS: {enabled: true}}`}),
			Entry("kube-proxy's mode", edit{spec: `kubernetes: {kubeProxy: {mode: IPVS}}`}),
			Entry("the update strategy", edit{pool: `updateStrategy: AutoInPlaceUpdate`}),
			Entry("a label", edit{pool: `labels: {team: a}`}),
		)
	})
},
	Entry("with a volume and node-local DNS", edit{spec: `systemComponents: {nodeLocalDNS: {enabled: true}}`, pool: `volume: {size: 50Gi}`}),
	Entry("with Kubernetes 1.33", edit{spec: `kubernetes: {version: 1.33.0}`}),
	Entry("for a pool that is updated in place", edit{pool: `updateStrategy: AutoInPlaceUpdate`}),
)

// Admission lets none of these through with the sample's CloudProfile, or sets
// them aside, so the name comes from Gardener's function alone.
var _ = DescribeTable("A saved Worker is refused if Gardener's name for its pool changes with", func(ctx context.Context, e edit) {
	base := edit{pool: `volume: {size: 50Gi}, cri: {name: containerd}`}
	nameIn := func(dir fstest.MapFS) string {
		var s gardencorev1beta1.Shoot
		Expect(yaml.Unmarshal(dir["shoot.yaml"].Data, &s)).To(Succeed())
		var rotation *gardencorev1beta1.ShootCredentialsRotation
		if s.Status.Credentials != nil {
			rotation = s.Status.Credentials.Rotation
		}
		return operatingsystemconfig.Key(semver.MustParse(s.Spec.Kubernetes.Version), rotation, &s.Spec.Provider.Workers[0], false, nil, nil)
	}
	Expect(nameIn(shootDir(base, e))).NotTo(Equal(nameIn(shootDir(base))))
	c, _ := derive(ctx, shootDir(base))
	Expect(validateSaved(shootDir(base, e), c.Bootstrap.Worker)).To(wouldReplace)
},
	Entry("the CRI", edit{pool: `cri: {name: other}`}),
	Entry("the volume's type", edit{pool: `volume: {type: fast}`}),
	Entry("the image's name", edit{pool: `machine: {image: {name: other}}`}),
	Entry("a rotation of the CAs", edit{status: `credentials: {rotation: {certificateAuthorities: {phase: Completed, lastInitiationTime: "2026-01-01T00:00:00Z"}}}`}),
	Entry("a rotation of the service account key", edit{status: `credentials: {rotation: {serviceAccountKey: {phase: Completed, lastInitiationTime: "2026-01-01T00:00:00Z"}}}`}),
)
