// Package mockstack is an OpenStack in memory, with one region and one project.
// It serves the parts of Keystone, Neutron, Nova, Glance, Designate and Octavia
// that Gardener's provider-openstack uses.
//
// It refuses what OpenStack refuses: a wrong login, a request without a valid
// token, an unknown attribute, a reference to something that does not exist, the
// deletion of something that is in use, and whatever exceeds a quota. A list comes
// in pages of two. A server is a sandbox host, and its security groups filter its
// packets.
//
// It differs from a cloud in these ways:
//   - A server is active, and gone, as soon as the request is answered.
//   - A server's address is not from its subnet's range.
//   - A floating IP is a second interface of the server.
//   - Only TCP over IPv4 passes, and a server cannot connect to the outside.
//   - DNS records are stored, and not served.
//
// The program must be in a sandbox with namespaces; see [sandbox.Enter].
package mockstack
