package mockstack_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/dns/v2/recordsets"
	"github.com/gophercloud/gophercloud/v2/openstack/dns/v2/zones"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"github.com/gophercloud/gophercloud/v2/pagination"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/interop/mockstack"
)

var _ = Describe("A login", inSandbox, func() {
	DescribeTable("is refused with a wrong", func(ctx context.Context, spoil func(*gophercloud.AuthOptions)) {
		login := newProject(ctx).login
		spoil(&login)
		Expect(openstack.AuthenticatedClient(ctx, login)).Error().To(refusal(401, "requires authentication"))
	},
		Entry("password", func(o *gophercloud.AuthOptions) { o.Password = "other" }),
		Entry("user", func(o *gophercloud.AuthOptions) { o.Username = "other" }),
		Entry("project", func(o *gophercloud.AuthOptions) { o.TenantName = "other" }),
		Entry("domain", func(o *gophercloud.AuthOptions) { o.DomainName = "other" }),
	)

	It("takes an application credential, with its own secret alone", func(ctx context.Context) {
		login := gophercloud.AuthOptions{IdentityEndpoint: newProject(ctx).login.IdentityEndpoint, ApplicationCredentialID: "other", ApplicationCredentialSecret: "other"}
		Expect(openstack.AuthenticatedClient(ctx, login)).Error().To(refusal(404, "Could not find Application Credential"))
		login.ApplicationCredentialID = mockstack.ApplicationCredentialID
		Expect(openstack.AuthenticatedClient(ctx, login)).Error().To(refusal(401, "requires authentication"))
		login.ApplicationCredentialSecret = mockstack.ApplicationCredentialSecret
		Expect(openstack.AuthenticatedClient(ctx, login)).NotTo(BeNil())
	})

	It("gives a token that each service checks", func(ctx context.Context) {
		p := newProject(ctx)
		p.RevokeTokens()
		for _, list := range []pagination.Pager{networks.List(p.neutron, nil), servers.List(p.nova, nil), zones.List(p.dns, nil)} {
			_, err := list.AllPages(ctx)
			Expect(err).To(refusal(401, "requires authentication"))
		}
	})
})

