package mockstack

import (
	"net/http"
	"net/netip"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

type floatingIP struct {
	common
	NetworkID string     `json:"floating_network_id"`
	SubnetID  string     `json:"subnet_id"`
	IP        netip.Addr `json:"floating_ip_address"`
	PortID    string     `json:"port_id"`

	address *sandbox.MovableAddress
	port    *port // nil unless it is associated
}

func (c *Cloud) serveFloatingIPs() {
	c.floatingIPs.kind = FloatingIP
	c.handle(neutron, "GET /floatingips", http.StatusOK, c.floatingIPs.list)
	c.handle(neutron, "GET /floatingips/{id}", http.StatusOK, c.floatingIPs.show)
	c.handle(neutron, "POST /floatingips", http.StatusCreated, c.createFloatingIP)
	c.handle(neutron, "PUT /floatingips/{id}", http.StatusOK, c.floatingIPs.change(c.associate))
	c.handle(neutron, "DELETE /floatingips/{id}", http.StatusNoContent, c.floatingIPs.deletion(func(f *floatingIP) error {
		return f.address.Close()
	}))
}

func (c *Cloud) createFloatingIP(r *http.Request) (_ object, err error) {
	f := &floatingIP{common: common{Status: "DOWN"}}
	if err := decode(r, FloatingIP, f, "description", "floating_network_id", "subnet_id"); err != nil {
		return nil, err
	}
	if _, err := c.externalSubnet(f.NetworkID); err != nil {
		return nil, err
	}
	if err := checkQuota(c, &c.floatingIPs); err != nil {
		return nil, err
	}
	if f.address, err = c.options.Public.NewMovableAddress(); err != nil {
		return nil, err
	}
	f.IP = f.address.IPv4
	return c.floatingIPs.wrap(c.floatingIPs.add(f)), nil
}

// associate gives the floating IP to the port in the request, or to none.
func (c *Cloud) associate(r *http.Request, f *floatingIP) (object, error) {
	var request floatingIP
	if err := decode(r, FloatingIP, &request, "port_id"); err != nil {
		return nil, err
	}
	if request.PortID == "" {
		return c.floatingIPs.wrap(f), f.dissociate()
	}
	p, err := c.ports.get(request.PortID)
	if err != nil {
		return nil, err
	}
	s, err := c.servers.get(p.DeviceID)
	if err != nil {
		return nil, badRequest("Port %s does not belong to a server.", p.ID)
	}
	if !c.routes(p.address().SubnetID, f.NetworkID) {
		return nil, refuse(http.StatusNotFound, "ExternalGatewayForFloatingIPNotFound",
			"External network %s is not reachable from subnet %s. Therefore, cannot associate Port %s with a Floating IP.", f.NetworkID, p.address().SubnetID, p.ID)
	}
	if other, taken := c.floatingIPOf(p); taken && other != f {
		return nil, refuse(http.StatusConflict, "FloatingIPPortAlreadyAssociated", "Cannot associate floating IP %s with port %s, as it already has one.", f.IP, p.ID)
	}
	if err := f.address.MoveTo(s.host); err != nil {
		return nil, err
	}
	f.port, f.PortID, f.Status = p, p.ID, "ACTIVE"
	return c.floatingIPs.wrap(f), nil
}

func (f *floatingIP) dissociate() error {
	f.port, f.PortID, f.Status = nil, "", "DOWN"
	return f.address.MoveTo(nil)
}

func (c *Cloud) floatingIPOf(p *port) (*floatingIP, bool) {
	return c.floatingIPs.first(func(f *floatingIP) bool { return f.port == p })
}
