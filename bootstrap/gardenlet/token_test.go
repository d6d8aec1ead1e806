package gardenlet

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gardenboot/gardenboot/flow"
)

var _ = Describe("the bootstrap token", func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	in := func(d time.Duration) string { return time.Now().Add(d).Format(time.RFC3339) }

	It("is valid for a day", func(ctx context.Context) {
		Expect(w.deploy(ctx)).To(Equal(Created))
		token := w.token(ctx)
		Expect(token.Type).To(BeEquivalentTo("bootstrap.kubernetes.io/token"))
		Expect(tokenIn(token)).To(MatchRegexp(`^` + strings.TrimPrefix(tokenName, "bootstrap-token-") + `\.[a-z0-9]{16}$`))
		Expect(time.Parse(time.RFC3339, string(token.Data["expiration"]))).To(BeTemporally("~", time.Now().Add(24*time.Hour), 10*time.Minute))
	})

	It("is named after the shoot for a self-hosted one", func(ctx context.Context) {
		w.config.Gardenlet.Name, w.config.Gardenlet.Spec.Config = "self-hosted-shoot-seed-1", raw(``)
		Expect(w.deploy(ctx)).To(Equal(Created))
		Expect(string(w.token(ctx).Data["description"])).To(HaveSuffix(" garden/self-hosted-shoot-seed-1."))
	})

	DescribeTable("on a rerun",
		func(ctx context.Context, key, value string, kept bool) {
			Expect(w.deploy(ctx)).To(Equal(Created))
			old := w.token(ctx)
			old.Data[key] = []byte(value)
			Expect(w.garden.Update(ctx, old)).To(Succeed())

			Expect(w.deploy(ctx)).To(Equal(Completed))
			same := tokenIn(w.token(ctx)) == tokenIn(old)
			Expect(same).To(Equal(kept))
			Expect(w.bootstrap(ctx).BearerToken).To(Equal(tokenIn(w.token(ctx))))
			Expect(time.Parse(time.RFC3339, string(w.token(ctx).Data["expiration"]))).To(BeTemporally(">", time.Now().Add(time.Hour)))
		},
		Entry("is kept with hours left", "expiration", in(3*time.Hour), true),
		Entry("is replaced with minutes left", "expiration", in(30*time.Minute), false),
		Entry("is replaced when expired", "expiration", in(-time.Hour), false),
		Entry("is replaced without an end", "expiration", "", false),
		Entry("is replaced when malformed", "token-secret", "short", false),
		Entry("is replaced when it cannot authenticate", "usage-bootstrap-authentication", "false", false),
	)

	It("does not take the place of another with the same ID", func(ctx context.Context) {
		other := secretAt("kube-system", tokenName)
		other.Type, other.Data = corev1.SecretTypeBootstrapToken, map[string][]byte{"description": []byte("kubeadm join")}
		Expect(w.garden.Create(ctx, other)).To(Succeed())
		Expect(w.deploy(ctx)).Error().To(MatchError(ContainSubstring(tokenName + " has the name that Gardener derives from this Gardenlet, but was made for something else")))
		Expect(w.writes).To(BeEmpty())
	})

	DescribeTable("is not in the status or the error when a webhook quotes the request",
		func(ctx context.Context, refused string) {
			var quoted, shown []string
			w.refuse = func(write string, obj any) error {
				if write != refused {
					return nil
				}
				body, err := json.Marshal(obj)
				Expect(err).NotTo(HaveOccurred())
				secret := &corev1.Secret{}
				Expect(json.Unmarshal(body, secret)).To(Succeed())
				value := append(secret.Data["token-secret"], secret.Data["kubeconfig"]...)
				quoted = append(quoted, string(value), base64.StdEncoding.EncodeToString(value))
				if len(quoted) == 2 {
					return apierrors.NewInternalError(errors.New(string(body) + string(value)))
				}
				return apierrors.NewBadRequest(string(body) + string(value))
			}
			_, err := w.deploy(flow.WithStatus(ctx, func(line string) { shown = append(shown, line) }))

			Expect(err).To(And(Satisfy(apierrors.IsBadRequest), MatchError(ContainSubstring("[hidden]"))))
			Expect(shown).To(ContainElement(And(HavePrefix("retrying"), ContainSubstring("[hidden]"))))
			for _, secret := range quoted {
				words := strings.Fields(secret)
				Expect(append(shown, err.Error())).To(HaveEach(Not(ContainSubstring(words[len(words)-1]))))
			}
		},
		Entry("in the garden", "create "+tokenName),
		Entry("in the target", "apply Secret"),
	)

	It("is hidden wherever it starts in a base64 text", func() {
		const secret = "0123456789abcdef"
		for _, before := range []string{"", "a", "ab"} {
			encoded := base64.StdEncoding.EncodeToString([]byte(before + secret + "\n"))
			rest := strings.Replace(hide("abcdef."+secret, errors.New(encoded)).Error(), "[hidden]", "", 1)
			Expect(len(rest)).To(BeNumerically("<=", 12), "of %q", encoded)
		}
		Expect(hide("abcdef."+secret, io.EOF)).To(BeIdenticalTo(io.EOF))
	})
})
