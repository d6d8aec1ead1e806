package handover_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing/fstest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func (w *world) givenCluster() *extensionsv1alpha1.Cluster {
	for _, obj := range w.config.Companions {
		if cluster, ok := obj.(*extensionsv1alpha1.Cluster); ok {
			return cluster
		}
	}
	return nil
}

func (w *world) editShoot(edit func(*gardencorev1beta1.Shoot)) {
	GinkgoHelper()
	var shoot gardencorev1beta1.Shoot
	raw := &w.givenCluster().Spec.Shoot.Raw
	Expect(json.Unmarshal(*raw, &shoot)).To(Succeed())
	edit(&shoot)
	var err error
	*raw, err = json.Marshal(shoot)
	Expect(err).NotTo(HaveOccurred())
}

func enlarge(shoot *gardencorev1beta1.Shoot) {
	shoot.Spec.Provider.Workers[0].Volume = &gardencorev1beta1.Volume{VolumeSize: "100Gi"}
}

var _ = Describe("With gardenadm's init", suite.FakeClock, func() {
	var w *world
	var pool *extensionsv1alpha1.WorkerPool
	BeforeEach(func() {
		w = newWorld()
		pool = &w.config.Bootstrap.Worker.Spec.Pools[0]
	})

	DescribeTable("a run is refused before anything is made, and without a cluster too, if init would",
		func(spoil func(), want string) {
			spoil()
			w.forbidWrites()
			refusal := And(MatchError(handover.ErrInvalidConfig), MatchError(ContainSubstring(want)))
			Expect(w.run()).Error().To(refusal)
			Expect(w.config.Validate()).To(refusal)

			w.useOwnInit()
			Expect(w.config.Validate()).To(Succeed())
		},
		Entry("replace a pool without the node agent's name", func() { pool.NodeAgentSecretName = nil }, "has no nodeAgentSecretName. Leave the Worker out and let bootstrap/shoot"),
		Entry("replace a pool with a made-up one", func() { pool.NodeAgentSecretName = new("mine") }, `"mine", which Gardener did not compute`),
		Entry("remove a pool that the Shoot lacks", func() { w.config.Bootstrap.Worker.Spec.Pools[1].Name = "other" }, "is not among the Shoot's workers"),
		Entry("change the update strategy", func() { pool.UpdateStrategy = new(gardencorev1beta1.AutoInPlaceUpdate) }, "another updateStrategy"),
		Entry("change the machine type", func() { pool.MachineType = "large" }, "another machine type"),
		Entry("change the image", func() { pool.MachineImage.Version = "2.0.0" }, "another machine image"),
		Entry("take 1.20.0 for 1.2", func() {
			w.config.Manifests, pool.MachineImage.Version = nil, "1.20.0"
			w.editShoot(func(shoot *gardencorev1beta1.Shoot) {
				shoot.Spec.Provider.Workers[0].Machine.Image.Version = new("1.2")
			})
		}, "another machine image"),
		Entry("enlarge the volume", func() { w.editShoot(enlarge) }, "other volumes"),
		Entry("go to another Kubernetes version", func() {
			w.editShoot(func(shoot *gardencorev1beta1.Shoot) { shoot.Spec.Kubernetes.Version = "1.35" })
		}, "did not compute from this Shoot"),
		Entry("read another Shoot than the Cluster's", func() {
			text, err := fs.ReadFile(w.config.Manifests, "shoot.yaml")
			Expect(err).NotTo(HaveOccurred())
			w.config.Manifests = fstest.MapFS{"shoot.yaml": {Data: bytes.ReplaceAll(text, []byte("1.34.3"), []byte("1.35.0"))}}
		}, "did not compute from this Shoot"),
		Entry("read another Shoot, with a field of a newer Gardener", func() {
			text, err := fs.ReadFile(w.config.Manifests, "shoot.yaml")
			Expect(err).NotTo(HaveOccurred())
			edited := strings.NewReplacer("1.34.3", "1.35.0", "\nspec:\n", "\nspec:\n  ofANewerGardener: 1\n").Replace(string(text))
			w.config.Manifests = fstest.MapFS{"shoot.yaml": {Data: []byte(edited)}}
		}, "did not compute from this Shoot"),
		Entry("move the machines", func() { pool.Zones = []string{"local-b"} }, "zones"),
		Entry("scale the pool down", func() { pool.Minimum, pool.Maximum = 4, 4 }, "more machines than the Shoot allows"),
		Entry("turn sshd off", func() {
			w.editShoot(func(shoot *gardencorev1beta1.Shoot) {
				shoot.Spec.Provider.WorkersSettings = &gardencorev1beta1.WorkersSettings{SSHAccess: &gardencorev1beta1.SSHAccess{}}
			})
		}, "sshAccess.enabled to true"),
		Entry("replace the login's key", func() { w.config.SkipMigration = true }, "migrate, or log in as another user"),
	)

	DescribeTable("the command is recognised, and its program found,", func(program string, command ...string) {
		w.config.Init.Command, pool.NodeAgentSecretName = command, nil
		Expect(w.config.Validate()).To(MatchError(ContainSubstring("would replace the machines")))
		Expect(w.config.Init.Program()).To(Equal(program))
	},
		Entry("with a flag before init", "/opt/bin/gardenadm", "/opt/bin/gardenadm", "--log-level", "debug", "init"),
		Entry("behind env", "/opt/bin/gardenadm", "env", "X=1", "/opt/bin/gardenadm", "init"),
		Entry("behind sudo and timeout", "gardenadm", "sudo", "-E", "timeout", "1h", "gardenadm", "init"),
		Entry("in a script", "/opt/bin/gardenadm", "sh", "-c", `cd /var/lib/gardenadm&&"/opt/bin/gardenadm" 'init'|tee log`),
		Entry("in a script's variable", "/opt/bin/gardenadm", "bash", "-ec", "G=/opt/bin/gardenadm\n$G init;"),
		Entry("under a release's name", "/tmp/gardenadm-linux-amd64", "/tmp/gardenadm-linux-amd64", "init"),
	)

	It("manifests in JSON that only refer to a CloudProfile lack one", func() {
		w.config.Manifests = fstest.MapFS{
			"project.json": {Data: []byte(`{"kind": "Project"}`)},
			"shoot.json":   {Data: []byte(`{"kind": "Shoot", "spec": {"cloudProfile": {"kind": "CloudProfile", "name": "local"}}}`)},
		}
		Expect(w.config.Validate()).To(MatchError(ContainSubstring("needs a CloudProfile, which the manifests lack")))
	})

	It("a wrapper script counts only if the caller says so", func() {
		w.config.Init.Command, pool.NodeAgentSecretName = []string{"/opt/found.sh", "init", "-d", handover.ManifestsDir}, nil
		Expect(w.config.Validate()).To(Succeed())
		w.config.Init.RunsGardenadm = true
		Expect(w.config.Validate()).To(MatchError(ContainSubstring("would replace the machines")))
	})

	It("a name from another release of Gardener can be let through", func() {
		pool.NodeAgentSecretName, w.config.Init.SkipChecks = new("gardener-node-agent-control-plane-v2"), []string{"node-agent-name"}
		Expect(w.config.Validate()).To(Succeed())
	})

	It("a retry is refused, also as a single step, if the Shoot no longer fits the migrated Worker", func() {
		w.failInit()
		machines, err := w.steps().BootstrapConfig(w.ctx)
		Expect(err).NotTo(HaveOccurred())
		conn, err := bootstrap.Attach(w.ctx, machines)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Disconnect)
		w.editShoot(enlarge)
		pool.Volume, w.config.Init.Retry = &extensionsv1alpha1.Volume{Size: "100Gi"}, true
		w.forbidWrites()
		refusal := MatchError(And(ContainSubstring("other volumes"), ContainSubstring("down --all")))
		Expect(w.run()).Error().To(refusal)
		Expect(w.steps().SyncManifests(w.ctx, conn)).To(refusal)
		Expect(w.steps().Init(w.ctx, conn)).To(refusal)
		Expect(w.inits()).To(HaveLen(1))
	})

	It("the key that the node agent will authorize is offered beside the caller's, and is in the ShootState", func() {
		w.finish()
		pair := sample[corev1.Secret]("keypair-v1.yaml")
		c, err := w.steps().BootstrapConfig(w.ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(c.SSH.Signers).To(HaveLen(2))
		Expect(c.SSH.Signers[0]).To(BeIdenticalTo(w.Config.SSH.Signers[0]))
		Expect(strings.TrimSpace(string(ssh.MarshalAuthorizedKey(c.SSH.Signers[1].PublicKey())))).To(BeEquivalentTo(pair.Data["id_rsa.pub"]))
		Expect(w.steps().ShootState(w.ctx)).To(HaveField("Spec.Gardener", ContainElement(
			HaveField("Labels", HaveKeyWithValue("secrets-manager-use-data-for-name", "ssh-keypair")))))
	})

	It("a plain Secret named ssh-keypair reaches the ShootState as the Shoot's key", func() {
		w = newEmptyWorld()
		w.create(&corev1.Secret{ObjectMeta: named("ssh-keypair"), Data: sample[corev1.Secret]("keypair-v1.yaml").Data})
		w.finish()
		Expect(w.steps().ShootState(w.ctx)).To(HaveField("Spec.Gardener", ContainElement(And(
			HaveField("Name", "ssh-keypair"), HaveField("Labels", HaveKeyWithValue("secrets-manager-use-data-for-name", "ssh-keypair"))))))
	})

	It("a local program is uploaded in place of the machine's", func() {
		w.config.Init.Binary = filepath.Join(GinkgoT().TempDir(), "gardenadm")
		Expect(w.config.Validate()).To(MatchError(ContainSubstring("find the init program to upload")))
		Expect(os.WriteFile(w.config.Init.Binary, []byte("my build"), 0o600)).To(Succeed())
		w.finish()
		Expect(w.Machines()[0].Files()).To(HaveKeyWithValue("/opt/bin/gardenadm", And(HaveField("Content", "my build"), HaveField("Mode", os.FileMode(0o755)))))
	})
})

