package bastion_test

import (
	"context"
	"errors"
	"net"
	"syscall"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("A shared Bastion", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	run := func(*bastion.Options) {}
	// To the cluster, a run that has only hung up looks like one that was killed.
	kill := func(b *bastion.Bastion) { Expect(b.Disconnect()).To(Succeed()) }
	closeWithin := func(ctx context.Context, b *bastion.Bastion, limit time.Duration) {
		GinkgoHelper()
		started := time.Now()
		Expect(b.Close(ctx)).To(Succeed())
		Expect(time.Since(started)).To(BeNumerically("<=", limit))
	}

	DescribeTable("stays until its last user closes", func(ctx SpecContext, first, second change, leaves int) {
		both := []*bastion.Bastion{w.open(ctx, first), w.open(ctx, second)}
		time.Sleep(20 * time.Second)
		Expect(w.written()).To(BeEmpty(), "using it takes no writes")
		closeWithin(cancelled(), both[leaves], 2*time.Second)
		Expect(w.bastion().Annotations[users]).To(Equal(`{"` + w.bastion().Annotations[holder] + `":"active"}`))
		Expect(reach(ctx, both[1-leaves], "machine")).To(Equal("machine"))
		closeWithin(ctx, both[1-leaves], 0)
		w.expectEmpty()
	},
		Entry("two guests, of which the one that made it ends first", guest, guest, 0, patience),
		Entry("a run that ends before its guest", run, guest, 0, patience),
		Entry("a run that took it over from a guest", guest, run, 1, patience),
		Entry("two runs, of which the later ends first", run, run, 1, patience),
	)

	It("stays for one that still waits for it to boot", func(ctx SpecContext) {
		first := w.deploy(ctx, guest)
		done := background(ctx, w.deploy(ctx, guest).Wait)
		Expect(first.Abort(ctx)).To(Succeed())
		w.provide()
		Eventually(done).Should(Receive(Succeed()))
	}, patience)

	DescribeTable("is not kept by a killed user", func(ctx SpecContext, first, second change, killed int) {
		both := []*bastion.Bastion{w.open(ctx, first), w.open(ctx, second)}
		kill(both[killed])
		closeWithin(ctx, both[1-killed], 5*time.Second)
		w.expectEmpty()
	},
		Entry("a run, and then its rerun", run, run, 0, patience),
		Entry("a run, and then a guest", run, guest, 0, patience),
		Entry("a guest of a run", run, guest, 1, patience),
	)

	DescribeTable("goes when all close at once", func(ctx SpecContext, killed int) {
		var all []*bastion.Bastion
		for range 5 {
			all = append(all, w.open(ctx, guest))
		}
		for _, b := range all[:killed] {
			kill(b)
		}
		var closing []<-chan error
		for _, b := range all[killed:] {
			closing = append(closing, background(ctx, b.Close))
		}
		for _, done := range closing {
			Expect(<-done).To(Succeed())
		}
		w.expectEmpty()
	}, Entry("all alive", 0, patience), Entry("with two killed", 2, patience))

	It("does not take an outage for a user's silence", func(ctx SpecContext) {
		first := w.open(ctx)
		w.open(ctx, guest)
		done := background(ctx, first.Close)
		time.Sleep(time.Millisecond)
		w.intercept(func(string) error { return &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED} })
		time.Sleep(10 * time.Second)
		w.intercept(nil)
		Expect(<-done).To(Succeed())
		Expect(w.bastion()).NotTo(BeNil())
	}, patience)

	It("stays after its last guest if its holder kept it", func(ctx SpecContext) {
		first, second := w.open(ctx, keep), w.open(ctx, guest)
		Expect(errors.Join(first.Close(ctx), second.Close(ctx))).To(Succeed())
		Expect(w.bastion().Annotations).NotTo(Or(HaveKey(holder), HaveKey(users)))
	}, patience)

	It("is replaced by a guest only when nobody uses it", func(ctx SpecContext) {
		Expect(w.open(ctx, keep).Close(ctx)).To(Succeed())
		user, other := w.open(ctx, guest), w.new(guest, ingress("198.51.100.7/32"))
		Expect(other.Deploy(ctx)).To(MatchError(bastion.ErrHeld))
		kill(user)
		Expect(other.Deploy(ctx)).To(Succeed())
		Expect(cidrs(w.bastion())).To(Equal([]string{"198.51.100.7/32"}))
	}, patience)

	DescribeTable("is left to a holder that is not among its users", func(ctx SpecContext, list string) {
		kill(w.open(ctx))
		w.edit(func(obj *extensionsv1alpha1.Bastion) { obj.Annotations[users] = list })
		closeWithin(ctx, w.open(ctx, guest), 0)
		Expect(w.bastion()).NotTo(BeNil())
		closeWithin(ctx, w.open(ctx), 0)
		w.expectEmpty()
	}, Entry("as in an earlier release", "", patience), Entry("since the list is damaged", "[1", patience), Entry("or null", "null", patience))

	It("serves a guest that may only read", func(ctx SpecContext) {
		w.open(ctx)
		w.intercept(func(request string) error {
			return map[string]error{"patch Bastion": apierrors.NewForbidden(schema.GroupResource{}, name, errors.New("no"))}[request]
		})
		b := w.open(ctx, guest)
		Expect(reach(ctx, b, "machine")).To(Equal("machine"))
		Expect(b.Close(ctx)).To(Succeed())
	}, patience)
})
