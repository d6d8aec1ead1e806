package mockstack

import (
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// What the cloud has from the start. The credentials are made up.
const (
	Region           = "lab"
	AvailabilityZone = "lab-a"

	Domain   = "lab-domain"
	Project  = "lab-project"
	User     = "lab-user"
	Password = "made-up-password"

	ApplicationCredentialID     = "3f6b1c0d9a8e4b27b5d04c6e7f812a93"
	ApplicationCredentialSecret = "made-up-secret"

	ExternalNetwork = "public"
	Flavor          = "m1.large"
	ImageID         = "7a1d3c52-0b6e-4f89-a4c7-52e9d8b1f603"
	ImageName       = "lab-image"
	DNSZone         = "example.test"

	// IdentityPath follows the cloud's address in the URL to log in at.
	IdentityPath = "/identity/v3"
)

// Options says where a cloud's servers run.
type Options struct {
	// Private is the network of all servers. Floating IPs come from Public.
	Private, Public *sandbox.Network
	// Boot starts a host on Private alone, and has it run the user data. The cloud
	// calls stop when the server is deleted.
	Boot func(name string, userData []byte) (host *sandbox.Host, stop func() error, err error)
}

// Cloud is the state of the mock, and the HTTP handler of all its services. It
// is safe for concurrent use.
type Cloud struct {
	options Options
	mux     *http.ServeMux

	mu     sync.Mutex // held for the whole of a request
	tokens map[string]bool
	quotas map[Kind]int

	networks     table[*network]
	subnets      table[*subnet]
	routers      table[*router]
	ports        table[*port]
	floatingIPs  table[*floatingIP]
	groups       table[*securityGroup]
	rules        table[*rule]
	flavors      table[*common]
	images       table[*common]
	keyPairs     table[*keyPair]
	serverGroups table[*serverGroup]
	servers      table[*server]
	zones        table[*common]
	recordSets   table[*recordSet]
}

// New returns a cloud in which the project owns nothing. The caller closes it.
func New(o Options) *Cloud {
	c := &Cloud{options: o, mux: http.NewServeMux(), tokens: map[string]bool{}, quotas: map[Kind]int{}}
	for _, serve := range []func(){
		c.serveIdentity, c.serveNetworks, c.serveRouters, c.servePorts, c.serveFloatingIPs, c.serveSecurityGroups,
		c.serveFlavorsAndImages, c.serveKeyPairs, c.serveServerGroups, c.serveServers, c.serveDNS, c.serveLoadBalancers,
	} {
		serve()
	}
	return c
}

// ServeHTTP answers a request to any of the services.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mux.ServeHTTP(w, r)
}

// Close stops all servers.
func (c *Cloud) Close() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.servers.rows {
		err = errors.Join(err, s.stop())
	}
	c.servers.rows = nil
	return err
}

// Resource is something that the project owns.
type Resource struct {
	Kind     Kind
	ID, Name string
}

// Resources returns all that the project owns, or only that of the given kinds.
func (c *Cloud) Resources(kinds ...Kind) []Resource {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := slices.Concat(c.networks.owned(), c.subnets.owned(), c.routers.owned(), c.ports.owned(), c.floatingIPs.owned(),
		c.groups.owned(), c.rules.owned(), c.keyPairs.owned(), c.serverGroups.owned(), c.servers.owned(), c.recordSets.owned())
	return slices.DeleteFunc(all, func(r Resource) bool { return len(kinds) > 0 && !slices.Contains(kinds, r.Kind) })
}

// Host returns the host of the server with that name, or nil.
func (c *Cloud) Host(name string) *sandbox.Host {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s, found := c.servers.named(name); found {
		return s.host
	}
	return nil
}
