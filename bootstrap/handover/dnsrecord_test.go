package handover_test

import (
	"context"
	"net"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// redirect reaches one machine under any address.
type redirect struct {
	via sshtarget.Dialer
	to  string
}

func (r redirect) DialContext(ctx context.Context, network, _ string) (net.Conn, error) {
	return r.via.DialContext(ctx, network, r.to)
}

var _ = Describe("The DNSRecord", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() {
		w = newWorld()
		Expect(w.steps().DeployCompanions(w.ctx)).To(Succeed())
	})
	type addresses = map[corev1.NodeAddressType]string
	deploy := func(have addresses) error {
		GinkgoHelper()
		machine := w.AddStatic("m")
		machine.Pool = "control-plane"
		machine.Via, machine.Addresses = redirect{machine.Via, net.JoinHostPort(machine.Addresses[0].Address, "22")}, nil
		for addressType, address := range have {
			machine.Addresses = append(machine.Addresses, corev1.NodeAddress{Type: addressType, Address: address})
		}
		conn, err := bootstrap.Connect(w.ctx, bootstrap.Config{SSH: w.Config.SSH}, []bootstrap.Machine{machine})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Disconnect)
		return w.steps().DeployDNSRecord(w.ctx, conn)
	}

	DescribeTable("points at the best address that Gardener takes",
		func(have addresses, kind, value string) {
			w.Handle("printenv SSH_CONNECTION", bootstraptest.Reply("192.0.2.1 40000 192.0.2.9 22\n"))
			Expect(deploy(have)).To(Succeed())
			Expect(stored[extensionsv1alpha1.DNSRecord](w, "root-external").Spec).To(And(HaveField("RecordType", BeEquivalentTo(kind)), HaveField("Values", []string{value})))
		},
		Entry("an internal IP", addresses{"Hostname": "m", "ExternalIP": "203.0.113.7", "InternalIP": "192.0.2.7"}, "A", "192.0.2.7"),
		Entry("an external IP before a host name", addresses{"Hostname": "m.internal", "ExternalIP": "203.0.113.7"}, "A", "203.0.113.7"),
		Entry("an external IP before a short name", addresses{"InternalDNS": "m", "ExternalIP": "203.0.113.7"}, "A", "203.0.113.7"),
		Entry("an IPv6 address", addresses{"InternalIP": "2001:db8::7"}, "AAAA", "2001:db8::7"),
		Entry("for a fully qualified name as on AWS, the IP that it stands for", addresses{"Hostname": "M.internal"}, "A", "192.0.2.9"),
		Entry("an internal name's IP before an external IP", addresses{"InternalDNS": "m.internal", "ExternalIP": "203.0.113.7"}, "A", "192.0.2.9"),
		Entry("for a short name alone, the IP that the machine was reached at", addresses{"Hostname": "m"}, "A", "192.0.2.9"),
	)

	DescribeTable("asks for values if a machine with a short name",
		func(answer bootstraptest.Handler) {
			w.Handle("printenv SSH_CONNECTION", answer)
			Expect(deploy(addresses{"Hostname": "m"})).To(MatchError(And(HavePrefix("machine m reports no IP"), HaveSuffix("give the DNSRecord values"))))
		},
		Entry("lacks the variable", bootstraptest.Exit(1, "")),
		Entry("prints nothing", bootstraptest.Reply("")),
		Entry("was reached on its loopback", bootstraptest.Reply("127.0.0.1 40000 127.0.0.1 22\n")),
	)

	It("takes the place of the CNAME of an earlier release", func() {
		record := &w.config.DNSRecord.Spec
		record.RecordType, record.Values = "CNAME", []string{"m.internal"}
		Expect(w.steps().DeployDNSRecord(w.ctx, nil)).To(Succeed())
		record.RecordType, record.Values = "", nil
		Expect(deploy(addresses{"Hostname": "m.internal"})).To(Succeed())
		Expect(stored[extensionsv1alpha1.DNSRecord](w, "root-external").Spec.RecordType).To(BeEquivalentTo("A"))
	})

	It("keeps its own values", func() {
		w.config.DNSRecord.Spec.RecordType, w.config.DNSRecord.Spec.Values = "CNAME", []string{"balancer.example"}
		w.finish()
		Expect(stored[extensionsv1alpha1.DNSRecord](w, "root-external").Spec.Values).To(ConsistOf("balancer.example"))
	})
})