var _ = Describe("The Cluster", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	deployed := func() *extensionsv1alpha1.Cluster {
		GinkgoHelper()
		Expect(w.steps().DeployCompanions(w.ctx)).To(Succeed())
		cluster := new(extensionsv1alpha1.Cluster)
		Expect(w.Client.Get(w.ctx, client.ObjectKey{Name: namespace}, cluster)).To(Succeed())
		return cluster
	}

	It("gets Gardener's defaults, by which a Bastion chooses its machine", func() {
		var profile gardencorev1beta1.CloudProfile
		Expect(json.Unmarshal(deployed().Spec.CloudProfile.Raw, &profile)).To(Succeed())
		Expect(profile.Spec.MachineTypes).To(ConsistOf(And(HaveField("Architecture", new("amd64")), HaveField("Usable", new(true)))))
		Expect(profile.Spec.MachineImages[0].Versions[0].Architectures).To(ConsistOf("amd64"))
	})

	It("keeps what another writer has filled in, and is not written again", func() {
		prepared := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
		prepared.Spec.Shoot.Raw = []byte(`{"spec": {"region": "old", "ofANewerGardener": 1, "kubernetes": {"version": "1.34.3"},
			"provider": {"workers": [{"name": "control-plane", "machine": {"architecture": "arm64"}}]}}, "status": {"uid": "theirs"}}`)
		w.create(prepared)
		w.editShoot(func(shoot *gardencorev1beta1.Shoot) { shoot.Spec.Kubernetes.Version = "1.34" })

		raw := deployed().Spec.Shoot.Raw
		var shoot gardencorev1beta1.Shoot
		Expect(json.Unmarshal(raw, &shoot)).To(Succeed())
		Expect(shoot).To(And(HaveField("Spec.Region", "local"), HaveField("Spec.Kubernetes.Version", "1.34.3"), HaveField("Status.UID", BeEquivalentTo("theirs"))))
		Expect(shoot.Spec.Provider.Workers[0].Machine).To(And(HaveField("Type", "small"), HaveField("Architecture", new("arm64"))))
		Expect(raw).To(ContainSubstring(`"ofANewerGardener":1`))
		w.forbidWrites()
		deployed()
	})
})
