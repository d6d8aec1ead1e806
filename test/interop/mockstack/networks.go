package mockstack

import (
	"net/http"
	"net/netip"
)

type network struct {
	common
	AdminStateUp bool `json:"admin_state_up"`
	External     bool `json:"router:external"`
}

type subnet struct {
	common
	NetworkID   string       `json:"network_id"`
	IPVersion   int          `json:"ip_version"`
	CIDR        netip.Prefix `json:"cidr"`
	NameServers []netip.Addr `json:"dns_nameservers"`
}

func (c *Cloud) serveNetworks() {
	c.networks.kind, c.subnets.kind = Network, Subnet
	// The first two fill a page, so that a client has to ask for the next.
	for _, name := range []string{"provider-a", "provider-b", ExternalNetwork} {
		n := c.networks.add(&network{common: common{Name: name, provided: true}, AdminStateUp: true, External: true})
		c.subnets.add(&subnet{common: common{Name: name, provided: true}, NetworkID: n.ID, IPVersion: 4, CIDR: c.options.Public.IPv4})
	}

	c.handle(neutron, "GET /networks", http.StatusOK, c.networks.list)
	c.handle(neutron, "GET /networks/{id}", http.StatusOK, c.networks.show)
	c.handle(neutron, "POST /networks", http.StatusCreated, c.createNetwork)
	c.handle(neutron, "PUT /networks/{id}", http.StatusOK, c.networks.change(func(r *http.Request, n *network) (object, error) {
		return c.networks.wrap(n), decode(r, Network, n, "name", "description", "admin_state_up")
	}))
	c.handle(neutron, "DELETE /networks/{id}", http.StatusNoContent, c.networks.deletion(c.releaseNetwork))

	c.handle(neutron, "GET /subnets", http.StatusOK, c.subnets.list)
	c.handle(neutron, "GET /subnets/{id}", http.StatusOK, c.subnets.show)
	c.handle(neutron, "POST /subnets", http.StatusCreated, c.createSubnet)
	c.handle(neutron, "PUT /subnets/{id}", http.StatusOK, c.subnets.change(func(r *http.Request, s *subnet) (object, error) {
		return c.subnets.wrap(s), decode(r, Subnet, s, "name", "description", "dns_nameservers")
	}))
	c.handle(neutron, "DELETE /subnets/{id}", http.StatusNoContent, c.subnets.deletion(c.releaseSubnet))
}

func (c *Cloud) createNetwork(r *http.Request) (object, error) {
	n := &network{AdminStateUp: true}
	if err := decode(r, Network, n, "name", "description", "admin_state_up"); err != nil {
		return nil, err
	}
	if err := checkQuota(c, &c.networks); err != nil {
		return nil, err
	}
	return c.networks.wrap(c.networks.add(n)), nil
}

func (c *Cloud) releaseNetwork(n *network) error {
	if _, used := c.ports.first(func(p *port) bool { return p.NetworkID == n.ID }); used {
		return refuse(http.StatusConflict, "NetworkInUse",
			"Unable to complete operation on network %s. There are one or more ports still in use on the network.", n.ID)
	}
	c.subnets.remove(func(s *subnet) bool { return s.NetworkID == n.ID })
	return nil
}

func (c *Cloud) createSubnet(r *http.Request) (object, error) {
	s := &subnet{NameServers: []netip.Addr{}}
	if err := decode(r, Subnet, s, "name", "description", "network_id", "ip_version", "cidr", "dns_nameservers"); err != nil {
		return nil, err
	}
	if _, err := c.networks.get(s.NetworkID); err != nil {
		return nil, err
	}
	if s.IPVersion != 4 || !s.CIDR.Addr().Is4() {
		return nil, badRequest("Invalid input for operation: a subnet needs ip_version 4 and a cidr of that version.")
	}
	if _, overlaps := c.subnets.first(func(other *subnet) bool { return other.NetworkID == s.NetworkID && other.CIDR.Overlaps(s.CIDR) }); overlaps {
		return nil, badRequest("Invalid input for operation: Requested subnet with cidr: %s for network: %s overlaps with another subnet.", s.CIDR, s.NetworkID)
	}
	if err := checkQuota(c, &c.subnets); err != nil {
		return nil, err
	}
	return c.subnets.wrap(c.subnets.add(s)), nil
}

func (c *Cloud) releaseSubnet(s *subnet) error {
	if _, used := c.ports.first(func(p *port) bool { return p.address().SubnetID == s.ID }); used {
		return refuse(http.StatusConflict, "SubnetInUse",
			"Unable to complete operation on subnet %s: One or more ports have an IP allocation from this subnet.", s.ID)
	}
	return nil
}

func (c *Cloud) firstSubnet(networkID string) (*subnet, bool) {
	return c.subnets.first(func(s *subnet) bool { return s.NetworkID == networkID })
}
