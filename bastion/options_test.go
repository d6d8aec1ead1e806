package bastion_test

import (
	"errors"
	"net/netip"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func gcp(o *bastion.Options) { o.Type = "gcp" }

func detected(addrs ...string) change {
	return func(o *bastion.Options) {
		o.Ingress = nil
		for _, addr := range addrs {
			o.DetectedIngress = append(o.DetectedIngress, netip.MustParseAddr(addr))
		}
	}
}

var _ = Describe("Options", suite.FakeClock, func() {
	DescribeTable("name every wrong field", func(o bastion.Options, want ...string) {
		_, err := bastion.New(newWorld().client, o)
		Expect(err).To(MatchError(HavePrefix("configure Bastion ")))
		var fields []string
		for wrong := range strings.Lines(errors.Unwrap(err).Error()) {
			name, _, _ := strings.Cut(wrong, ": ")
			fields = append(fields, name)
		}
		Expect(fields).To(Equal(want))
	},
		Entry("when empty", bastion.Options{}, "Name", "Namespace", "Type", "Ingress"),
		Entry("when all is wrong", bastion.Options{
			Name: strings.Repeat("a", 240), Namespace: "a.b", Type: "aws",
			Ingress: []netip.Prefix{{}, netip.MustParsePrefix("203.0.113.7/0"), netip.MustParsePrefix("::ffff:203.0.113.7/128")},
			User:    "a'; reboot", Port: 65536, Timeout: -1, CleanupTimeout: -1, DetectedIngress: []netip.Addr{netip.IPv4Unspecified()},
			ProviderConfig: &runtime.RawExtension{Raw: []byte("{")},
			Labels:         map[string]string{"a b": "", "app.kubernetes.io/managed-by": "me"},
		}, "Name", "Namespace", "Ingress[0]", "Ingress[1]", "Ingress[2]", "DetectedIngress[0]", "User", "Port", "Timeout", "CleanupTimeout",
			"ProviderConfig", "Labels", "Labels[app.kubernetes.io/managed-by]"),
	)

	It("are checked by New, with the client", func() {
		Expect(bastion.New(nil, bastion.Options{})).Error().To(MatchError(And(ContainSubstring("the client is nil"), ContainSubstring("Ingress: is required"))))
	})

	DescribeTable("on GCP refuse IPv6 before anything is made", func(ctx SpecContext, change change, want string) {
		w := newWorld()
		Expect(bastion.Open(ctx, w.client, w.options(gcp, change))).Error().To(MatchError(ContainSubstring(want)))
		Expect(w.written()).To(BeEmpty())
	},
		Entry("a range that was given", ingress("203.0.113.7/32", "2001:db8::/64"), "Ingress[1]: 2001:db8::/64: the provider gcp takes no IPv6", patience),
		Entry("when nothing else was detected", detected("2001:db8::1"), "only IPv6 addresses were detected", patience),
	)

	DescribeTable("give the ingress", func(ctx SpecContext, changes []change, want ...string) {
		w := newWorld()
		w.deploy(ctx, changes...)
		Expect(cidrs(w.bastion())).To(Equal(want))
	},
		Entry("sorted, masked and once each", []change{ingress("2001:db8::/64", "203.0.113.7/24", "203.0.113.0/24")}, "203.0.113.0/24", "2001:db8::/64"),
		Entry("open to all when written out", []change{ingress("0.0.0.0/0")}, "0.0.0.0/0"),
		Entry("with detected addresses", []change{detected("2001:db8::1%eth0", "::ffff:203.0.113.7")}, "203.0.113.7/32", "2001:db8::1/128"),
		Entry("without a detected IPv6 address on GCP", []change{gcp, detected("2001:db8::1", "203.0.113.7")}, "203.0.113.7/32"),
	)
})
