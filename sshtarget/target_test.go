package sshtarget_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/sshtarget"
)

var _ = Describe("FromAddresses", func() {
	DescribeTable("makes the same choice in any order, whatever the clutter",
		func(route sshtarget.Route, want ...string) {
			addrs := []corev1.NodeAddress{
				{Type: corev1.NodeExternalDNS, Address: "cp.example"},
				{Type: corev1.NodeExternalIP, Address: "203.0.113.7"},
				{Type: corev1.NodeHostName, Address: "Machine-0"},
				{Type: corev1.NodeHostName, Address: "cp.internal"},
				{Type: corev1.NodeInternalDNS, Address: "cp.internal"},
				{Type: corev1.NodeInternalIP, Address: "[2001:DB8:0::7]"},
				{Type: corev1.NodeInternalIP, Address: "2001:db8::7"},
				{Type: corev1.NodeInternalIP, Address: "192.0.2.10"},
				{Type: corev1.NodeInternalIP, Address: "192.0.2.9"},
				{Type: corev1.NodeInternalIP, Address: ""},
				{Type: "Rack", Address: "row 3"},
			}
			random := rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0))
			for range 50 {
				random.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
				Expect(sshtarget.FromAddresses("cp-0", addrs, route)).To(Equal(targetAt(want...)))
			}
		},
		Entry("behind a bastion", sshtarget.ViaBastion, "192.0.2.9", "192.0.2.10", "2001:db8::7", "cp.internal", "machine-0", "203.0.113.7", "cp.example"),
		Entry("without one", sshtarget.Direct, "203.0.113.7", "cp.example"),
	)

	It("lists what there is and suggests a bastion when nothing is external", func() {
		Expect(sshtarget.FromAddresses("cp-0", []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.7"}}, sshtarget.Direct)).Error().
			To(MatchError(`machine cp-0 has no external address, only InternalIP "192.0.2.7": reach it through a bastion`))
	})
})

var _ = Describe("An address", func() {
	dialled := func(ctx context.Context, addr string) (got []string, err error) {
		_, config := scriptedLogin(nil)
		config.Port = 2200
		config.Via = dialerFunc(func(_ context.Context, _, addr string) (net.Conn, error) {
			got = append(got, addr)
			return nil, errors.New("not now")
		})
		err = tryLogin(ctx, targetAt(addr, addr), config)
		return got, err
	}

	DescribeTable("reaches the Dialer once, unresolved",
		func(ctx SpecContext, addr, want string) {
			got, _ := dialled(ctx, addr)
			Expect(got).To(HaveExactElements(want))
		},
		Entry(nil, "machine_0.internal", "machine_0.internal:2200"),
		Entry(nil, "192.0.2.7:22", "192.0.2.7:22"),
		Entry(nil, "2001:db8::7:22", "[2001:db8::7:22]:2200"),
		Entry(nil, "[2001:db8::7]", "[2001:db8::7]:2200"),
		Entry(nil, "[2001:db8::7]:22", "[2001:db8::7]:22"),
		Entry(nil, "fe80::7%Eth0", "[fe80::7%Eth0]:2200"),
	)

	DescribeTable("is refused if a program could take it for something else",
		func(ctx SpecContext, addr string) {
			got, err := dialled(ctx, addr)
			Expect(err).To(saying("address "))
			Expect(got).To(BeEmpty())
			Expect(sshtarget.FromAddresses("cp-0", []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: addr}}, sshtarget.ViaBastion)).Error().
				To(saying("machine cp-0: Hostname address "))
		},
		Entry(nil, "-oProxyCommand=true"),
		Entry(nil, "-v"),
		Entry("with a newline", "cp-0\n"),
		Entry(nil, "cp 0"),
		Entry(nil, "root@cp-0"),
		Entry(nil, "fe80::7%$(id)"),
		Entry(nil, "cp-0:ssh"),
		Entry(nil, "cp-0:0"),
		Entry(nil, ":22"),
	)
})

func FuzzFromAddresses(f *testing.F) {
	for _, seed := range []string{"CP-0:22", "[fe80::1%eth0]:2", "::ffff:192.0.2.1", "[-x]"} {
		f.Add(seed)
	}
	parse := func(addr string) ([]string, error) {
		target, err := sshtarget.FromAddresses("m", []corev1.NodeAddress{{Type: corev1.NodeExternalIP, Address: addr}}, sshtarget.Direct)
		return target.Addrs, err
	}
	f.Fuzz(func(t *testing.T, addr string) {
		got, err := parse(addr)
		if err != nil {
			return
		}
		if again, _ := parse(got[0]); !slices.Equal(again, got) || got[0][0] == '-' || strings.ContainsAny(got[0], " \t\r\n\x00'\"$`;@*,#") {
			t.Fatalf("%q became %q, then %q", addr, got, again)
		}
	})
}
