package csr_test

import (
	"context"
	"net/netip"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("The machines' own interfaces", Label("real", "namespaces"), Ordered, ContinueOnFailure, func() {
	var (
		hosts         = map[string]*sandbox.Host{}
		nodes, others *sandbox.Network
		o             csr.Options
	)
	BeforeAll(func(ctx context.Context) {
		var admin *sandbox.Network
		for _, network := range []**sandbox.Network{&admin, &nodes, &others} {
			var err error
			*network, err = sandbox.NewNetwork()
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup((*network).Close)
		}
		config := bootstrap.Config{Internal: true}
		for _, name := range []string{"a", "b"} {
			host, err := sandbox.StartHost(ctx, sandbox.HostOptions{Name: name, NoSudo: true, Networks: []*sandbox.Network{admin, nodes, others}})
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(host.Close)
			hosts[name] = host
			config.SSH = sshtarget.Config{Signers: append([]ssh.Signer{host.Signer}, config.SSH.Signers...)}
			config.Static = append(config.Static, bootstrap.Machine{
				Name: name, HostKey: host.HostKeys[0], Addresses: addresses("InternalIP", host.Addresses[0].IPv4.String()),
			})
		}
		conn, err := bootstrap.Run(ctx, config)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Disconnect)
		o = csr.Options{Connector: conn, NodeNetworks: []netip.Prefix{nodes.IPv4, nodes.IPv6}}
	}, NodeTimeout(patience))

	// verdict returns what becomes of a's request for the IPs, with IP for the first.
	verdict := func(ctx context.Context, o csr.Options, ips ...netip.Addr) string {
		GinkgoHelper()
		w, names := fakeWorld(), []string{"a"}
		for _, ip := range ips {
			names = append(names, ip.String())
		}
		name := w.send(ctx, serving("a", names))
		decisions, err := csr.Approve(ctx, w.user, o)
		Expect(err).NotTo(HaveOccurred())
		return strings.ReplaceAll(strings.TrimPrefix(decisions[0].String(), "request "+name+" "), ips[0].String(), "IP")
	}
	onNodeNetwork := func(name string) sandbox.Address { return hosts[name].Addresses[1] }

	It("vouch for an IPv4 and an IPv6 address, without root", patience, func(ctx context.Context) {
		Expect(verdict(ctx, o, onNodeNetwork("a").IPv4, onNodeNetwork("a").IPv6)).To(Equal("is approved: serving certificate for node a of machine a: " +
			"a, IP (read from its interfaces), " + onNodeNetwork("a").IPv6.String() + " (read from its interfaces)"))
	})

	It("are not asked without NodeNetworks", patience, func(ctx context.Context) {
		Expect(verdict(ctx, csr.Options{Connector: o.Connector}, onNodeNetwork("a").IPv4)).To(Equal("stays pending: the IP IP is not an address of machine a"))
	})

	It("do not vouch for an IP outside the node network", patience, func(ctx context.Context) {
		Expect(verdict(ctx, o, hosts["a"].Addresses[2].IPv4)).To(Equal("stays pending: the IP IP is not an address of machine a, and lies outside the node network"))
	})

	It("do not vouch for a neighbour's, an unused or the network's own IP", patience, func(ctx context.Context) {
		for _, ip := range []netip.Addr{onNodeNetwork("b").IPv4, onNodeNetwork("b").IPv6, nodes.Unused().IPv4, nodes.IPv4.Masked().Addr()} {
			Expect(verdict(ctx, o, ip)).To(Equal("stays pending: the IP IP is neither an address of machine a nor on its interfaces"))
		}
	})

	It("do not vouch for an IP that another machine has too", patience, func(ctx context.Context) {
		wide := csr.Options{Connector: o.Connector, NodeNetworks: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}
		Expect(verdict(ctx, wide, netip.MustParseAddr("127.0.0.1"))).To(Equal("stays pending: the IP IP is also on an interface of machine b"))
	})

	It("do not vouch while a machine is not in the Connector, or was replaced", patience, func(ctx context.Context) {
		const want = "stays pending: the IP IP cannot be checked, as the interfaces of machine b could not be read: the Connector has no login to it"
		machines, live := o.Connector.Machines(), o
		machines[1].UID = "new"
		live.Machines = knowing(machines...).Machines
		Expect(verdict(ctx, live, onNodeNetwork("a").IPv4)).To(Equal(want))
	})

	It("do not vouch while a machine cannot be read", patience, func(ctx context.Context) {
		Expect(hosts["b"].StopSSH(ctx)).To(Succeed())
		Expect(hosts["b"].DropConnections(ctx)).To(Succeed())
		Expect(verdict(ctx, o, onNodeNetwork("a").IPv4)).To(HavePrefix("stays pending: the IP IP cannot be checked, as the interfaces of machine b could not be read: "))
	})
})
