package bastion_test

import (
	"errors"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("DialContext", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })

	It("serves 100 machines with one login, and leaves names to the bastion", func(ctx SpecContext) {
		b := w.open(ctx)
		var all sync.WaitGroup
		for i := range 100 {
			all.Go(func() {
				defer GinkgoRecover()
				host := "machine-" + strconv.Itoa(i)
				Expect(reach(ctx, b, host)).To(Equal(host))
			})
		}
		all.Wait()
		Expect(w.server.counts().connections).To(Equal(1))
	}, patience)

	It("logs in again after the link dropped", func(ctx SpecContext) {
		b := w.open(ctx)
		w.server.dropLinks()
		Expect(reach(ctx, b, "machine")).To(Equal("machine"))
		Expect(w.server.counts().logins).To(Equal(2))
	}, patience)

	It("leaves a refusal retryable, and does not ask the cluster for each", func(ctx SpecContext) {
		b := w.open(ctx)
		var reads atomic.Int32
		w.intercept(func(string) error { reads.Add(1); return errors.New("the cluster is down too") })
		for range 100 {
			Expect(reach(ctx, b, "down")).Error().To(And(MatchError(ContainSubstring("refused")), Not(Satisfy(flow.IsPermanent))))
		}
		Expect(reads.Load()).To(BeNumerically("<", 50))
	}, patience)

	DescribeTable("says that the Bastion is gone, which stops the retries", func(ctx SpecContext, host, want string, fate func(SpecContext)) {
		b := w.open(ctx)
		fate(ctx)
		_, err := sshtarget.Wait(ctx, sshtarget.Target{Name: "m", Addrs: []string{host}},
			sshtarget.Config{User: "gardener", Signers: []ssh.Signer{w.server.imageKey}, HostKeys: sshtarget.Pinned(w.server.imageKey.PublicKey()), Via: b})
		Expect(err).To(And(MatchError(bastion.ErrGone), MatchError(ContainSubstring("through Bastion shoot--a--b/boot: it is gone: "+want))))
		Expect(ctx.Err()).To(Succeed())
	},
		Entry("deleted, and the VM hangs up", "machine", "it was deleted", func(ctx SpecContext) {
			Expect(w.raw.Delete(ctx, w.bastion())).To(Succeed())
			w.server.switchOff()
		}, patience),
		Entry("being deleted, and the VM is silent", "silent", "it is being deleted", func(ctx SpecContext) {
			w.edit(finalizer)
			Expect(w.raw.Delete(ctx, w.bastion())).To(Succeed())
		}, patience),
		Entry("replaced at the same address", "machine", "another run has replaced it", func(ctx SpecContext) {
			w.open(ctx, ingress("203.0.113.7/32"))
			w.server.dropLinks()
		}, patience),
	)

	It("works only between Wait and Disconnect", func(ctx SpecContext) {
		Expect(reach(ctx, w.new(), "machine")).Error().To(MatchError(ContainSubstring("call Wait first")))
		b := w.open(ctx)
		Expect(errors.Join(b.Disconnect(), b.Disconnect())).To(Succeed())
		Expect(reach(ctx, b, "machine")).Error().To(MatchError(net.ErrClosed))
		Expect(w.written()).To(BeEmpty())

		Expect(b.Wait(ctx)).To(Succeed())
		Expect(reach(ctx, b, "machine")).To(Equal("machine"))
	}, patience)
})
