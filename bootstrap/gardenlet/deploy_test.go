package gardenlet

import (
	"context"
	"errors"
	"io"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	operatorv1alpha1 "github.com/gardener/gardener/pkg/apis/operator/v1alpha1"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/flow"
)

var _ = Describe("Deploy", func() {
	var w *world
	BeforeEach(func() { w = newWorld() })

	allWrites := []string{"create " + tokenName, "create garden", "apply Secret", "apply ConfigMap", "apply Job", "apply Deployment"}
	certify := func(ctx context.Context, name string) {
		GinkgoHelper()
		Expect(w.target.Create(ctx, secretAt("garden", name))).To(Succeed())
	}
	useTag := func(tag string) {
		w.config.Gardenlet.Spec.Deployment.Image = &seedmanagementv1alpha1.Image{Tag: &tag}
	}

	It("makes the token, the namespace and the chart's objects, with the Deployment last", func(ctx context.Context) {
		given := w.config.Gardenlet.DeepCopy()
		Expect(w.deploy(ctx)).To(Equal(Created))

		Expect(w.writes).To(Equal(allWrites))
		Expect(w.config.Gardenlet).To(Equal(given))
		Expect(get(ctx, w.target, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "garden"}}).Labels).To(Equal(map[string]string{"gardener.cloud/role": "garden"}))
		Expect(get(ctx, w.target, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "late"}}).Annotations).To(HaveKeyWithValue("kubernetes", "v1.34.3"))
		Expect(w.deployment(ctx).Annotations).To(Equal(map[string]string{"gardenboot/format": "1", "gardenboot/images": "registry.example/gardenlet:default"}))
		Expect(w.deployment(ctx).Spec.Replicas).To(HaveValue(BeEquivalentTo(2)))
		Expect(w.bootstrap(ctx)).To(And(
			HaveField("Host", "https://garden.example"), HaveField("CAData", BeEquivalentTo("garden CA")), HaveField("BearerToken", tokenIn(w.token(ctx)))))
	})

	It("finishes after a failure at any write, with one token", func(ctx context.Context) {
		for _, failing := range allWrites {
			w = newWorld()
			broken := errors.New("broken")
			w.refuse = func(write string, _ any) error { return map[string]error{failing: broken}[write] }
			Expect(w.deploy(ctx)).Error().To(MatchError(broken), failing)
			first := w.writes

			w.refuse = nil
			Expect(w.deploy(ctx)).To(Equal(Created), failing)
			Expect(append(first, w.writes...)).To(HaveEach(Not(HavePrefix("update"))))
			Expect(w.bootstrap(ctx).BearerToken).To(Equal(tokenIn(w.token(ctx))))
			Expect(w.deployment(ctx).Spec.Template.Spec.Containers).To(HaveLen(1))
		}
	})

	It("rides out a link that drops", func(ctx context.Context) {
		dropped := map[string]bool{}
		w.refuse = func(write string, _ any) error {
			defer func() { dropped[write] = true }()
			return map[bool]error{false: io.ErrUnexpectedEOF}[dropped[write]]
		}
		Expect(w.deploy(ctx)).To(Equal(Created))
		Expect(w.writes).To(Equal(allWrites))
	})

	It("names the cluster, the object and the missing right", func(ctx context.Context) {
		w.refuse = func(write string, _ any) error {
			return map[string]error{"apply ConfigMap": apierrors.NewForbidden(corev1.Resource("configmaps"), "c", errors.New("no"))}[write]
		}
		Expect(w.deploy(ctx)).Error().To(And(Satisfy(apierrors.IsForbidden),
			MatchError(MatchRegexp(`^deploy the gardenlet seed-1: in the target cluster: apply ConfigMap garden/config-\w+: .*needs the right`))))
	})

	It("lets the gardenlet reach a garden in its own cluster", func(ctx context.Context) {
		Expect(w.target.Create(ctx, &operatorv1alpha1.Garden{ObjectMeta: metav1.ObjectMeta{Name: "g"}})).To(Succeed())
		Expect(w.deploy(ctx)).To(Equal(Created))
		Expect(w.deployment(ctx).Spec.Template.Labels).To(HaveKeyWithValue("networking.resources.gardener.cloud/to-virtual-garden-kube-apiserver-tcp-443", "allowed"))
	})

	It("makes no token if the target still holds the gardenlet's certificate", func(ctx context.Context) {
		certify(ctx, "gardenlet-kubeconfig")
		Expect(w.garden.Create(ctx, &gardencorev1beta1.Seed{ObjectMeta: metav1.ObjectMeta{Name: "seed-1"}})).To(Succeed())
		Expect(w.deploy(ctx)).To(Equal(Created))
		Expect(w.writes).To(Equal([]string{"create garden", "apply ConfigMap", "apply Job", "apply Deployment"}))
	})

	It("gives a registered Seed a new gardenlet only when forced", func(ctx context.Context) {
		Expect(w.garden.Create(ctx, &gardencorev1beta1.Seed{ObjectMeta: metav1.ObjectMeta{Name: "seed-1"}})).To(Succeed())
		Expect(w.deploy(ctx)).Error().To(And(MatchError(ErrWrongTarget), MatchError(ContainSubstring("gardener.cloud/operation=force-redeploy"))))
		Expect(w.writes).To(BeEmpty())

		w.config.Gardenlet.Annotations = map[string]string{"gardener.cloud/operation": "force-redeploy"}
		Expect(w.deploy(ctx)).To(Equal(Created))
	})

	It("needs the Seed's backup Secret", func(ctx context.Context) {
		w.config.Gardenlet.Spec.Config = raw(`seedConfig: {spec: {ingress: {domain: seed.example}, backup: {credentialsRef: {apiVersion: v1, kind: Secret, namespace: garden, name: backup}}}}`)
		Expect(w.deploy(ctx)).Error().To(MatchError(ContainSubstring("Secret garden/backup, which seedConfig.spec.backup.credentialsRef names, does not exist")))
		Expect(w.writes).To(BeEmpty())

		Expect(w.garden.Create(ctx, secretAt("garden", "backup"))).To(Succeed())
		Expect(w.deploy(ctx)).To(Equal(Created))
	})

	Context("where a gardenlet was deployed", func() {
		BeforeEach(func(ctx context.Context) { Expect(w.deploy(ctx)).To(Equal(Created)) })

		It("corrects and completes one without a certificate", func(ctx context.Context) {
			token := w.bootstrap(ctx).BearerToken
			Expect(w.target.Delete(ctx, secretAt("garden", "gardenlet-kubeconfig-bootstrap"))).To(Succeed())
			useTag("corrected")

			Expect(w.deploy(ctx)).To(Equal(Completed))
			Expect(w.bootstrap(ctx).BearerToken).To(Equal(token))
			Expect(imagesOf(w.deployment(ctx))).To(Equal("registry.example/gardenlet:corrected"))
		})

		DescribeTable("leaves it alone",
			func(ctx context.Context, change func(context.Context)) {
				change(ctx)
				Expect(w.garden.Delete(ctx, w.token(ctx))).To(Succeed())
				useTag("older")
				Expect(w.deploy(ctx)).To(Equal(LeftAlone))
				Expect(w.writes).To(BeEmpty())
			},
			Entry("once it has its certificate", func(ctx context.Context) { certify(ctx, "gardenlet-kubeconfig") }),
			Entry("if its certificate is where it was told then, and not where the Config says now", func(ctx context.Context) {
				certify(ctx, "gardenlet-kubeconfig")
				w.config.Gardenlet.Spec.Config = raw(`{seedConfig: {spec: {ingress: {domain: seed.example}}}, gardenClientConnection: {kubeconfigSecret: {name: other}}}`)
			}),
			Entry("after an upgrade, even with its certificate gone", func(ctx context.Context) {
				deployment := w.deployment(ctx)
				deployment.Spec.Template.Spec.Containers[0].Image = "registry.example/gardenlet:newer"
				Expect(w.target.Update(ctx, deployment)).To(Succeed())
			}),
			Entry("if someone else deployed it", func(ctx context.Context) {
				deployment := w.deployment(ctx)
				deployment.Annotations, deployment.Spec.Template.Spec.Volumes = nil, nil
				Expect(w.target.Update(ctx, deployment)).To(Succeed())
			}),
			Entry("if a later release deployed it", func(ctx context.Context) {
				deployment := w.deployment(ctx)
				deployment.Annotations["gardenboot/format"] = "2"
				Expect(w.target.Update(ctx, deployment)).To(Succeed())
			}),
		)

		It("refuses to deploy another Seed's", func(ctx context.Context) {
			w.config.Gardenlet.Name = "seed-2"
			Expect(w.deploy(ctx)).Error().To(And(MatchError(ErrWrongTarget), MatchError(ContainSubstring(`serves the Seed "seed-1"`))))
			Expect(w.writes).To(BeEmpty())
		})

		It("does not count on one that is being deleted", func(ctx context.Context) {
			deployment := w.deployment(ctx)
			deployment.Finalizers = []string{"foregroundDeletion"}
			Expect(w.target.Update(ctx, deployment)).To(Succeed())
			Expect(w.target.Delete(ctx, deployment)).To(Succeed())
			Expect(w.deploy(ctx)).Error().To(MatchError(ContainSubstring("Deployment garden/gardenlet is being deleted")))
		})
	})
})

var _ = Describe("AddTo", func() {
	It("names its tasks after the Gardenlet, and checks the Config that Prepare leaves", func(ctx context.Context) {
		c := validConfig()
		c.Prepare = func(_ context.Context, c *Config) error {
			c.Gardenlet.Name, c.Timeout = "changed", -time.Second
			return nil
		}
		g := flow.New("test")
		AddTo(g, c)
		Expect(g.Plan()).To(HaveExactElements(HaveField("Name", "Deploy gardenlet seed-1"), HaveField("Name", "Wait for gardenlet seed-1")))
		_, err := g.Run(ctx, flow.Options{})
		Expect(err).To(And(MatchError(ErrInvalidConfig), MatchError(ContainSubstring("Timeout is negative"))))
		Expect(c.Gardenlet.Name).To(Equal("seed-1"))
	})

	It("fails with Prepare's error", func(ctx context.Context) {
		g := flow.New("test")
		AddTo(g, Config{Prepare: func(context.Context, *Config) error { return io.ErrClosedPipe }})
		_, err := g.Run(ctx, flow.Options{})
		Expect(err).To(MatchError(io.ErrClosedPipe))
	})
})
