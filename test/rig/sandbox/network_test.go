package sandbox_test

import (
	"context"
	"net"
	"net/netip"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("Networks", Label("real", "namespaces"), func() {
	var (
		public, private  *sandbox.Network
		bastion, machine *sandbox.Host
	)
	type dialer func(ctx context.Context, network, addr string) (net.Conn, error)
	direct := new(net.Dialer).DialContext
	reach := func(ctx context.Context, dial dialer, ip netip.Addr, port uint16) error {
		conn, err := dial(ctx, "tcp", netip.AddrPortFrom(ip, port).String())
		if err != nil {
			return err
		}
		return conn.Close()
	}

	BeforeEach(func(ctx SpecContext) {
		var err error
		public, err = sandbox.NewNetwork()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(public.Close)
		private, err = sandbox.NewPrivateNetwork()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(private.Close)
		bastion = startHost(ctx, sandbox.HostOptions{Name: "bastion", Networks: []*sandbox.Network{public, private}})
		machine = startHost(ctx, sandbox.HostOptions{Name: "machine", Networks: []*sandbox.Network{private}})
	})

	It("reach a private host only through another, in both families", func(ctx SpecContext) {
		jump := login(bastion)
		Expect(reach(ctx, direct, bastion.Addresses[0].IPv6, 22)).To(Succeed())
		for _, ip := range []netip.Addr{machine.Addresses[0].IPv4, machine.Addresses[0].IPv6} {
			Expect(reach(ctx, direct, ip, 22)).To(MatchError(ContainSubstring("unreachable")))
			conn, err := jump.Dial("tcp", netip.AddrPortFrom(ip, 22).String())
			Expect(err).NotTo(HaveOccurred())
			client, err := loginOver(conn, machine, machine.User)
			Expect(err).NotTo(HaveOccurred())
			Expect(output(client, "uname -n")).To(Equal("machine\n"))
		}
	})

	It("carry only the egress that a host is permitted", func(ctx SpecContext) {
		listener, err := machine.Listen("0.0.0.0:6443")
		Expect(err).NotTo(HaveOccurred())
		defer listener.Close()
		inner, outer := machine.Addresses[0].IPv4, bastion.Addresses[0].IPv4
		Expect(reach(ctx, bastion.DialContext, inner, 6443)).To(Succeed())

		Expect(bastion.LimitEgress(sandbox.Egress{To: private.IPv4, Port: 22}, sandbox.Egress{To: public.IPv4})).To(Succeed())
		Expect(reach(ctx, bastion.DialContext, inner, 22)).To(Succeed())
		Expect(reach(ctx, bastion.DialContext, inner, 6443)).To(MatchError(ContainSubstring("unreachable")))
		Expect(reach(ctx, direct, outer, 22)).To(Succeed())

		Expect(bastion.LimitEgress(sandbox.Egress{To: private.IPv4, Port: 22})).To(Succeed())
		short, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		defer cancel()
		Expect(reach(short, direct, outer, 22)).To(MatchError(ContainSubstring("timeout")))
	})
})
