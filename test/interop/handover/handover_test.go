// Package handover_test holds what a handover leaves on the machine against the
// upstream code that reads it.
package handover_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/extensions"
	"github.com/gardener/gardener/pkg/gardenadm"
	"github.com/gardener/gardener/pkg/utils/gardener/shootstate"
	secretsutils "github.com/gardener/gardener/pkg/utils/secrets"
	secretsmanager "github.com/gardener/gardener/pkg/utils/secrets/manager"
	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) {
	suite.MainWithGardener(m)
}

func TestHandover(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "handover against upstream")
}

const namespace = "shoot--garden--root"

var _ = Describe("What a handover leaves on the machine", Ordered, func() {
	var (
		env  *bootstraptest.Env
		read gardenadm.Resources
		root = client.ObjectKey{Namespace: namespace, Name: "root"}
	)
	// keyOf returns the key that the secrets manager gives a Shoot in this cluster.
	keyOf := func(ctx context.Context, c client.Client) []byte {
		GinkgoHelper()
		manager, err := secretsmanager.New(ctx, logr.Discard(), clock.RealClock{}, c, "test", secretsmanager.WithNamespaces(namespace))
		Expect(err).NotTo(HaveOccurred())
		secret, err := manager.Generate(ctx, &secretsutils.RSASecretConfig{Name: "ssh-keypair", Bits: 2048, UsedForSSH: true}, secretsmanager.Persist())
		Expect(err).NotTo(HaveOccurred())
		return secret.Data[secretsutils.DataKeyRSAPrivateKey]
	}

	BeforeAll(func(ctx SpecContext) {
		env = bootstraptest.New(GinkgoT(), bootstraptest.Options{Bare: true})
		env.Handle("/opt/bin/gardenadm init", func(_ context.Context, p *bootstraptest.Process) int {
			p.Machine.WriteFile("/etc/kubernetes/admin.conf", p.Machine.ServeAPI(443, http.NotFoundHandler()), 0o600)
			return 0
		})
		c, err := handover.Load(os.DirFS("../../../bootstrap/handover/testdata/manifests"))
		Expect(err).NotTo(HaveOccurred())
		env.Config.Worker, env.Config.SSH.Signers = c.Bootstrap.Worker, nil
		c.Bootstrap = env.Config
		c.Companions = append(c.Companions, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "terraform"}, StringData: map[string]string{"a": "b"}})

		steps, err := handover.NewSteps(c)
		Expect(err).NotTo(HaveOccurred())
		Expect(steps.DeployCompanions(ctx)).To(Succeed())
		Expect(steps.DeployInfrastructure(ctx)).To(Succeed())
		var infrastructure extensionsv1alpha1.Infrastructure
		Expect(env.Client.Get(ctx, root, &infrastructure)).To(Succeed())
		infrastructure.Status.Resources = []gardencorev1beta1.NamedResourceReference{
			{Name: "state", ResourceRef: autoscalingv1.CrossVersionObjectReference{APIVersion: "v1", Kind: "Secret", Name: "terraform"}},
		}
		Expect(env.Client.Status().Update(ctx, &infrastructure)).To(Succeed())

		result, err := handover.Run(ctx, c)
		Expect(err).NotTo(HaveOccurred())
		Expect(result.Connector.Close(ctx)).To(Succeed())
		dir := fstest.MapFS{}
		for path, file := range env.Machines()[0].Files() {
			if name, inside := strings.CutPrefix(path, handover.ManifestsDir+"/"); inside {
				dir[name] = &fstest.MapFile{Data: []byte(file.Content), Mode: file.Mode}
			}
		}
		read, err = gardenadm.ReadManifests(logr.Discard(), dir)
		Expect(err).NotTo(HaveOccurred())
	})

	It("is read by gardenadm, and has the ShootState that gardenadm would have made", func(ctx SpecContext) {
		garden, theirs := fake.NewClientBuilder().WithScheme(kubernetes.GardenScheme).Build(), &gardencorev1beta1.ShootState{}
		Expect(shootstate.Deploy(ctx, clock.RealClock{}, garden, env.Client, read.Shoot, namespace, true)).To(Succeed())
		Expect(garden.Get(ctx, client.ObjectKeyFromObject(read.ShootState), theirs)).To(Succeed())

		// The machines are compressed, so equal ones need not be equal bytes.
		unpacked := func(state *gardencorev1beta1.ShootState) []byte {
			spec := state.Spec.DeepCopy()
			Expect(spec.Gardener).To(HaveLen(2))
			machines, err := shootstate.UnmarshalMachineState(spec.Gardener[1].Data.Raw)
			Expect(err).NotTo(HaveOccurred())
			Expect(machines.MachineDeployments).To(And(HaveLen(2), HaveEach(HaveField("Machines", HaveLen(1)))))
			spec.Gardener[1].Data.Raw, err = json.Marshal(machines)
			Expect(err).NotTo(HaveOccurred())
			text, err := json.Marshal(spec)
			Expect(err).NotTo(HaveOccurred())
			return text
		}
		Expect(unpacked(read.ShootState)).To(MatchJSON(unpacked(theirs)))
	})

	It("restores an extension's state and what that refers to", func(ctx SpecContext) {
		infrastructure := &extensionsv1alpha1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "root"}}
		target := fake.NewClientBuilder().WithScheme(kubernetes.SeedScheme).WithObjects(infrastructure).WithStatusSubresource(infrastructure).Build()
		Expect(extensions.RestoreExtensionObjectState(ctx, target, read.ShootState, infrastructure, "Infrastructure")).To(Succeed())
		Expect(infrastructure.Status.State.Raw).To(ContainSubstring("InfrastructureState"))
		var secret corev1.Secret
		Expect(target.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "terraform"}, &secret)).To(Succeed())
		Expect(secret.Data).To(HaveKeyWithValue("a", []byte("b")))
	})

	It("makes the secrets manager keep the generated key", func(ctx SpecContext) {
		entry := read.ShootState.Spec.Gardener[0]
		var state shootstate.SecretState
		Expect(json.Unmarshal(entry.Data.Raw, &state)).To(Succeed())
		restored := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: entry.Name, Labels: entry.Labels}, Data: state.Data}
		Expect(handover.SSHKey(ctx, env.Client, namespace)).To(Equal(keyOf(ctx, fake.NewClientBuilder().WithObjects(restored).Build())))
	})

	It("finds a key that the secrets manager made", func(ctx SpecContext) {
		cluster := fake.NewClientBuilder().Build()
		key := keyOf(ctx, cluster)
		Expect(handover.SSHKey(ctx, cluster, namespace)).To(Equal(key))
		Expect(sshtarget.ParseKey(key, nil)).NotTo(BeNil())
	})
})
