package mockstack_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"github.com/gophercloud/gophercloud/v2/pagination"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/gardenboot/gardenboot/test/interop/mockstack"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) {
	sandbox.EnterTest()
	suite.Main(m)
}

func TestMockstack(t *testing.T) { suite.Run(t, "mockstack") }

var inSandbox = Label("real", "namespaces")

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// refusal matches the error of an answer with that status, whose body has the text.
func refusal(status int, text string) types.GomegaMatcher {
	return And(Satisfy(func(err error) bool { return gophercloud.ResponseCodeIs(err, status) }), MatchError(ContainSubstring(text)))
}

// all reads every page of a list.
func all[T any](ctx context.Context, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) []T {
	GinkgoHelper()
	return must(extract(must(pager.AllPages(ctx))))
}

// project is a new cloud, with the clients of OpenStack's own SDK.
type project struct {
	*mockstack.Cloud
	login              gophercloud.AuthOptions
	public             *sandbox.Network
	nova, neutron, dns *gophercloud.ServiceClient
}

func newProject(ctx context.Context) *project {
	GinkgoHelper()
	private, public := must(sandbox.NewPrivateNetwork()), must(sandbox.NewNetwork())
	DeferCleanup(private.Close)
	DeferCleanup(public.Close)
	p := &project{public: public, Cloud: mockstack.New(mockstack.Options{
		Private: private, Public: public,
		Boot: func(name string, _ []byte) (*sandbox.Host, func() error, error) {
			host, err := sandbox.StartHost(context.Background(), sandbox.HostOptions{Name: name, Networks: []*sandbox.Network{private}, NoUser: true, Stopped: true})
			return host, host.Close, err
		},
	})}
	DeferCleanup(p.Close)
	server := httptest.NewServer(p.Cloud)
	DeferCleanup(server.Close)
	DeferCleanup(http.DefaultClient.CloseIdleConnections)

	p.login = gophercloud.AuthOptions{
		IdentityEndpoint: server.URL + mockstack.IdentityPath,
		DomainName:       mockstack.Domain, TenantName: mockstack.Project, Username: mockstack.User, Password: mockstack.Password,
	}
	provider, region := must(openstack.AuthenticatedClient(ctx, p.login)), gophercloud.EndpointOpts{Region: mockstack.Region}
	p.nova, p.neutron = must(openstack.NewComputeV2(provider, region)), must(openstack.NewNetworkV2(provider, region))
	p.dns = must(openstack.NewDNSV2(provider, region))
	return p
}

// site is a network with a subnet, and a router that connects it to the external network.
type site struct {
	*project
	network, subnet, router, external string
}

func newSite(ctx context.Context) *site {
	GinkgoHelper()
	s := &site{project: newProject(ctx)}
	s.external = all(ctx, networks.List(s.neutron, networks.ListOpts{Name: mockstack.ExternalNetwork}), networks.ExtractNetworks)[0].ID
	s.network = must(networks.Create(ctx, s.neutron, networks.CreateOpts{Name: "nodes"}).Extract()).ID
	s.subnet = must(subnets.Create(ctx, s.neutron, subnets.CreateOpts{NetworkID: s.network, IPVersion: 4, CIDR: "10.0.0.0/16"}).Extract()).ID
	s.router = must(routers.Create(ctx, s.neutron, routers.CreateOpts{GatewayInfo: &routers.GatewayInfo{NetworkID: s.external}}).Extract()).ID
	must(routers.AddInterface(ctx, s.neutron, s.router, routers.AddInterfaceOpts{SubnetID: s.subnet}).Extract())
	return s
}

func (s *site) serverOptions(ctx context.Context, name string) servers.CreateOpts {
	GinkgoHelper()
	return servers.CreateOpts{
		Name: name, ImageRef: mockstack.ImageID, Networks: []servers.Network{{UUID: s.network}},
		FlavorRef: all(ctx, flavors.ListDetail(s.nova, nil), flavors.ExtractFlavors)[0].ID,
	}
}

// boot makes a server in a new security group of the same name, and returns the IDs of both.
func (s *site) boot(ctx context.Context, name string) (server, group string) {
	GinkgoHelper()
	group = must(groups.Create(ctx, s.neutron, groups.CreateOpts{Name: name}).Extract()).ID
	options := s.serverOptions(ctx, name)
	options.SecurityGroups = []string{name}
	return must(servers.Create(ctx, s.nova, options, nil).Extract()).ID, group
}

// expose tries to give a server a new floating IP.
func (s *site) expose(ctx context.Context, server string) (*floatingips.FloatingIP, error) {
	GinkgoHelper()
	ip := must(floatingips.Create(ctx, s.neutron, floatingips.CreateOpts{FloatingNetworkID: s.external}).Extract())
	port := all(ctx, ports.List(s.neutron, ports.ListOpts{DeviceID: server}), ports.ExtractPorts)[0]
	return floatingips.Update(ctx, s.neutron, ip.ID, floatingips.UpdateOpts{PortID: &port.ID}).Extract()
}
