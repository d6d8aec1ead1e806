package diagnose_test

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("A secret in a log", suite.FakeClock, func() {
	var w *world
	BeforeEach(func(ctx context.Context) {
		w = newWorld(ctx)
		Expect(w.up(ctx, found)).To(Succeed())
	})

	archived := func(ctx context.Context, log string) string {
		w.addPod(ctx, w.namespace, "mcm", log)
		_, files := w.archive(ctx)
		return files["pods/"+w.namespace+"/mcm/main.log"]
	}

	DescribeTable("is hidden whole", func(ctx context.Context, known, log, want string) {
		w.options.Secrets = []string{known}
		Expect(archived(ctx, log)).To(Equal(want))
	},
		Entry("if it is a quoted password with spaces and commas", "", `{"password": "my horse, stapled", "user": "me"}`, `{"password": "[hidden]", "user": "me"}`),
		Entry("if it is quoted with a remark, and then alone", "", `token="abc123xyz (expired)"; refused abc123xyz`, `token="[hidden]"; refused [hidden]`),
		Entry("if it is part of a URL", "wJal/K7MD+bPx", "GET /?sig="+url.QueryEscape("wJal/K7MD+bPx"), "GET /?sig=[hidden]"),
		Entry("if it is not UTF-8", "caf\xe9-au-lait", "denied: caf\xe9-au-lait", "denied: [hidden]"),
	)

	It("is hidden if a List on the machine holds it", func(ctx context.Context) {
		w.Handle("find", bootstraptest.Reply("kind: List\nitems:\n- {kind: ConfigMap, data: {a: not base64}}\n- {kind: Secret, stringData: {a: open-sesame}}\n"+
			"---\nkind: SecretList\nitems:\n- stringData: {a: abracadabra}\n"))
		Expect(archived(ctx, "tried open-sesame and abracadabra")).To(Equal("tried [hidden] and [hidden]"))
	})

	Context("that is a credential in another namespace", func() {
		BeforeEach(func(ctx context.Context) {
			w.create(ctx,
				&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "cloud"}, Data: map[string][]byte{"key": []byte("open-sesame")}},
				&extensionsv1alpha1.Infrastructure{ObjectMeta: w.meta("root"), Spec: extensionsv1alpha1.InfrastructureSpec{
					DefaultSpec: extensionsv1alpha1.DefaultSpec{Type: "local"}, Region: "local", SecretRef: corev1.SecretReference{Namespace: "default", Name: "cloud"},
				}})
		})

		It("is hidden", func(ctx context.Context) {
			Expect(archived(ctx, "tried open-sesame")).To(Equal("tried [hidden]"))
		})

		It("leaves only the summary if its Secret may not be read", func(ctx context.Context) {
			w.options.Bootstrap.Client = interceptor.NewClient(w.Client, interceptor.Funcs{
				Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, o ...client.GetOption) error {
					if key.Namespace == "default" {
						return apierrors.NewForbidden(corev1.Resource("secrets"), key.Name, errors.New("RBAC"))
					}
					return c.Get(ctx, key, obj, o...)
				},
			})
			report, files := w.archive(ctx)
			Expect(slices.Collect(maps.Keys(files))).To(ConsistOf("summary.txt", "summary.json"))
			Expect(report.Missing).To(ConsistOf(ContainSubstring("Secret default/cloud")))
		})
	})
})
