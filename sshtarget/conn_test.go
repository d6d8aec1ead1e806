package sshtarget_test

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"go.uber.org/goleak"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("A Conn", Label("real", "namespaces"), func() {
	var (
		bastion, machine *sandbox.Host
		proxy            *faultproxy.Proxy
		gate, conn       *sshtarget.Conn
		echo             string
		before           goleak.Option
	)
	BeforeEach(func(ctx SpecContext) {
		bastion, machine = startBehindBastion(ctx)
		proxy, echo = newProxy(), serviceOn(machine, echoBack)
		before = goleak.IgnoreCurrent()
		gate = connect(ctx, bastion, via(proxy))
		conn = connect(ctx, machine, via(gate))
	})
	tryTunnel := func(ctx context.Context) <-chan error {
		return inBackground(func() error {
			tunnel, err := conn.DialContext(ctx, "tcp", echo)
			if err != nil {
				return err
			}
			return tunnel.Close()
		})
	}
	dropLink := func(ctx context.Context) {
		reading := awaitByte(tunnelTo(ctx, conn, echo))
		proxy.Cut()
		Eventually(reading).Should(Receive(And(MatchError(sshtarget.ErrConnectionLost), Not(MatchError(net.ErrClosed)))))
	}

	It("redials both hops after a drop, once for all who wait", func(ctx SpecContext) {
		dropLink(ctx)
		var results []<-chan error
		for range 20 {
			results = append(results, tryTunnel(ctx))
		}
		for _, result := range results {
			Eventually(result).Should(Receive(Succeed()))
		}
		Expect(timesLogged(bastion, "Accepted publickey")).To(Equal(2))
		Expect(timesLogged(machine, "Accepted publickey")).To(Equal(2))
	})

	It("goes on redialling for the others when the first caller gives up", func(ctx SpecContext) {
		dropLink(ctx)
		proxy.Silence()
		impatient, cancel := context.WithCancel(ctx)
		first := tryTunnel(impatient)
		Eventually(proxy.Connections).Should(Equal(2))
		second := tryTunnel(ctx)
		cancel()
		Eventually(first, soon).Should(Receive(MatchError(context.Canceled)))
		proxy.Resume()
		Eventually(second).Should(Receive(Succeed()))
		Expect(proxy.Connections()).To(Equal(2))
	})

	It("does not let a caller's loop hammer a server that refuses the redial", func(ctx SpecContext) {
		Expect(machine.Run(ctx, "rm /home/gardener/.ssh/authorized_keys")).To(BeEmpty())
		dropLink(ctx)
		for range 20 {
			Expect(<-tryTunnel(ctx)).To(MatchError(sshtarget.ErrAuth))
		}
		Expect(timesLogged(machine, "authenticating user")).To(BeNumerically("<=", 3))
	})

	DescribeTable("closes promptly on a silent link, and leaves no goroutine",
		func(ctx SpecContext, start func(context.Context) <-chan error) {
			busy := start(ctx)
			Consistently(busy, 200*time.Millisecond).ShouldNot(Receive())
			Eventually(inBackground(conn.Close), soon).Should(Receive(Succeed()))
			Eventually(busy, soon).Should(Receive(MatchError(net.ErrClosed)))
			Eventually(inBackground(gate.Close), soon).Should(Receive(Succeed()))
			// The link is still silent, so only the spec and its own servers may remain.
			const module = "github.com/gardenboot/gardenboot/"
			Eventually(goleak.Find, soon).WithArguments(before,
				goleak.IgnoreAnyFunction("github.com/onsi/ginkgo/v2/internal.(*Suite).runNode"),
				goleak.IgnoreAnyFunction(module+"sshtarget_test.echoBack"),
				goleak.IgnoreAnyFunction(module+"test/rig/faultproxy.(*Proxy).carry.func1"),
				goleak.IgnoreAnyFunction(module+"test/rig/faultproxy.(*relay).collect"),
				goleak.IgnoreAnyFunction(module+"test/rig/faultproxy.(*relay).deliver"),
			).Should(Succeed())
		},
		Entry("while opening a channel", func(ctx context.Context) <-chan error {
			proxy.Silence()
			return tryTunnel(ctx)
		}),
		Entry("with every buffer full", func(ctx context.Context) <-chan error {
			tunnel := tunnelTo(ctx, conn, echo)
			proxy.Silence()
			return inBackground(func() error { _, err := tunnel.Write(make([]byte, 32<<20)); return err })
		}),
		Entry("while redialling", func(ctx context.Context) <-chan error {
			dropLink(ctx)
			proxy.Silence()
			return tryTunnel(ctx)
		}),
	)

	It("stays closed, through its Sudo view and borrowed handles too", func(ctx SpecContext) {
		borrowed := conn.Borrow()
		Expect(conn.Sudo().Close()).To(Succeed())
		for _, handle := range []*sshtarget.Conn{conn, borrowed, conn.Borrow()} {
			Expect(handle.DialContext(ctx, "tcp", echo)).Error().To(MatchError(net.ErrClosed))
		}
		Expect(conn.Close()).To(Succeed())
		Expect(timesLogged(machine, "Accepted publickey")).To(Equal(1))
	})

	It("keeps the link and other tunnels when a borrowed handle is closed", func(ctx SpecContext) {
		borrowed := conn.Borrow()
		ours, theirs := tunnelTo(ctx, conn, echo), awaitByte(tunnelTo(ctx, borrowed, echo))
		Expect(borrowed.Close()).To(Succeed())
		Eventually(theirs, soon).Should(Receive(MatchError(net.ErrClosed)))
		Expect(borrowed.DialContext(ctx, "tcp", echo)).Error().To(MatchError(net.ErrClosed))
		expectEcho(ours)
	})
})

var _ = It("A caller's loop does not hammer a server whose PAM refuses the redial", func(ctx SpecContext) {
	var logins atomic.Int32
	serve, config := scriptedPAM(func() bool { return logins.Add(1) > 1 })
	proxy := newProxy()
	config.Via = proxy
	conn := orFail(sshtarget.Dial(ctx, targetAt(serveEach(onLoopback(), serve)), config))
	defer conn.Close()
	proxy.Cut()
	for range 20 {
		Expect(conn.DialContext(ctx, "tcp", "localhost:1")).Error().To(And(MatchError(sshtarget.ErrAuth), saying("System is booting up")))
	}
	Expect(logins.Load()).To(BeNumerically("<=", 4))
}, patience)
