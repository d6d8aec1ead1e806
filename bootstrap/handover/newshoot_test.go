package handover_test

import (
	"net"
	"net/netip"
	"sync"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/nameserver"
)

var _ = Describe("A Shoot that may be running already", func() {
	const name = "api.root.example"
	type names = map[string]nameserver.Entry
	var (
		w       *world
		zone    = nameserver.Entry{Zone: true}
		running = names{"root.example": zone, name: {Addresses: []netip.Addr{netip.MustParseAddr("198.18.0.9")}}}
	)
	BeforeEach(func() { w = newWorld() })
	serve := func(known names) net.PacketConn {
		GinkgoHelper()
		socket, err := net.ListenPacket("udp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		var serving sync.WaitGroup
		serving.Go(func() { nameserver.Serve(socket, func(name string) nameserver.Entry { return known[name] }) })
		DeferCleanup(func() { _ = socket.Close(); serving.Wait() })
		w.config.Resolver = nameserver.Resolver(socket.LocalAddr().String())
		return socket
	}
	expectRefusal := func(want string) {
		GinkgoHelper()
		w.forbidWrites()
		Expect(w.run()).Error().To(And(MatchError(handover.ErrShootMayBeRunning), MatchError(MatchRegexp(`(?s)`+want+`.*skip the check new-shoot`))))
	}

	DescribeTable("is refused before anything is written, if its name",
		func(known names, want string) {
			serve(known)
			expectRefusal(want)
		},
		Entry("has an address", running, name+` points at "198.18.0.9"`),
		Entry("has only an IPv6 address", names{"root.example": zone, name: {Addresses: []netip.Addr{netip.MustParseAddr("2001:db8::9")}}}, "2001:db8::9"),
		Entry("is an alias for a name that only the cloud resolves", names{"root.example": zone, name: {Alias: "ip-10-0-0-9.ec2.internal."}}, "ip-10-0-0-9"),
		Entry("makes the name server fail", names{"root.example": zone, name: {Failure: dnsmessage.RCodeServerFailure}}, "cannot tell"),
		Entry("is refused by the name server", names{"root.example": zone, name: {Failure: dnsmessage.RCodeRefused}}, "cannot tell"),
		Entry("is in a zone that the name server does not see", names{"example": zone}, "may be private"),
	)

	It("is refused if no name server is there", func() {
		Expect(serve(nil).Close()).To(Succeed())
		expectRefusal("cannot tell")
	})

	It("is known by the Shoot's domain if there is no DNSRecord, until the Worker exists", func() {
		w.config.DNSRecord = nil
		serve(running)
		expectRefusal(name)
		w.config.Bootstrap.Client = w.Client
		serve(names{"root.example": zone})
		w.finish()
		serve(running)
		w.finish()
	})

	It("is not one whose name an earlier run has published", func() {
		serve(names{"root.example": zone})
		w.finish()
		serve(running)
		w.finish()
	})

	It("is set up for a user who skips the check", func() {
		serve(running)
		w.config.Init.SkipChecks = []string{"new-shoot"}
		w.finish()
		Expect(stored[extensionsv1alpha1.DNSRecord](w, "root-external").Spec.Values).To(HaveLen(1))
	})

	It("is looked for in the fake network alone by a test on bootstraptest", func() {
		w.FailCheck("new-shoot", "the fake has failed")
		expectRefusal("the fake has failed")
	})
})
