package mockstack

import "net/http"

// This file has the lists that a project cannot change here.

func (c *Cloud) serveFlavorsAndImages() {
	c.flavors.kind, c.images.kind = "flavor", "image"
	// The first two fill a page, so that a client has to ask for the next.
	for _, name := range []string{"m1.tiny", "m1.small", Flavor} {
		c.flavors.add(&common{Name: name})
	}
	c.images.add(&common{ID: ImageID, Name: ImageName, Status: "active"})

	c.handle(nova, "GET /flavors/detail", http.StatusOK, c.flavors.list)
	c.handle(glance, "GET /images", http.StatusOK, c.images.list)
}

// serveLoadBalancers answers the list that provider-openstack reads before it deletes a subnet.
func (c *Cloud) serveLoadBalancers() {
	none := table[*common]{kind: "loadbalancer"}
	c.handle(octavia, "GET /lbaas/loadbalancers", http.StatusOK, none.list)
}
