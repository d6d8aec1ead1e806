package mockstack

import "net/http"

const routerInterface = "network:router_interface"

type router struct {
	common
	Gateway *gateway `json:"external_gateway_info"`
}

type gateway struct {
	NetworkID  string    `json:"network_id"`
	EnableSNAT *bool     `json:"enable_snat,omitempty"`
	FixedIPs   []fixedIP `json:"external_fixed_ips"`
}

// interfaceRequest is the body of a request to add or remove a router's interface.
type interfaceRequest struct {
	SubnetID string `json:"subnet_id"`
	PortID   string `json:"port_id"`
}

func (c *Cloud) serveRouters() {
	c.routers.kind = Router
	c.handle(neutron, "GET /routers", http.StatusOK, c.routers.list)
	c.handle(neutron, "GET /routers/{id}", http.StatusOK, c.routers.show)
	c.handle(neutron, "POST /routers", http.StatusCreated, c.createRouter)
	c.handle(neutron, "PUT /routers/{id}", http.StatusOK, c.routers.change(func(r *http.Request, found *router) (object, error) {
		return c.routers.wrap(found), decode(r, Router, found, "name", "description")
	}))
	c.handle(neutron, "PUT /routers/{id}/add_router_interface", http.StatusOK, c.routers.change(c.addInterface))
	c.handle(neutron, "PUT /routers/{id}/remove_router_interface", http.StatusOK, c.routers.change(c.removeInterface))
	c.handle(neutron, "DELETE /routers/{id}", http.StatusNoContent, c.routers.deletion(func(found *router) error {
		if _, used := c.ports.first(func(p *port) bool { return p.DeviceID == found.ID }); used {
			return refuse(http.StatusConflict, "RouterInUse", "Router %s still has ports", found.ID)
		}
		return nil
	}))
}

func (c *Cloud) createRouter(r *http.Request) (object, error) {
	made := new(router)
	if err := decode(r, Router, made, "name", "description", "external_gateway_info"); err != nil {
		return nil, err
	}
	if made.Gateway != nil {
		external, err := c.externalSubnet(made.Gateway.NetworkID)
		if err != nil {
			return nil, err
		}
		made.Gateway.FixedIPs = []fixedIP{{external.ID, c.options.Public.Unused().IPv4}}
	}
	if err := checkQuota(c, &c.routers); err != nil {
		return nil, err
	}
	return c.routers.wrap(c.routers.add(made)), nil
}

func (c *Cloud) externalSubnet(networkID string) (*subnet, error) {
	n, err := c.networks.get(networkID)
	if err != nil {
		return nil, err
	}
	if !n.External {
		return nil, badRequest("Network %s is not an external network.", n.ID)
	}
	s, _ := c.firstSubnet(n.ID) // each external network has one
	return s, nil
}

func (c *Cloud) interfaceOn(subnetID string) (*port, bool) {
	return c.ports.first(func(p *port) bool { return p.DeviceOwner == routerInterface && p.address().SubnetID == subnetID })
}

func (c *Cloud) addInterface(r *http.Request, found *router) (object, error) {
	var request interfaceRequest
	if err := decode(r, "", &request, "subnet_id"); err != nil {
		return nil, err
	}
	s, err := c.subnets.get(request.SubnetID)
	if err != nil {
		return nil, err
	}
	if other, taken := c.interfaceOn(s.ID); taken {
		return nil, badRequest("Bad router request: Router %s already has a port on subnet %s.", other.DeviceID, s.ID)
	}
	p := c.ports.add(&port{NetworkID: s.NetworkID, DeviceID: found.ID, DeviceOwner: routerInterface, FixedIPs: [1]fixedIP{{s.ID, s.CIDR.Addr().Next()}}})
	return object{"id": found.ID, "subnet_id": s.ID, "port_id": p.ID}, nil
}

func (c *Cloud) removeInterface(r *http.Request, found *router) (object, error) {
	var request interfaceRequest
	if err := decode(r, "", &request, "subnet_id", "port_id"); err != nil {
		return nil, err
	}
	p, exists := c.interfaceOn(request.SubnetID)
	if !exists || p.DeviceID != found.ID {
		return nil, refuse(http.StatusNotFound, "RouterInterfaceNotFoundForSubnet", "Router %s has no interface on subnet %s", found.ID, request.SubnetID)
	}
	if _, needed := c.floatingIPs.first(func(f *floatingIP) bool { return f.port != nil && f.port.address().SubnetID == request.SubnetID }); needed {
		return nil, refuse(http.StatusConflict, "RouterInterfaceInUseByFloatingIP",
			"Router interface for subnet %s on router %s cannot be deleted, as it is required by one or more floating IPs.", request.SubnetID, found.ID)
	}
	c.ports.remove(func(other *port) bool { return other == p })
	return object{"id": found.ID, "subnet_id": request.SubnetID, "port_id": p.ID}, nil
}

// routes reports whether a router connects the subnet to the external network.
func (c *Cloud) routes(subnetID, externalNetworkID string) bool {
	p, exists := c.interfaceOn(subnetID)
	if !exists {
		return false
	}
	found, _ := c.routers.get(p.DeviceID) // a router with a port cannot be deleted
	return found.Gateway != nil && found.Gateway.NetworkID == externalNetworkID
}
