package sandbox

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func (n *Network) create(name string, reachable bool) (taken bool, err error) {
	attrs := netlink.NewLinkAttrs()
	// A bridge without an address of its own changes it as hosts come and go.
	attrs.Name, attrs.HardwareAddr = name, mac(n.Client())
	bridge := &netlink.Bridge{LinkAttrs: attrs, MulticastSnooping: new(false)}
	if err := netlink.LinkAdd(bridge); errors.Is(err, unix.EEXIST) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	n.bridge = bridge.Index
	if reachable {
		err = n.configure(bridge, n.Client())
	} else {
		err = errors.Join(sysctl("ipv6/conf/"+name+"/disable_ipv6", "1"), netlink.LinkSetUp(bridge))
	}
	if err != nil {
		return false, errors.Join(err, n.Close())
	}
	return false, nil
}

// Close removes the network, after its hosts were closed. It may be called twice.
func (n *Network) Close() error {
	if err := deleteLink(n.bridge); err != nil {
		return fmt.Errorf("remove network %s: %w", n.IPv4, err)
	}
	return nil
}

func deleteLink(index int) error {
	err := netlink.LinkDel(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}})
	if errors.Is(err, unix.ENODEV) {
		return nil
	}
	return err
}

// mac follows from the IP, so that neighbours' caches are right when an IP is reused.
func mac(a Address) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0}, a.IPv4.AsSlice()...)
}

func ipNet(addr netip.Addr, bits int) *net.IPNet {
	return &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(bits, addr.BitLen())}
}

// sysctl ignores a setting that this kernel lacks.
func sysctl(name, value string) error {
	if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

func (n *Network) configure(link netlink.Link, a Address) error {
	// Looking for duplicates would keep IPv6 unusable for a second.
	err := errors.Join(
		sysctl("ipv6/conf/"+link.Attrs().Name+"/accept_dad", "0"),
		netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(a.IPv4, n.IPv4.Bits())}),
		netlink.LinkSetUp(link),
	)
	if err != nil {
		return err
	}
	err = netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(a.IPv6, n.IPv6.Bits()), Flags: unix.IFA_F_NODAD})
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EACCES) {
		return nil // the kernel has IPv6 turned off
	}
	return err
}

// cableOf names the network's end of the link to the host with that address.
func cableOf(a Address) string { return fmt.Sprintf("veth%x", a.IPv4.AsSlice()) }

// unplug removes the interface that has the address, if there is one.
func unplug(a Address) error {
	cable, err := netlink.LinkByName(cableOf(a))
	if _, gone := errors.AsType[netlink.LinkNotFoundError](err); gone {
		return nil
	} else if err != nil {
		return err
	}
	return deleteLink(cable.Attrs().Index)
}

// plug gives the host the interface eth<i> on the network.
func (h *Host) plug(i int, n *Network, a Address) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MasterIndex = cableOf(a), n.bridge
	name := fmt.Sprint("eth", i)
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = name, mac(a), netlink.NsFd(h.ns.net.Fd())
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("add %s: %w", name, err)
	}
	h.onClose(func() error { return deleteLink(veth.Index) })
	if err := errors.Join(sysctl("ipv6/conf/"+attrs.Name+"/disable_ipv6", "1"), netlink.LinkSetUp(veth)); err != nil {
		return err
	}
	return h.inNetwork(func() error {
		link, err := netlink.LinkByName(name)
		if err != nil {
			return err
		}
		return n.configure(link, a)
	})
}

// LimitEgress lets the host send only what the list permits, in place of any
// earlier list. Other connections from the host fail at once. Those to the host
// get no answer, as behind a cloud's firewall.
func (h *Host) LimitEgress(permitted ...Egress) error {
	// Routing rules do this without a firewall's kernel modules or programs.
	const (
		denyPriority   = 30000
		permitPriority = 20000
	)
	return h.inNetwork(func() error {
		h.egress.Lock()
		defer h.egress.Unlock()
		for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
			old, err := netlink.RuleList(family)
			if err != nil {
				return err
			}
			// The new rules go in before the old ones go, so that permitted traffic sees no gap.
			priority := permitPriority
			for _, rule := range old {
				if rule.Priority >= priority && rule.Priority < denyPriority {
					priority = rule.Priority + 1
				}
			}
			deny := netlink.NewRule()
			deny.Family, deny.Priority, deny.Type = family, denyPriority, unix.FR_ACT_UNREACHABLE
			rules := []*netlink.Rule{deny}
			for _, egress := range permitted {
				if egress.To.Addr().Is4() == (family == unix.AF_INET) {
					rules = append(rules, permitRule(family, priority, egress))
				}
			}
			for _, rule := range rules {
				if err := netlink.RuleAdd(rule); err != nil && !errors.Is(err, unix.EEXIST) {
					return fmt.Errorf("limit the egress of host %s: %w", h.Name, err)
				}
			}
			for _, rule := range old {
				if rule.Priority >= permitPriority && rule.Priority < denyPriority {
					stale := netlink.NewRule()
					stale.Family, stale.Priority = family, rule.Priority
					if err := netlink.RuleDel(stale); err != nil {
						return fmt.Errorf("limit the egress of host %s: %w", h.Name, err)
					}
				}
			}
		}
		return nil
	})
}

func permitRule(family, priority int, egress Egress) *netlink.Rule {
	rule := netlink.NewRule()
	rule.Family, rule.Priority, rule.Table = family, priority, unix.RT_TABLE_MAIN
	if egress.To.Bits() > 0 {
		rule.Dst = ipNet(egress.To.Masked().Addr(), egress.To.Bits())
	}
	if egress.Port == 0 {
		return rule
	}
	// A rule cannot name the port 65535. Linux gives a client a port from 32768 on.
	const firstClientPort, lastPort = 32768, 65534
	rule.IPProto = unix.IPPROTO_TCP
	rule.Dport = netlink.NewRulePortRange(egress.Port, min(max(egress.Port, egress.LastPort), lastPort))
	if egress.Replies {
		rule.Sport, rule.Dport = rule.Dport, netlink.NewRulePortRange(firstClientPort, lastPort)
	}
	return rule
}
