package bastion_test

import (
	"context"
	"errors"
	"net"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

type dialerFunc func(ctx context.Context, network, addr string) (net.Conn, error)

func (f dialerFunc) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	return f(ctx, network, addr)
}

var _ = Describe("Wait", suite.FakeClock, func() {
	var (
		w      *world
		status *lines
	)
	BeforeEach(func() { w, status = newWorld(), &lines{} })
	start := func(ctx context.Context, b *bastion.Bastion) <-chan error {
		return background(flow.WithStatus(ctx, status.add), b.Wait)
	}
	address := func(ingress *corev1.LoadBalancerIngress) func(*extensionsv1alpha1.Bastion) {
		return func(obj *extensionsv1alpha1.Bastion) { succeeded(obj); obj.Status.Ingress = ingress }
	}

	It("retries the image's host key, never trusts it, and ends at the login", func(ctx SpecContext) {
		b := w.deploy(ctx)
		w.edit(succeeded)
		done := start(ctx, b)
		Eventually(w.server.counts).Should(WithTransform(func(s seen) int { return s.connections }, BeNumerically(">=", 2)))
		Expect(status.String()).To(ContainSubstring("host key mismatch"))
		Expect(w.server.counts().attempts).To(BeZero())
		Expect(done).NotTo(Receive())

		w.server.boot(w.bastion().Spec.UserData)
		Eventually(done).Should(Receive(Succeed()))
		Expect(b.Wait(ctx)).To(Succeed())
		Expect(w.server.counts().logins).To(Equal(1))
	}, patience)

	It("says at the timeout why the login failed and whom the bastion admits", func(ctx SpecContext) {
		b := w.deploy(ctx, func(o *bastion.Options) { o.Timeout = 2 * time.Second })
		w.edit(succeeded)
		Expect(b.Wait(ctx)).To(And(MatchError(context.DeadlineExceeded), MatchError(sshtarget.ErrHostKeyMismatch),
			MatchError(And(HavePrefix("wait for Bastion shoot--a--b/boot"), ContainSubstring("admits only [203.0.113.0/24]")))))
	}, patience)

	It("sits through the error of a healthy start, and shows it", func(ctx SpecContext) {
		done := start(ctx, w.deploy(ctx))
		w.edit(failed("no endpoint yet"))
		Eventually(status.String).Should(ContainSubstring("no endpoint yet"))
		w.provide()
		Eventually(done).Should(Receive(Succeed()))
	}, patience)

	It("fails on a severe code that lasts, and keeps it", func(ctx SpecContext) {
		b := w.deploy(ctx)
		w.edit(failed("no more VMs", gardencorev1beta1.ErrorInfraQuotaExceeded))
		var coder interface {
			Codes() []gardencorev1beta1.ErrorCode
		}
		Expect(errors.As(b.Wait(ctx), &coder)).To(BeTrue())
		Expect(coder.Codes()).To(ConsistOf(gardencorev1beta1.ErrorInfraQuotaExceeded))
	}, patience)

	It("ignores a Succeeded from before its own change", func(ctx SpecContext) {
		w.open(ctx)
		b := w.deploy(ctx, ingress("203.0.112.0/23"))
		w.edit(func(obj *extensionsv1alpha1.Bastion) { delete(obj.Annotations, operation) })
		done := start(ctx, b)
		Eventually(status.String).Should(ContainSubstring("from before the last change"))
		w.provide()
		Eventually(done).Should(Receive(Succeed()))
	}, patience)

	It("asks for the extension when nobody reconciles", func(ctx SpecContext) {
		b := w.deploy(ctx, func(o *bastion.Options) { o.Timeout = time.Second })
		Expect(b.Wait(ctx)).To(MatchError(ContainSubstring(`is an extension of type "local" running`)))
	}, patience)

	DescribeTable("waits for a usable address", func(ctx SpecContext, ingress *corev1.LoadBalancerIngress) {
		done := start(ctx, w.deploy(ctx))
		w.edit(address(ingress))
		Eventually(status.String).Should(ContainSubstring("Create Succeeded"))
		Expect(bastion.ReadAccess(ctx, w.client, namespace, name)).Error().To(MatchError(ContainSubstring("no usable address")))
		w.provide()
		Eventually(done).Should(Receive(Succeed()))
	},
		Entry("when there is none", nil, patience),
		Entry("when it is none", &corev1.LoadBalancerIngress{IP: "fe80::1%a\nb", Hostname: "-oProxyCommand=x"}, patience),
	)

	It("hands the host name to Via, and follows a change of address", func(ctx SpecContext) {
		b := w.deploy(ctx, func(o *bastion.Options) {
			o.Via = dialerFunc(func(ctx context.Context, network, addr string) (net.Conn, error) {
				if host, port, _ := net.SplitHostPort(addr); host == "new.test" {
					return w.server.DialContext(ctx, network, "127.0.0.1:"+port)
				}
				return nil, errors.New("no route to " + addr)
			})
		})
		w.server.boot(w.bastion().Spec.UserData)
		w.edit(address(&corev1.LoadBalancerIngress{IP: "2001:db8::1"}))
		done := start(ctx, b)
		Eventually(status.String).Should(ContainSubstring("no route to [2001:db8::1]:"))
		w.edit(address(&corev1.LoadBalancerIngress{IP: "2001:db8::1", Hostname: "new.test"}))
		Eventually(done).Should(Receive(Succeed()))
	}, patience)

	DescribeTable("of a guest dials", func(ctx SpecContext, given int, want string) {
		w.deploy(ctx, func(o *bastion.Options) { o.Port = 2222 })
		w.provide()
		b := w.deploy(ctx, guest, func(o *bastion.Options) {
			o.Port, o.Via = given, dialerFunc(func(_ context.Context, _, addr string) (net.Conn, error) {
				_, port, _ := net.SplitHostPort(addr)
				return nil, flow.Permanent(errors.New("dialled port " + port + "."))
			})
		})
		Expect(b.Wait(ctx)).To(MatchError(ContainSubstring("dialled port " + want + ".")))
	}, Entry("the holder's port by default", 0, "2222", patience), Entry("port 22 if it is told to", 22, "22", patience))

	DescribeTable("stops when the Bastion is deleted", func(ctx SpecContext, state func(*extensionsv1alpha1.Bastion), shows string) {
		b := w.deploy(ctx)
		w.edit(state)
		done := start(ctx, b)
		Eventually(status.String).Should(ContainSubstring(shows))
		Expect(w.raw.Delete(ctx, w.bastion())).To(Succeed())
		Eventually(done).Should(Receive(MatchError(bastion.ErrGone)))
	},
		Entry("before it is ready", finalizer, "no status yet", patience),
		Entry("during the login", succeeded, "host key mismatch", patience),
	)

	It("ends when another goroutine hangs up", func(ctx SpecContext) {
		b := w.deploy(ctx)
		done := start(ctx, b)
		Eventually(status.String).ShouldNot(BeEmpty())
		Expect(b.Disconnect()).To(Succeed())
		Eventually(done).Should(Receive(MatchError(net.ErrClosed)))
	}, patience)

	It("without Deploy logs in to another run's Bastion, and never deletes it", func(ctx SpecContext) {
		b := w.new()
		Expect(b.Wait(ctx)).To(MatchError(bastion.ErrGone))
		w.open(ctx)
		Expect(errors.Join(b.Wait(ctx), b.Destroy(ctx), b.WaitCleanup(ctx))).To(Succeed())
		Expect(w.written()).To(BeEmpty())
	}, patience)
})
