package mockstack_test

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Security groups", inSandbox, func() {
	type dialer func(ctx context.Context, network, address string) (net.Conn, error)
	var (
		s                          *site
		bastionID                  string
		bastionGroup, machineGroup string
	)
	connect := func(ctx context.Context, dial dialer, ip netip.Addr, port uint16) error {
		conn, err := dial(ctx, "tcp", netip.AddrPortFrom(ip, port).String())
		if err != nil {
			return err
		}
		return conn.Close()
	}
	// A filter drops packets, so a connection that it stops may get no answer at all.
	connectBriefly := func(ctx context.Context, dial dialer, ip netip.Addr, port uint16) error {
		ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		return connect(ctx, dial, ip, port)
	}
	beFiltered := MatchError(MatchRegexp("timeout|unreachable"))
	sshRule := func(direction rules.RuleDirection, group string) rules.CreateOpts {
		return rules.CreateOpts{Direction: direction, SecGroupID: group, EtherType: rules.EtherType4, Protocol: rules.ProtocolTCP, PortRangeMin: 22, PortRangeMax: 22}
	}

	BeforeEach(func(ctx context.Context) {
		s = newSite(ctx)
		bastionID, bastionGroup = s.boot(ctx, "bastion")
		_, machineGroup = s.boot(ctx, "machine")
		for _, name := range []string{"bastion", "machine"} {
			for _, address := range []string{"0.0.0.0:22", "0.0.0.0:443"} {
				DeferCleanup(must(s.Host(name).Listen(address)).Close)
			}
		}
	})

	It("let the outside in only at a floating IP, from the range and to the port of a rule", func(ctx context.Context) {
		floating, outside := must(s.expose(ctx, bastionID)), new(net.Dialer).DialContext
		ip := netip.MustParseAddr(floating.FloatingIP)
		rule := sshRule(rules.DirIngress, bastionGroup)
		rule.RemoteIPPrefix = s.public.Unused().IPv4.String() + "/32"
		must(rules.Create(ctx, s.neutron, rule).Extract())
		Expect(connectBriefly(ctx, outside, ip, 22)).To(beFiltered)

		rule.RemoteIPPrefix = s.public.IPv4.String()
		must(rules.Create(ctx, s.neutron, rule).Extract())
		Expect(rules.Create(ctx, s.neutron, rule).Err).To(refusal(409, "SecurityGroupRuleExists"))
		Expect(connect(ctx, outside, ip, 22)).To(Succeed())
		Expect(connectBriefly(ctx, outside, ip, 443)).To(beFiltered)
		Expect(connectBriefly(ctx, outside, s.Host("bastion").Addresses[0].IPv4, 22)).To(beFiltered)

		Expect(floatingips.Delete(ctx, s.neutron, floating.ID).Err).To(Succeed())
		Expect(connectBriefly(ctx, outside, ip, 22)).To(beFiltered)
	}, SpecTimeout(time.Minute))

	It("let one server reach another only if the groups of both permit it", func(ctx context.Context) {
		bastion, machine := s.Host("bastion"), s.Host("machine")
		ip := machine.Addresses[0].IPv4
		Expect(connectBriefly(ctx, bastion.DialContext, ip, 22)).To(beFiltered)

		rule := sshRule(rules.DirIngress, machineGroup)
		rule.RemoteGroupID = bastionGroup
		must(rules.Create(ctx, s.neutron, rule).Extract())
		Expect(connect(ctx, bastion.DialContext, ip, 22)).To(Succeed())
		Expect(connectBriefly(ctx, bastion.DialContext, ip, 443)).To(beFiltered)
		Expect(connectBriefly(ctx, machine.DialContext, bastion.Addresses[0].IPv4, 22)).To(beFiltered)

		By("deleting the rules that let everything out of the bastion")
		for _, rule := range all(ctx, rules.List(s.neutron, rules.ListOpts{SecGroupID: bastionGroup}), rules.ExtractRules) {
			Expect(rules.Delete(ctx, s.neutron, rule.ID).Err).To(Succeed())
		}
		Expect(connectBriefly(ctx, bastion.DialContext, ip, 22)).To(beFiltered)
		must(rules.Create(ctx, s.neutron, sshRule(rules.DirEgress, bastionGroup)).Extract())
		Expect(connect(ctx, bastion.DialContext, ip, 22)).To(Succeed())
	}, SpecTimeout(time.Minute))
})