var _ = Describe("The API", inSandbox, func() {
	It("gives a list in pages, and keeps its filter for each", func(ctx context.Context) {
		p := newProject(ctx)
		for i := range 10 {
			must(networks.Create(ctx, p.neutron, networks.CreateOpts{Name: fmt.Sprint("remainder-", i%2), Description: fmt.Sprint(i)}).Extract())
		}
		var pages []string
		Expect(networks.List(p.neutron, networks.ListOpts{Name: "remainder-1"}).EachPage(ctx, func(_ context.Context, page pagination.Page) (bool, error) {
			var numbers string
			for _, n := range must(networks.ExtractNetworks(page)) {
				numbers += n.Description
			}
			pages = append(pages, numbers)
			return true, nil
		})).To(Succeed())
		Expect(pages).To(Equal([]string{"13", "57", "9"}))
	})

	It("refuses an attribute and a filter that it does not know", func(ctx context.Context) {
		p := newProject(ctx)
		Expect(networks.Create(ctx, p.neutron, networks.CreateOpts{Shared: new(true)}).Err).To(refusal(400, "Unrecognized attribute(s) 'shared'"))
		_, err := networks.List(p.neutron, networks.ListOpts{Tags: "any"}).AllPages(ctx)
		Expect(err).To(refusal(400, "invalid attribute for filtering"))
		Expect(p.Resources()).To(BeEmpty())
	})

	It("deletes nothing that is in use", func(ctx context.Context) {
		s := newSite(ctx)
		server, group := s.boot(ctx, "machine")
		ip := must(s.expose(ctx, server))
		removeInterface := func() error {
			return routers.RemoveInterface(ctx, s.neutron, s.router, routers.RemoveInterfaceOpts{SubnetID: s.subnet}).Err
		}
		Expect(groups.Delete(ctx, s.neutron, group).Err).To(refusal(409, "SecurityGroupInUse"))
		Expect(removeInterface()).To(refusal(409, "RouterInterfaceInUseByFloatingIP"))
		Expect(servers.Delete(ctx, s.nova, server).Err).To(Succeed())

		Expect(routers.Delete(ctx, s.neutron, s.router).Err).To(refusal(409, "RouterInUse"))
		Expect(subnets.Delete(ctx, s.neutron, s.subnet).Err).To(refusal(409, "SubnetInUse"))
		Expect(networks.Delete(ctx, s.neutron, s.network).Err).To(refusal(409, "NetworkInUse"))
		Expect(networks.Delete(ctx, s.neutron, s.external).Err).To(refusal(403, "another project"))
		Expect(removeInterface()).To(Succeed())
		Expect(routers.Delete(ctx, s.neutron, s.router).Err).To(Succeed())
		Expect(networks.Delete(ctx, s.neutron, s.network).Err).To(Succeed())
		Expect(groups.Delete(ctx, s.neutron, group).Err).To(Succeed())

		By("keeping the floating IP of a deleted server")
		Expect(s.Resources()).To(ConsistOf(HaveField("ID", ip.ID)))
		Expect(floatingips.Get(ctx, s.neutron, ip.ID).Extract()).To(And(HaveField("Status", "DOWN"), HaveField("PortID", "")))
	})

	It("gives no floating IP to a server without a router", func(ctx context.Context) {
		s := newSite(ctx)
		server, _ := s.boot(ctx, "machine")
		must(routers.RemoveInterface(ctx, s.neutron, s.router, routers.RemoveInterfaceOpts{SubnetID: s.subnet}).Extract())
		_, err := s.expose(ctx, server)
		Expect(err).To(refusal(404, "ExternalGatewayForFloatingIPNotFound"))
	})

	It("holds a project to its quotas", func(ctx context.Context) {
		s := newSite(ctx)
		s.SetQuota(mockstack.Network, 1)
		s.SetQuota(mockstack.Server, 0)
		Expect(networks.Create(ctx, s.neutron, networks.CreateOpts{}).Err).To(refusal(409, "Quota exceeded for resources: ['network']"))
		Expect(servers.Create(ctx, s.nova, s.serverOptions(ctx, "machine"), nil).Err).To(refusal(403, "already used 0 of 0 instances"))
		s.SetQuota(mockstack.Network, mockstack.Unlimited)
		Expect(networks.Create(ctx, s.neutron, networks.CreateOpts{}).Err).To(Succeed())
	})

	DescribeTable("refuses a server with", func(ctx context.Context, spoil func(*servers.CreateOpts), reason string) {
		s := newSite(ctx)
		options := s.serverOptions(ctx, "machine")
		spoil(&options)
		Expect(servers.Create(ctx, s.nova, options, nil).Err).To(refusal(400, reason))
		Expect(s.Resources(mockstack.Server)).To(BeEmpty())
	},
		Entry("an unknown image", func(o *servers.CreateOpts) { o.ImageRef = "other" }, "Image other could not be found"),
		Entry("an unknown flavor", func(o *servers.CreateOpts) { o.FlavorRef = "other" }, "Flavor other could not be found"),
		Entry("an unknown zone", func(o *servers.CreateOpts) { o.AvailabilityZone = "other" }, "availability zone is not available"),
		Entry("an unknown security group", func(o *servers.CreateOpts) { o.SecurityGroups = []string{"other"} }, "Unable to find security_group"),
		Entry("too much user data", func(o *servers.CreateOpts) { o.UserData = []byte(strings.Repeat("#", 49152)) }, "user_data"),
	)

	It("lists a server's address under its network's present name", func(ctx context.Context) {
		s := newSite(ctx)
		server, _ := s.boot(ctx, "machine")
		must(networks.Update(ctx, s.neutron, s.network, networks.UpdateOpts{Name: new("renamed")}).Extract())
		Expect(servers.Get(ctx, s.nova, server).Extract()).To(HaveField("Addresses",
			HaveKeyWithValue("renamed", ConsistOf(HaveKeyWithValue("addr", s.Host("machine").Addresses[0].IPv4.String())))))
	})

	It("knows the soft policies of server groups from microversion 2.15 on", func(ctx context.Context) {
		p, options := newProject(ctx), servergroups.CreateOpts{Name: "pool", Policies: []string{"soft-anti-affinity"}}
		Expect(servergroups.Create(ctx, p.nova, options).Err).To(refusal(400, "policies"))
		p.nova.Microversion = "2.15"
		Expect(servergroups.Create(ctx, p.nova, options).Err).To(Succeed())
	})

	It("keeps a DNS record inside its zone, and away from a CNAME", func(ctx context.Context) {
		p, name := newProject(ctx), "api."+mockstack.DNSZone
		zone := all(ctx, zones.List(p.dns, nil), zones.ExtractZones)[2]
		create := func(name, kind, value string) error {
			return recordsets.Create(ctx, p.dns, zone.ID, recordsets.CreateOpts{Name: name + ".", Type: kind, Records: []string{value}}).Err
		}
		Expect(create("api.other.test", "A", "192.0.2.1")).To(refusal(400, "parent zone"))
		Expect(create(name, "A", "machine")).To(refusal(400, "ipv4"))
		Expect(create(name, "A", "192.0.2.1")).To(Succeed())
		Expect(create(name, "A", "192.0.2.2")).To(refusal(409, "duplicate_recordset"))
		Expect(create(name, "CNAME", "machine.test.")).To(refusal(400, "CNAME"))
		Expect(p.Records(name)).To(ConsistOf("192.0.2.1"))
	})
})
