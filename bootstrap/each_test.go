package bootstrap_test

import (
	"context"
	"errors"
	"sync"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/sshserver"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Each, which logs in by itself", suite.FakeClock, func() {
	var (
		w      *bootstraptest.Env
		mu     sync.Mutex
		served []string
		a, b   string
	)
	BeforeEach(func(ctx context.Context) {
		w, served = bootstraptest.New(GinkgoT(), bootstraptest.Options{Machines: 2}), nil
		w.Handle("", bootstraptest.Reply("fine\n"))
		Expect(w.Client.Create(ctx, w.Config.Worker.DeepCopy())).To(Succeed())
		a, b = w.Machines()[0].Name, w.Machines()[1].Name
	})
	note := func(ctx context.Context, m bootstrap.Machine, conn *sshtarget.Conn) error {
		mu.Lock()
		served = append(served, m.Name)
		mu.Unlock()
		return conn.Command("true").Run(ctx)
	}

	It("serves those that answer, names the rest, and removes its Bastion", func(ctx context.Context) {
		w.Machines()[0].Down()
		began := time.Now()
		err := bootstrap.Each(ctx, w.Config, note)
		named, _ := errors.AsType[*bootstrap.MachineError](err)
		Expect(named).To(HaveField("Machine", a))
		Expect(served).To(ConsistOf(b))
		Expect(time.Since(began)).To(BeNumerically("<", time.Minute))
		Expect(bastion.List(ctx, w.Client, "")).To(BeEmpty())
	})

	It("names a terminating Machine", func(ctx context.Context) {
		w.Stall(bootstraptest.Machines)
		Expect(w.Client.Delete(ctx, &machinev1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: w.Config.Worker.Namespace, Name: a}})).To(Succeed())
		Expect(bootstrap.Each(ctx, w.Config, note)).To(MatchError(MatchRegexp(`machine ` + a + `: .*Terminating`)))
		Expect(served).To(ConsistOf(b))
	})

	It("names a machine once if its login is refused for good", func(ctx context.Context) {
		metal := w.AddStatic("metal")
		metal.HostKey = sshserver.NewKey().PublicKey()
		w.Config.Static = []bootstrap.Machine{metal}
		err := bootstrap.Each(ctx, w.Config, note)
		Expect(err).To(MatchError(sshtarget.ErrHostKeyMismatch))
		Expect(err).To(MatchError(And(HavePrefix("machine metal: "), Not(HavePrefix("machine metal: machine metal")))))
		Expect(served).To(ConsistOf(a, b))
	})

	It("takes a panic for that machine's failure", func(ctx context.Context) {
		err := bootstrap.Each(ctx, w.Config, func(ctx context.Context, m bootstrap.Machine, conn *sshtarget.Conn) error {
			if m.Name == a {
				panic("oops")
			}
			return note(ctx, m, conn)
		})
		panicked, _ := errors.AsType[*flow.PanicError](err)
		Expect(panicked).To(HaveField("Value", "oops"))
		Expect(served).To(ConsistOf(b))
		Expect(bastion.List(ctx, w.Client, "")).To(BeEmpty())
	})

	It("keeps to the order and the limit", func(ctx context.Context) {
		began := time.Now()
		Expect(bootstrap.Each(ctx, w.Config, func(ctx context.Context, m bootstrap.Machine, conn *sshtarget.Conn) error {
			time.Sleep(time.Minute)
			return note(ctx, m, conn)
		}, bootstrap.AtOnce(1))).To(Succeed())
		Expect(served).To(Equal([]string{a, b}))
		Expect(time.Since(began)).To(BeNumerically(">=", 2*time.Minute))
	})

	It("serves a machine with a way of its own when there is no Bastion", func(ctx context.Context) {
		w.Fail(bootstraptest.Bastions, "no quota", gardencorev1beta1.ErrorInfraQuotaExceeded)
		w.Config.Static = []bootstrap.Machine{w.AddStatic("metal")}
		w.Config.Static[0].Via = w.Config.SSH.Via
		Expect(bootstrap.Each(ctx, w.Config, note)).To(MatchError(And(ContainSubstring("no quota"), ContainSubstring(a), ContainSubstring(b))))
		Expect(served).To(ConsistOf("metal"))
	})

	It("reaches internal addresses through a Bastion behind an outside proxy", func(ctx context.Context) {
		w.Config.ViaOutside = true
		Expect(bootstrap.Each(ctx, w.Config, note)).To(Succeed())
		Expect(served).To(ConsistOf(a, b))
	})

	DescribeTable("with KeepOnFailure leaves the Bastion", func(ctx context.Context, result error, left int) {
		w.Config.Bastion.KeepOnFailure = true
		err := bootstrap.Each(ctx, w.Config, func(context.Context, bootstrap.Machine, *sshtarget.Conn) error { return result })
		Expect(errors.Is(err, result)).To(BeTrue(), "got %v", err)
		Expect(bastion.List(ctx, w.Client, "")).To(HaveLen(left))
	}, Entry("after a failure", errors.New("no"), 1), Entry("not after a success", nil, 0))
})
