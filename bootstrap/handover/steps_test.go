package handover_test

import (
	"context"
	"os"
	"testing/fstest"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Steps", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })

	It("each work alone and twice, with nothing kept in memory", func() {
		w.config.Init.Before = []handover.Task{shellTask("Install", "install it")}
		w.Handle("install it", bootstraptest.Reply(""))
		twice := func(step func(*handover.Steps, context.Context) error) {
			GinkgoHelper()
			Expect(step(w.steps(), w.ctx)).To(Succeed())
			Expect(step(w.steps(), w.ctx)).To(Succeed())
		}
		twice((*handover.Steps).Preflight)
		twice((*handover.Steps).DeployCompanions)
		twice((*handover.Steps).DeployInfrastructure)
		machines, err := w.steps().BootstrapConfig(w.ctx)
		Expect(err).NotTo(HaveOccurred())
		conn, err := bootstrap.Run(w.ctx, machines)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Disconnect)
		Expect(w.steps().ChooseMachine(w.ctx, conn.Machines())).To(Equal(conn.Machines()[0]))
		twice(func(s *handover.Steps, ctx context.Context) error { return s.DeployDNSRecord(ctx, conn) })
		twice((*handover.Steps).ScaleDown)
		twice((*handover.Steps).Migrate)
		twice(func(s *handover.Steps, ctx context.Context) error { return s.SyncManifests(ctx, conn) })
		twice(func(s *handover.Steps, ctx context.Context) error { return s.Init(ctx, conn) })
		Expect(w.steps().FetchKubeconfig(w.ctx, conn)).To(BeEquivalentTo(kubeconfig))
		Expect(w.Commands()).To(HaveExactElements(HaveField("String()", "install it"), HaveField("Job", "handover-init")))
		Expect(w.steps().Init(w.ctx, nil)).To(MatchError(bootstrap.ErrNotReady))
	})

	It("name every wrong field", func() {
		c := w.config
		c.Bootstrap.Client, c.Bootstrap.SSH.User, c.Timeout = nil, "a'b", -1
		c.Companions = []client.Object{
			nil, (*corev1.Secret)(nil), &corev1.Pod{}, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "other", Name: "a"}},
			&corev1.Secret{ObjectMeta: named("a")}, &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "b"}},
		}
		c.Infrastructure.Spec.Type, c.DNSRecord.Spec.Name = "", ""
		c.Init = handover.Init{Before: []handover.Task{{}}, Env: []string{"hunter2"}, Command: []string{""}}
		_, err := handover.NewSteps(c)
		Expect(err).To(MatchError(handover.ErrInvalidConfig))
		Expect(err.Error()).To(Equal(`invalid handover.Config:
  Bootstrap.Client: is required
  Bootstrap.SSH.User: is no name that the generated user data can create
  Companions[0]: must be a Namespace, Cluster, Secret or ConfigMap
  Companions[1]: must be a Namespace, Cluster, Secret or ConfigMap
  Companions[2]: must be a Namespace, Cluster, Secret or ConfigMap
  Companions[3]: Secret other/a must be in the Worker's namespace, "shoot--garden--root"
  Companions[4]: Secret shoot--garden--root/a is there twice
  Companions[5]: Cluster b must be named like the Worker's namespace, "shoot--garden--root"
  Infrastructure.Spec.Type: is required
  DNSRecord.Spec.Name: is required
  Init.Before[0]: needs a Name, a Run and no negative Timeout
  Init.Env[0]: is not NAME=value
  Init.Command: names no program
  Timeout: is negative`))
		Expect(handover.Run(w.ctx, handover.Config{})).Error().To(MatchError(ContainSubstring("Bootstrap.Worker: is required")))
	})

	DescribeTable("refuse before the first write",
		func(spoil func(), want string) {
			spoil()
			w.forbidWrites()
			_, err := w.run()
			Expect(err).To(MatchError(ContainSubstring(want)))
			Expect(err.Error()).NotTo(ContainSubstring("unexpected write"))
		},
		Entry("a cluster that Gardener manages", func() {
			w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "garden"}}, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "gardenlet"}})
		}, "Gardener manages it"),
		Entry("a Bastion without ingress", func() { w.config.Bootstrap.Bastion.Ingress = nil }, "Bastion.Ingress"),
		Entry("no Cluster", func() { w.config.Companions = w.config.Companions[:1] }, "needs Cluster shoot--garden--root, which is neither"),
		Entry("misspelt credentials", func() { w.config.DNSRecord.Spec.SecretRef.Name = "typo" }, "root-external needs Secret shoot--garden--root/typo"),
		Entry("user data without its key", func() {
			ref := &w.config.Bootstrap.Worker.Spec.Pools[0].UserDataSecretRef
			ref.Name, ref.Key = "cloudprovider", "typo"
		}, `the pool "control-plane" needs the key "typo"`),
		Entry("a kubeconfig file in no directory", func() { w.config.KubeconfigFile += "/missing" }, "the kubeconfig could not be kept"),
		Entry("missing manifests", func() { w.config.Manifests = os.DirFS("testdata/missing") }, "read the manifests"),
		Entry("a shootstate.yaml among them", func() { w.config.Manifests = fstest.MapFS{"shootstate.yaml": {}} }, "remove or rename it"),
	)
})
