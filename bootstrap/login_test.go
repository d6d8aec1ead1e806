package bootstrap_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func loopback(kind corev1.NodeAddressType) []corev1.NodeAddress {
	return []corev1.NodeAddress{{Type: kind, Address: "127.0.0.1"}}
}

func connectTo(machines ...bootstrap.Machine) func(context.Context, bootstrap.Config) (*bootstrap.Connector, error) {
	return func(ctx context.Context, c bootstrap.Config) (*bootstrap.Connector, error) {
		return bootstrap.Connect(ctx, c, machines)
	}
}

var _ = Describe("Logging in", suite.FakeClock, func() {
	machine := func(name string) *machinev1alpha1.Machine { return &machinev1alpha1.Machine{ObjectMeta: named(name)} }
	spoil := func(w *world, name string, change change) {
		m := machine(name)
		w.edit(m, func() { change(m) })
	}

	It("waits for a machine that is still booting", func() {
		w := newReadyWorld("a", "b")
		spoil(w, "b", unreachable)
		run := w.run()
		Eventually(w.transcript).Should(MatchRegexp("logged in to 1 of 2 machines; .*no route to nowhere:22"))
		w.boot("nowhere:22")
		Expect(run.connector().Machines()).To(HaveLen(2))
	})

	It("counts only the machines and addresses of the ready Worker", func() {
		w := newWorld()
		old, moved := w.machine("old"), w.machine("moved")
		w.machine("broken", unreachable)
		w.config.Timeouts.Login = brief
		run := w.run()
		time.Sleep(2 * brief) // the timeout runs only from the Worker's status
		spoil(w, "old", inPhase("Terminating"))
		spoil(w, "broken", inPhase("Failed"))
		w.bootWith("new:22", moved.hostKey)
		spoil(w, "moved", func(m *machinev1alpha1.Machine) { m.Status.Addresses = hostname("new") })
		w.answer(theWorker(), "Create", "Succeeded")
		Expect(run.connector().Machines()).To(ConsistOf(HaveField("Addresses", hostname("new"))))
		Expect(old.logins.Load() + moved.logins.Load()).To(BeZero())
	})

	It("returns a panic in the caller's host key store as that machine's error", func() {
		w := newWorld()
		w.config.SSH.HostKeys = storeOf(w.machine("m"), func() error { panic("store is broken") })
		run := w.run()
		w.answer(theWorker(), "Create", "Succeeded")
		Expect(run.failure()).To(MatchError(And(ContainSubstring("machine m: "), ContainSubstring("store is broken"))))
	})

	It("takes the replacement of a Machine that fails meanwhile, and keeps the other logins", func() {
		w := newReadyWorld("a", "b")
		healthy := w.boot("vm-a:22")
		spoil(w, "b", unreachable)
		run := w.run()
		Eventually(w.transcript).Should(ContainSubstring("logged in to 1 of 2"))
		spoil(w, "b", inPhase("Failed"))
		w.machine("c")
		Expect(names(run.connector().Machines())).To(Equal([]string{"a", "c"}))
		Expect(healthy.logins.Load()).To(BeEquivalentTo(1))
	})

	moveTo := func(addresses []corev1.NodeAddress) change {
		return func(m *machinev1alpha1.Machine) { m.Status.Addresses = addresses }
	}

	It("follows a machine to its new address, through a time without any, and keeps the other logins", func() {
		w := newReadyWorld("a", "b")
		healthy := w.boot("vm-a:22")
		spoil(w, "b", unreachable)
		run := w.run()
		Eventually(w.transcript).Should(ContainSubstring("logged in to 1 of 2"))
		spoil(w, "b", moveTo(nil))
		Consistently(run.done, 3*time.Second, time.Second).ShouldNot(BeClosed())
		spoil(w, "b", moveTo(hostname("vm-b")))
		Expect(run.connector().Machines()[1].Addresses).To(Equal(hostname("vm-b")))
		Expect(healthy.logins.Load()).To(BeEquivalentTo(1))
	})

	It("does not try an address that was given up while the bastion booted", func() {
		w := newReadyWorld("m")
		w.useBastion()
		stranger := w.boot("vm-m:22")
		w.boot("new:22")
		run := w.run()
		time.Sleep(time.Minute) // the machines are found, and the Bastion is not ready
		spoil(w, "m", moveTo(hostname("new")))
		w.answer(theBastion(), "Create", "Succeeded")
		Expect(run.connector().Machines()[0].Addresses).To(Equal(hostname("new")))
		Expect(stranger.logins.Load()).To(BeZero())
	})

	It("does not extend its timeout for an address that keeps changing", func() {
		w := newReadyWorld("m")
		spoil(w, "m", unreachable)
		w.config.Timeouts.Login = 5 * time.Second
		run := w.run()
		for i := range 7 {
			spoil(w, "m", moveTo(hostname(fmt.Sprint("nowhere-", i))))
			time.Sleep(time.Second)
		}
		Expect(run.done).To(BeClosed())
		Expect(run.failure()).To(MatchError(context.DeadlineExceeded))
	})

	It("gives up when the replacements keep failing", func() {
		w := newReadyWorld("m0")
		spoil(w, "m0", unreachable)
		run := w.run()
		for i := range 3 {
			name := fmt.Sprint("m", i)
			Eventually(w.transcript).Should(ContainSubstring("waiting for SSH on " + name))
			spoil(w, name, inPhase("Failed"))
			w.machine(fmt.Sprint("m", i+1), unreachable)
		}
		Expect(run.failure()).To(MatchError(bootstrap.ErrMachineGone))
	})

	It("times out with each machine's cause and a hint, and hangs up on the rest", func() {
		w := newReadyWorld("a", "b")
		spoil(w, "b", unreachable)
		w.config.SSH.Signers, w.config.Timeouts.Login = []ssh.Signer{newKey()}, 3*brief
		w.config.Static = []bootstrap.Machine{{Name: "fine", Addresses: hostname("fine")}}
		fine := w.boot("fine:22")
		err := w.run().failure()
		var timeout *bootstrap.WaitError
		Expect(errors.As(err, &timeout)).To(BeTrue())
		Expect(err).To(And(MatchError(context.DeadlineExceeded), MatchError(sshtarget.ErrAuth), Not(MatchError(context.Canceled))))
		Expect(err).To(MatchError(MatchRegexp("logged in to 1 of 3.*\n.*\n +machine a: vm-a:22: login refused.*\n +machine b: .*no route.*\n.*user data")))
		Eventually(fine.open.Load).Should(BeZero())
	})

	DescribeTable("without a bastion", suite.RealClock,
		func(kind corev1.NodeAddressType, internal bool, want OmegaMatcher) {
			w := newReadyWorld("m")
			spoil(w, "m", func(m *machinev1alpha1.Machine) { m.Status.Addresses = loopback(kind) })
			w.config.SSH.Via, w.config.SSH.Port, w.config.Internal = nil, w.boot("").port(), internal
			_, err := w.run().wait()
			Expect(err).To(want)
		},
		Entry("uses an external address", corev1.NodeExternalIP, false, Succeed()),
		Entry("uses an internal one if told that it can", corev1.NodeInternalIP, true, Succeed()),
		Entry("otherwise says what there is and what to set", corev1.NodeInternalIP, false, MatchError(MatchRegexp(`127\.0\.0\.1.*Config.Bastion`))),
	)

	It("reaches a self-managed machine without a cluster, with its own user, port and host key", suite.RealClock, func() {
		w := newWorld()
		s := w.boot("")
		w.config = bootstrap.Config{SSH: sshtarget.Config{Signers: w.config.SSH.Signers}, Static: []bootstrap.Machine{
			{Name: "metal", Addresses: loopback(corev1.NodeExternalIP), User: "root", Port: s.port(), HostKey: s.hostKey.PublicKey()},
		}}
		Expect(w.run().connector().Connect(w.ctx, "metal")).NotTo(BeNil())
		Eventually(s.user.Load).Should(Equal("root"))
	})

	It("demands a self-managed machine's host key", func() {
		w := newWorld()
		w.boot("metal:22")
		w.config = bootstrap.Config{SSH: w.config.SSH, Static: []bootstrap.Machine{{Name: "metal", Addresses: hostname("metal"), HostKey: newKey().PublicKey()}}}
		w.config.Timeouts.Login = brief
		Expect(w.run().failure()).To(MatchError(sshtarget.ErrHostKeyMismatch))
	})

	It("reaches self-managed machines beside the Worker's, through the bastion or their own way", suite.RealClock, func() {
		w := newReadyWorld("m")
		w.useBastion()
		w.boot("behind:22")
		w.config.Static = []bootstrap.Machine{
			{Name: "outside", Addresses: loopback(corev1.NodeExternalIP), Port: w.boot("").port(), Via: new(net.Dialer)},
			{Name: "behind", Addresses: hostname("behind")},
		}
		run := w.run()
		w.answer(theBastion(), "Create", "Succeeded")
		Expect(names(run.connector().Machines())).To(Equal([]string{"m", "behind", "outside"}))
		Expect(run.connector().Connect(w.ctx, "outside")).NotTo(BeNil())
	})

	It("dials no internal address of a machine that is reached directly", suite.RealClock, func() {
		w := newWorld()
		s := w.boot("")
		w.config = bootstrap.Config{SSH: sshtarget.Config{Signers: w.config.SSH.Signers, Via: w}, Static: []bootstrap.Machine{
			{Name: "metal", Addresses: loopback(corev1.NodeInternalIP), Port: s.port(), HostKey: s.hostKey.PublicKey(), Via: new(net.Dialer)},
		}}
		Expect(w.run().failure()).To(MatchError(ContainSubstring("has no ExternalIP")))
		Expect(s.logins.Load()).To(BeZero())
		w.config.Internal = true
		Expect(w.run().connector()).NotTo(BeNil())
	})

	It("reaches a self-managed machine through a jump host", suite.RealClock, func() {
		w := newWorld()
		jump, metal, keys := w.boot(""), w.boot("metal:22"), w.config.SSH.Signers
		w.config = bootstrap.Config{
			Static: []bootstrap.Machine{{Name: "metal", Addresses: hostname("metal"), HostKey: metal.hostKey.PublicKey()}},
			SSH: sshtarget.Config{Signers: keys, Jumps: []sshtarget.Jump{{
				Target: sshtarget.Target{Addrs: []string{jump.Addr().String()}},
				Config: sshtarget.Config{User: "hop", Signers: keys, HostKeys: sshtarget.Pinned(jump.hostKey.PublicKey())},
			}}},
		}
		w.run().connector()
		Expect(jump.user.Load()).To(Equal("hop"))
	})

	Describe("as a single step", func() {
		It("takes what WaitMachines found, and says when it is gone", func() {
			w := newReadyWorld("m")
			machines, err := bootstrap.WaitMachines(w.ctx, w.config)
			Expect(err).NotTo(HaveOccurred())
			Expect(w.start(connectTo(machines...)).connector().Machines()).To(Equal(machines))

			Expect(w.Delete(w.ctx, machine("m"))).To(Succeed())
			machines[0].Addresses = hostname("nowhere")
			Expect(w.start(connectTo(machines...)).failure()).To(MatchError(bootstrap.ErrMachineGone))
		})

		It("refuses no machines, and a Bastion that it would not open", func() {
			w := newWorld()
			w.useBastion()
			Expect(w.start(connectTo()).failure()).To(MatchError(And(ContainSubstring("machines: needs"), ContainSubstring("set SSH.Via"))))
		})
	})
})

// store trusts one server, and has a spec's own way to remember its key.
type store struct {
	sshtarget.HostKeys
	remember func() error
}

func storeOf(s *server, remember func() error) store {
	return store{sshtarget.Pinned(s.hostKey.PublicKey()), remember}
}

func (s store) Remember(context.Context, string, ssh.PublicKey) error { return s.remember() }
