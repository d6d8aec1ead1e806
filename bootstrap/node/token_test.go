package node_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/node"
)

var _ = Describe("A JoinToken", func() {
	var c client.WithWatch
	BeforeEach(func() { c = fake.NewClientBuilder().Build() })
	admin := &rest.Config{
		Host: "https://192.0.2.1:6443", BearerToken: "the-administrator's",
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte("ca"), CertData: []byte("cert"), KeyData: []byte("key")},
	}
	secrets := func(ctx context.Context) []corev1.Secret {
		GinkgoHelper()
		var list corev1.SecretList
		Expect(c.List(ctx, &list, client.InNamespace("kube-system"))).To(Succeed())
		return list.Items
	}

	It("is stored with an end, gives a kubeconfig without the administrator's login, and can be revoked", func(ctx context.Context) {
		token, err := node.NewJoinToken(ctx, c, time.Hour, node.KubeadmJoinGroup)
		Expect(err).NotTo(HaveOccurred())
		Expect(secrets(ctx)).To(ConsistOf(And(HaveField("Name", "bootstrap-token-"+token.ID), HaveField("Type", corev1.SecretTypeBootstrapToken))))
		data := secrets(ctx)[0].Data
		Expect(time.Parse(time.RFC3339, string(data["expiration"]))).To(BeTemporally("~", time.Now().Add(time.Hour), 10*time.Minute))
		Expect(data["auth-extra-groups"]).To(BeEquivalentTo(node.KubeadmJoinGroup))

		kubeconfig, err := token.Kubeconfig(admin)
		Expect(err).NotTo(HaveOccurred())
		Expect(clientcmd.RESTConfigFromKubeConfig(kubeconfig)).To(Equal(&rest.Config{
			Host: admin.Host, BearerToken: token.ID + "." + string(data["token-secret"]), TLSClientConfig: rest.TLSClientConfig{CAData: admin.CAData},
		}))

		Expect(token.Revoke(ctx, c)).To(Succeed())
		Expect(token.Revoke(ctx, c)).To(Succeed())
		Expect(secrets(ctx)).To(BeEmpty())
	})

	It("does not show its secret when it is printed", func(ctx context.Context) {
		token, err := node.NewJoinToken(ctx, c, time.Hour)
		Expect(err).NotTo(HaveOccurred())
		asJSON, err := json.Marshal(token)
		Expect(err).NotTo(HaveOccurred())
		printed := fmt.Sprintf("%v %+v %#v %s", token, &token, token, asJSON)
		Expect(printed).To(And(ContainSubstring(token.ID), Not(ContainSubstring(string(secrets(ctx)[0].Data["token-secret"])))))
	})

	It("is not shown by a webhook that quotes it", func(ctx context.Context) {
		var secret string
		quoting := interceptor.NewClient(c, interceptor.Funcs{Create: func(_ context.Context, _ client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
			secret = string(obj.(*corev1.Secret).Data["token-secret"])
			sent, _ := json.Marshal(obj)
			return apierrors.NewForbidden(corev1.Resource("secrets"), obj.GetName(), errors.New("denied: "+secret+string(sent)))
		}})
		_, err := node.NewJoinToken(ctx, quoting, time.Hour)
		Expect(err).To(MatchError(And(ContainSubstring("denied"), Not(ContainSubstring(secret)))))
		Expect(strings.Count(err.Error(), "[hidden]")).To(Equal(2), "plainly and in base64")
	})

	It("is made once although an answer is lost", func(ctx context.Context) {
		lossy := interceptor.NewClient(c, interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
			if err := c.Create(ctx, obj); err != nil {
				return err
			}
			return io.ErrUnexpectedEOF
		}})
		token, err := node.NewJoinToken(ctx, lossy, time.Hour)
		Expect(err).NotTo(HaveOccurred())
		Expect(secrets(ctx)).To(ConsistOf(HaveField("Name", "bootstrap-token-"+token.ID)))
	})

	It("needs a lifetime, and groups that the API server accepts", func(ctx context.Context) {
		Expect(node.NewJoinToken(ctx, c, 0)).Error().To(MatchError(ContainSubstring("lifetime")))
		Expect(node.NewJoinToken(ctx, c, time.Hour, "system:masters")).Error().To(MatchError(ContainSubstring("system:masters")))
		Expect(secrets(ctx)).To(BeEmpty())
		Expect(node.JoinToken{}.Kubeconfig(admin)).Error().To(MatchError(ContainSubstring("NewJoinToken")))
	})
})

var _ = DescribeTable("Name",
	func(m bootstrap.Machine, want string) { Expect(node.Name(m)).To(Equal(want)) },
	Entry("of a self-managed machine", metal(), "metal-1"),
	Entry("of one with a host name", bootstrap.Machine{Name: "a", SelfManaged: true, Addresses: addresses("Hostname", "Rack-1.example")}, "rack-1.example"),
	Entry("of a Worker's machine without one", bootstrap.Machine{Name: "a", Addresses: addresses("InternalIP", "192.0.2.1")}, ""),
)
