package bastion_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The keys", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	load := func(ctx context.Context, file string, obj client.Object) {
		data, err := os.ReadFile("testdata/" + file)
		Expect(err).NotTo(HaveOccurred())
		Expect(yaml.UnmarshalStrict(data, obj)).To(Succeed())
		Expect(w.raw.Create(ctx, obj)).To(Succeed())
	}

	It("of format 1 open the Bastion that was stored with them", func(ctx SpecContext) {
		load(ctx, "secret-v1.yaml", &corev1.Secret{})
		load(ctx, "bastion-v1.yaml", &extensionsv1alpha1.Bastion{})
		b := w.deploy(ctx)
		Expect(w.written()).To(Equal([]string{"patch Bastion"}))
		w.provide()
		Expect(b.Wait(ctx)).To(Succeed())
		access, err := bastion.ReadAccess(ctx, w.client, namespace, name)
		Expect(err).NotTo(HaveOccurred())
		Expect(ssh.FingerprintSHA256(access.HostKey)).To(Equal("SHA256:RTGlv3rnEG9gwbpQEmjbqwtV8O7Wo+C0KKx+LmA7u10"))
	}, patience)

	It("of a later format are left alone", func(ctx SpecContext) {
		w.open(ctx)
		secret := w.secret()
		secret.Annotations["gardenboot/format"] = "2"
		Expect(w.raw.Update(ctx, secret)).To(Succeed())
		Expect(bastion.Open(ctx, w.client, w.options())).Error().To(MatchError(ContainSubstring(secretName + ` has the format "2"`)))
		Expect(w.written()).To(BeEmpty())
	}, patience)

	Context("show in no error, log or status", func() {
		var (
			seen    *lines
			private [][]byte
		)
		BeforeEach(func() { seen, private = &lines{}, nil })
		observed := func(ctx context.Context) context.Context {
			return logr.NewContext(flow.WithStatus(ctx, seen.add), funcr.New(func(_, args string) { seen.add(args) }, funcr.Options{Verbosity: 10}))
		}
		quoted := func(data ...[]byte) (text string) {
			for _, d := range data {
				private = append(private, d)
				text += fmt.Sprintf("rejected %q and %s ", d, base64.StdEncoding.EncodeToString(d))
			}
			return text
		}
		expectHidden := func(err error) {
			GinkgoHelper()
			Expect(err).To(MatchError(ContainSubstring("rejected")))
			seen.add(err.Error())
			for _, data := range private {
				Expect(seen.String()).NotTo(ContainSubstring(base64.StdEncoding.EncodeToString(data)))
				_, key, _ := strings.Cut(string(data), "-----BEGIN")
				Expect(seen.String()).NotTo(ContainSubstring(strings.Split(key, "\n")[3]))
			}
		}

		DescribeTable("when the API server quotes them", func(ctx SpecContext, rejected string) {
			answers := []func(string) error{func(text string) error { return apierrors.NewInternalError(errors.New(text)) }, errors.New}
			c := interceptor.NewClient(w.client, interceptor.Funcs{
				Create: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
					if obj.GetName() != rejected {
						return c.Create(ctx, obj)
					}
					answer := answers[0]
					answers = answers[1:]
					if secret, ok := obj.(*corev1.Secret); ok {
						return answer(quoted(secret.Data["client-key"], secret.Data["host-key"]))
					}
					return answer(quoted(obj.(*extensionsv1alpha1.Bastion).Spec.UserData))
				},
			})
			_, err := bastion.Open(observed(ctx), c, w.options())
			Expect(seen.String()).To(ContainSubstring("rejected"))
			expectHidden(err)
		}, Entry("for the Secret", secretName, patience), Entry("for the Bastion", name, patience))

		It("when the cloud quotes the user data", func(ctx SpecContext) {
			b := w.deploy(observed(ctx))
			w.edit(finalizer)
			w.edit(failed(quoted(w.bastion().Spec.UserData), "ERR_CONFIGURATION_PROBLEM"))
			expectHidden(b.Wait(observed(ctx)))

			done := background(observed(ctx), b.Close)
			Eventually(seen.String).Should(ContainSubstring("held by"))
			w.edit(func(obj *extensionsv1alpha1.Bastion) { obj.Status.LastOperation.Type = "Delete" })
			var err error
			Eventually(done, "7m", "1s").Should(Receive(&err))
			expectHidden(err)
		}, patience)
	})
})
