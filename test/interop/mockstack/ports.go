package mockstack

import (
	"net/http"
	"net/netip"
)

// port connects a router or a server to a subnet. It comes and goes with them.
type port struct {
	common
	NetworkID      string     `json:"network_id"`
	DeviceID       string     `json:"device_id"`
	DeviceOwner    string     `json:"device_owner"`
	FixedIPs       [1]fixedIP `json:"fixed_ips"`
	SecurityGroups []string   `json:"security_groups"`
}

type fixedIP struct {
	SubnetID string     `json:"subnet_id"`
	IP       netip.Addr `json:"ip_address"`
}

func (p *port) address() fixedIP { return p.FixedIPs[0] }

func (c *Cloud) servePorts() {
	c.ports.kind = Port
	c.ports.filters = map[string]func(*port, string) bool{
		"fixed_ips": func(p *port, value string) bool {
			return value == "subnet_id="+p.address().SubnetID || value == "ip_address="+p.address().IP.String()
		},
	}
	c.handle(neutron, "GET /ports", http.StatusOK, c.ports.list)
	c.handle(neutron, "GET /ports/{id}", http.StatusOK, c.ports.show)
}
