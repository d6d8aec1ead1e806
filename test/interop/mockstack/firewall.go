package mockstack

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// filterPackets makes the security groups take effect. A sandbox host can filter
// only what it sends. So a server may send the packets of the connections that
// both ends permit, and the replies to those that its own groups let in.
func (c *Cloud) filterPackets() error {
	for _, s := range c.servers.rows {
		var permitted []sandbox.Egress
		for _, peer := range c.servers.rows {
			if peer != s && peer.port.NetworkID == s.port.NetworkID {
				permitted = slices.Concat(permitted, c.requests(s.port, peer.port), c.replies(s.port, peer.port))
			}
		}
		// The outside reaches a server only through a floating IP, which is on that network.
		outside := &port{FixedIPs: [1]fixedIP{{IP: c.options.Public.Client().IPv4}}}
		if err := s.host.LimitEgress(append(permitted, c.replies(s.port, outside)...)...); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cloud) requests(from, to *port) (permitted []sandbox.Egress) {
	for _, out := range c.openPorts(from, egress, to) {
		for _, in := range c.openPorts(to, ingress, from) {
			if first, last := max(out.first, in.first), min(out.last, in.last); first <= last {
				permitted = append(permitted, sandbox.Egress{To: to.prefix(), Port: first, LastPort: last})
			}
		}
	}
	return permitted
}

func (c *Cloud) replies(from, to *port) (permitted []sandbox.Egress) {
	for _, in := range c.openPorts(from, ingress, to) {
		permitted = append(permitted, sandbox.Egress{To: to.prefix(), Port: in.first, LastPort: in.last, Replies: true})
	}
	return permitted
}

func (p *port) prefix() netip.Prefix { return netip.PrefixFrom(p.address().IP, 32) }

type portRange struct{ first, last uint16 }

// openPorts returns the TCP ports that the groups of own permit in that direction, with that peer.
func (c *Cloud) openPorts(own *port, direction string, peer *port) (open []portRange) {
	for _, r := range c.rules.rows {
		applies := slices.Contains(own.SecurityGroups, r.GroupID) && r.Direction == direction &&
			r.EtherType == "IPv4" && (r.Protocol == "" || r.Protocol == "tcp")
		namesPeer := (r.RemoteGroupID == "" || slices.Contains(peer.SecurityGroups, r.RemoteGroupID)) &&
			(!r.RemotePrefix.IsValid() || r.RemotePrefix.Contains(peer.address().IP))
		if applies && namesPeer {
			open = append(open, portRange{cmp.Or(r.FirstPort, 1), cmp.Or(r.LastPort, math.MaxUint16)})
		}
	}
	return open
}
