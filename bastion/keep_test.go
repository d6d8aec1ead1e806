package bastion_test

import (
	"context"
	"errors"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("A kept Bastion", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	roles := map[string]change{"run": func(*bastion.Options) {}, "guest": guest}
	keepOnFailure := func(o *bastion.Options) { o.KeepOnFailure = true }
	elsewhere := ingress("198.51.100.7/32")
	expectKept := func(ctx context.Context, kept bool) {
		GinkgoHelper()
		if !kept {
			w.expectEmpty()
			return
		}
		Expect(bastion.List(ctx, w.client, namespace)).To(ConsistOf(And(HaveField("Kept", true), HaveField("Holder", ""))))
		Expect(w.bastion().Annotations).NotTo(HaveKey(users))
		Expect(w.secret()).NotTo(BeNil())
	}

	// In an order, K and O open the keeper and the other, k and o close them,
	// and x kills the keeper.
	for _, order := range []string{"KOko", "KOok", "OKko", "OKok", "OKxo", "KkOo", "KxOo"} {
		for _, keeper := range []string{"run", "guest"} {
			for _, other := range []string{"run", "guest"} {
				laterRun := other == "run" && (order == "KkOo" || order == "KxOo")
				kept := keeper == "guest" || !laterRun
				It(fmt.Sprintf("of a %s, beside a %s in the order %s, stays: %t", keeper, other, order, kept), func(ctx SpecContext) {
					var k, o *bastion.Bastion
					for _, step := range order {
						switch step {
						case 'K':
							k = w.open(ctx, roles[keeper], keep)
						case 'O':
							o = w.open(ctx, roles[other])
						case 'k':
							Expect(k.Close(ctx)).To(Succeed())
						case 'o':
							Expect(o.Close(ctx)).To(Succeed())
						case 'x':
							Expect(k.Disconnect()).To(Succeed())
						}
					}
					expectKept(ctx, kept)
				}, patience)
			}
		}
	}

	It("of a guest outlasts a run that keeps it too, and the run after that", func(ctx SpecContext) {
		Expect(w.open(ctx, guest, keep).Close(ctx)).To(Succeed())
		Expect(w.open(ctx, keep).Close(ctx)).To(Succeed())
		Expect(w.open(ctx).Close(ctx)).To(Succeed())
		expectKept(ctx, true)
		Expect(bastion.Remove(ctx, w.client, namespace, name)).To(Succeed())
		w.expectEmpty()
	}, patience)

	DescribeTable("that is replaced for another address", func(ctx SpecContext, keeper, other string, kept bool) {
		Expect(w.open(ctx, roles[keeper], keep).Close(ctx)).To(Succeed())
		first := w.bastion().UID
		b := w.open(ctx, roles[other], elsewhere)
		Expect(w.bastion().UID).NotTo(Equal(first))
		Expect(b.Close(ctx)).To(Succeed())
		expectKept(ctx, kept)
	},
		Entry(nil, "guest", "guest", true, patience), Entry(nil, "guest", "run", true, patience),
		Entry(nil, "run", "guest", true, patience), Entry(nil, "run", "run", false, patience),
	)

	It("of an earlier release, which has only lost its holder, is still kept after a guest has replaced it", func(ctx SpecContext) {
		Expect(w.open(ctx).Disconnect()).To(Succeed())
		w.edit(func(obj *extensionsv1alpha1.Bastion) {
			delete(obj.Annotations, holder)
			delete(obj.Annotations, users)
		})
		expectKept(ctx, true)
		Expect(w.open(ctx, guest, elsewhere).Close(ctx)).To(Succeed())
		expectKept(ctx, true)
	}, patience)

	DescribeTable("after a failure beside another run stays until a run succeeds", func(ctx SpecContext, role string) {
		failing, other := w.open(ctx, roles[role], keepOnFailure), w.open(ctx)
		Expect(errors.Join(failing.Abort(ctx), other.Close(ctx))).To(Succeed())
		expectKept(ctx, true)
		Expect(w.open(ctx, keepOnFailure).Close(ctx)).To(Succeed())
		w.expectEmpty()
	}, Entry(nil, "run", patience), Entry(nil, "guest", patience))
})
