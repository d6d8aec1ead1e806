package bastion_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

const removeCommand = "kubectl delete -n shoot--a--b bastion.extensions.gardener.cloud/boot"

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

var _ = Describe("Cleaning up", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	keepOnFailure := func(o *bastion.Options) { o.KeepOnFailure = true }

	It("hangs up, deletes the Bastion and only then its keys, and may be repeated", func(ctx SpecContext) {
		b := w.open(ctx)
		w.edit(finalizer)
		var status lines
		done := background(flow.WithStatus(ctx, status.add), b.Close)
		Eventually(status.String).Should(ContainSubstring("held by"))
		Expect(w.secret()).NotTo(BeNil())
		w.edit(noFinalizer)
		Eventually(done).Should(Receive(Succeed()))

		Expect(b.Close(ctx)).To(Succeed())
		Expect(w.written()).To(Equal([]string{"patch Bastion", "delete Bastion", "delete Secret"}))
		Expect(reach(ctx, b, "machine")).Error().To(MatchError(net.ErrClosed))
	}, patience)

	It("does all of it on a cancelled context if nothing has to be waited for", func(ctx SpecContext) {
		Expect(w.open(ctx).Close(cancelled())).To(Succeed())
		w.expectEmpty()
	}, patience)

	It("requests the deletion on a cancelled context, and finishes on a second call", func(ctx SpecContext) {
		b := w.open(ctx)
		w.edit(finalizer)
		Expect(b.Close(cancelled())).To(And(MatchError(context.Canceled), MatchError(ContainSubstring("the deletion of Bastion"))))
		Expect(w.bastion().DeletionTimestamp).NotTo(BeNil())
		w.edit(noFinalizer)
		Expect(b.Close(ctx)).To(Succeed())
		w.expectEmpty()
	}, patience)

	It("bounds a stuck deletion, and names what is left and the command", func(ctx SpecContext) {
		b := w.open(ctx, func(o *bastion.Options) { o.CleanupTimeout = time.Second })
		w.edit(finalizer)
		Expect(b.Close(ctx)).To(And(MatchError(context.DeadlineExceeded),
			MatchError(And(ContainSubstring("held by extensions.gardener.cloud/bastion"), ContainSubstring(removeCommand)))))
		Expect(ctx.Err()).To(Succeed())
		Expect(w.secret()).NotTo(BeNil())
	}, patience)

	It("gives the command when the deletion is refused", func(ctx SpecContext) {
		b := w.open(ctx)
		w.intercept(func(string) error { return errors.New("refused") })
		Expect(b.Close(ctx)).To(MatchError(ContainSubstring(removeCommand)))
	}, patience)

	DescribeTable("hides the host key that a webhook quotes", func(ctx SpecContext, end func(context.Context, *bastion.Bastion) error) {
		b := w.open(ctx)
		userData := string(w.bastion().Spec.UserData)
		answers := []error{apierrors.NewInternalError(errors.New(userData))}
		w.intercept(func(request string) error {
			if request != "patch Bastion" {
				return nil
			}
			answer := answers[0]
			answers[0] = errors.New("denied: " + userData)
			return answer
		})
		var status lines
		err := end(flow.WithStatus(ctx, status.add), b)
		Expect(err).To(MatchError(ContainSubstring("denied")))
		Expect(status.String()).To(ContainSubstring("retrying"))
		keyLine := strings.Split(string(w.secret().Data["host-key"]), "\n")[3]
		Expect(strings.Contains(err.Error()+status.String(), keyLine)).To(BeFalse())
	},
		Entry("to Close", func(ctx context.Context, b *bastion.Bastion) error { return b.Close(ctx) }, patience),
		Entry("to Remove", func(ctx context.Context, _ *bastion.Bastion) error {
			return bastion.Remove(ctx, w.client, namespace, name)
		}, patience),
		Entry("to a replacement", func(ctx context.Context, _ *bastion.Bastion) error {
			return w.new(ingress("203.0.113.7/32")).Deploy(ctx)
		}, patience),
		Entry("to a takeover", func(ctx context.Context, _ *bastion.Bastion) error { return w.new().Deploy(ctx) }, patience),
	)

	It("does not let a repeated Wait take a deleted Bastion for ready", func(ctx SpecContext) {
		b := w.open(ctx)
		Expect(bastion.Remove(ctx, w.client, namespace, name)).To(Succeed())
		Expect(b.Wait(ctx)).To(MatchError(bastion.ErrGone))
	}, patience)

	DescribeTable("leaves nothing when Open is cancelled", func(ctx SpecContext, at string) {
		caller, cancel := context.WithCancel(ctx)
		defer cancel()
		w.once(at, cancel)
		Expect(bastion.Open(caller, w.client, w.options())).Error().To(MatchError(context.Canceled))
		w.expectEmpty()
	},
		Entry(nil, "get Bastion", patience), Entry(nil, "create Secret", patience),
		Entry(nil, "create Bastion", patience), Entry(nil, "patch Secret", patience),
	)

	It("lets a create that is under way finish, so that it cannot land after the clean-up", func(ctx SpecContext) {
		caller, cancel := context.WithCancel(ctx)
		defer cancel()
		var cutOff error
		c := interceptor.NewClient(w.client, interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
				if obj.GetName() == name {
					cancel()
					cutOff = ctx.Err()
				}
				return c.Create(ctx, obj)
			},
		})
		Expect(bastion.Open(caller, c, w.options())).Error().To(MatchError(context.Canceled))
		Expect(cutOff).To(Succeed())
		w.expectEmpty()
	}, patience)

	DescribeTable("keeps the Bastion as the options say", func(ctx SpecContext, option change, end func(*bastion.Bastion, context.Context) error, kept bool) {
		b := w.open(ctx, option)
		Expect(errors.Join(end(b, ctx), b.WaitCleanup(ctx))).To(Succeed())
		if !kept {
			w.expectEmpty()
			return
		}
		Expect(b.Close(ctx)).To(Succeed())
		Expect(w.bastion().Annotations).NotTo(HaveKey(holder))
		Expect(w.secret()).NotTo(BeNil())
	},
		Entry("Close with Keep", keep, (*bastion.Bastion).Close, true, patience),
		Entry("Abort with Keep", keep, (*bastion.Bastion).Abort, true, patience),
		Entry("Destroy with Keep", keep, (*bastion.Bastion).Destroy, true, patience),
		Entry("Abort with KeepOnFailure", keepOnFailure, (*bastion.Bastion).Abort, true, patience),
		Entry("Close with KeepOnFailure", keepOnFailure, (*bastion.Bastion).Close, false, patience),
		Entry("Destroy with KeepOnFailure", keepOnFailure, (*bastion.Bastion).Destroy, false, patience),
	)

	It("leaves the Bastion to the run that took it over", func(ctx SpecContext) {
		first, second := w.open(ctx), w.open(ctx)
		before := w.bastion()
		Expect(first.Close(ctx)).To(Succeed())
		w.expectOnlyUsersChanged(before)
		Expect(second.Close(ctx)).To(Succeed())
		w.expectEmpty()
	}, patience)

	It("leaves it to one that takes it over just before the deletion", func(ctx SpecContext) {
		b := w.open(ctx)
		w.once("delete Bastion", func() { w.deploy(ctx) })
		Expect(b.Close(ctx)).To(Succeed())
		Expect(w.bastion()).NotTo(BeNil())
		Expect(w.secret()).NotTo(BeNil())
	}, patience)

	It("before Deploy, deletes another run's Bastion only on Destroy", func(ctx SpecContext) {
		w.open(ctx)
		Expect(errors.Join(w.new().Close(ctx), w.new().Abort(ctx), w.new(guest).Destroy(ctx), w.new(keep).Destroy(ctx))).To(Succeed())
		Expect(w.written()).To(BeEmpty())
		b := w.new()
		Expect(errors.Join(b.Destroy(ctx), b.WaitCleanup(ctx), b.Destroy(ctx), b.WaitCleanup(ctx))).To(Succeed())
		w.expectEmpty()
	}, patience)
})
