package bastion_test

import (
	"encoding/json"
	"fmt"
	"net/netip"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("A tool", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })

	It("lists our Bastions and no others", func(ctx SpecContext) {
		w.open(ctx)
		w.deploy(ctx, func(o *bastion.Options) { o.Namespace = "elsewhere" })
		Expect(w.raw.Create(ctx, &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "foreign"}})).To(Succeed())

		Expect(bastion.List(ctx, w.client, "")).To(HaveExactElements(HaveField("Namespace", "elsewhere"), HaveField("Namespace", namespace)))
		Expect(bastion.List(ctx, w.client, namespace)).To(Equal([]bastion.Info{{
			Namespace: namespace, Name: name, Type: "local", Holder: w.bastion().Annotations[holder],
			Phase: "Create Succeeded", Host: "127.0.0.1", Ingress: []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24")},
		}}))
	}, patience)

	It("removes one whoever holds it, with its keys", func(ctx SpecContext) {
		w.open(ctx)
		Expect(bastion.Remove(ctx, w.client, namespace, name)).To(Succeed())
		w.expectEmpty()
		Expect(bastion.Remove(ctx, w.client, namespace, name)).To(Succeed())
		Expect(bastion.ReadAccess(ctx, w.client, namespace, name)).Error().To(MatchError(bastion.ErrGone))
	}, patience)

	It("reads the access, which prints without its key", func(ctx SpecContext) {
		w.open(ctx, func(o *bastion.Options) { o.User = "core" })
		access, err := bastion.ReadAccess(ctx, w.client, namespace, name)
		Expect(err).NotTo(HaveOccurred())
		Expect(access.ClientKey).To(Equal(w.secret().Data["client-key"]))
		Expect(access.HostKey).To(Equal(w.server.ssh.HostKey()))
		Expect(fmt.Sprintf("%+v", access)).To(Equal(fmt.Sprintf("core@127.0.0.1:%d", port)))
		Expect(json.Marshal(access)).NotTo(ContainSubstring("ClientKey"))
		Expect(w.written()).To(BeEmpty())
	}, patience)
})
