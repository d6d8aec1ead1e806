package handover_test

import (
	"context"
	"encoding/pem"
	"net/http/httptest"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

// addField is a mutating webhook that sets a field in the providerConfig.
func addField(_ context.Context, request admission.Request) admission.Response {
	var obj unstructured.Unstructured
	if err := obj.UnmarshalJSON(request.Object.Raw); err != nil {
		return admission.Denied(err.Error())
	}
	if err := unstructured.SetNestedField(obj.Object, "by the webhook", "spec", "providerConfig", "added"); err != nil {
		return admission.Denied(err.Error())
	}
	changed, err := obj.MarshalJSON()
	if err != nil {
		return admission.Denied(err.Error())
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, changed)
}

var _ = Describe("A field that a webhook adds", Label("real", "namespaces"), Ordered, ContinueOnFailure, func() {
	var land *landscape.Landscape
	BeforeAll(func(ctx SpecContext) {
		var err error
		land, err = landscape.Start(ctx, landscape.Options{})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(land.Close)
	})

	DescribeTable("is no difference in a rerun, and hides none",
		func(ctx context.Context, operations ...admissionv1.OperationType) {
			s := newSite(ctx, land, 1)
			server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(addField)})
			DeferCleanup(server.Close)
			hook := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: s.shoot.Name}, Webhooks: []admissionv1.MutatingWebhook{{
				Name: "add.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
				ClientConfig: admissionv1.WebhookClientConfig{
					URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
				},
				NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": s.shoot.Namespace}},
				Rules: []admissionv1.RuleWithOperations{{Operations: operations, Rule: admissionv1.Rule{
					APIGroups: []string{"extensions.gardener.cloud"}, APIVersions: []string{"*"}, Resources: []string{"workers", "infrastructures"},
				}}},
			}}}
			Expect(land.Client.Create(ctx, hook)).To(Succeed())
			DeferCleanup(func(ctx context.Context) error { return land.Client.Delete(ctx, hook) })

			c := s.config()
			deploy := func() error {
				steps, err := handover.NewSteps(c)
				Expect(err).NotTo(HaveOccurred())
				if err := steps.Preflight(ctx); err != nil {
					return err
				}
				Expect(steps.DeployCompanions(ctx)).To(Succeed())
				Eventually(func() (*extensionsv1alpha1.Infrastructure, error) {
					probe := c.Infrastructure.DeepCopy()
					probe.Name = "probe"
					return probe, land.Client.Create(ctx, probe, client.DryRunAll)
				}, "1m").Should(HaveField("Spec.ProviderConfig.Raw", ContainSubstring("by the webhook")))
				Expect(steps.DeployInfrastructure(ctx)).To(Succeed())
				machines, err := steps.BootstrapConfig(ctx)
				Expect(err).NotTo(HaveOccurred())
				worker, err := bootstrap.NewWorker(machines)
				Expect(err).NotTo(HaveOccurred())
				return worker.Deploy(ctx)
			}
			Expect(deploy()).To(Succeed())
			Expect(deploy()).To(Succeed())

			c.Bootstrap.Worker.Spec.Pools[0].Maximum++
			Expect(deploy()).To(And(MatchError(bootstrap.ErrWorkerDiffers), MatchError(ContainSubstring("].maximum"))))
			var workers extensionsv1alpha1.WorkerList
			Expect(land.Client.List(ctx, &workers, client.InNamespace(s.shoot.Namespace))).To(Succeed())
			Expect(workers.Items).To(ConsistOf(And(
				HaveField("Generation", BeEquivalentTo(1)), HaveField("Spec.ProviderConfig.Raw", ContainSubstring("by the webhook")))))
		},
		Entry("if the webhook sees every write", admissionv1.Create, admissionv1.Update),
		Entry("if it sees only new objects", admissionv1.Create),
	)
})
