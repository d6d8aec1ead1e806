package bootstrap

import (
	"context"
	"errors"
	"net"
	"os"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// hops is a dialer that only says what a connection through it would pass.
type hops []string

func (hops) DialContext(context.Context, string, string) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

func hopsOf(via sshtarget.Dialer) hops {
	passed, _ := via.(hops) // none for nil and for a *net.Dialer
	return passed
}

// documentedRoutes returns the rows of the table under "Routes" in the manual.
func documentedRoutes() (rows []TableEntry) {
	page, _ := os.ReadFile("../docs/bootstrap.md") // the spec below fails without rows
	_, section, _ := strings.Cut(string(page), "\n## Routes\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, row := range regexp.MustCompile(`(?m)^\| (.+) \| (.+) \| (.+) \|$`).FindAllStringSubmatch(section, -1) {
		if row[1] != "Settings" {
			rows = append(rows, Entry(row[1], row[1], row[2], row[3]))
		}
	}
	return rows
}

var _ = Describe("The route to a machine", func() {
	const internal, external = "192.0.2.7", "203.0.113.7"

	It("has a table in the manual", func() {
		Expect(len(documentedRoutes())).To(BeNumerically(">=", 7), "at least one row for each setting")
	})

	DescribeTable("is as the manual says for", func(settings, way, addresses string) {
		var c Config
		m := Machine{Name: "m", Addresses: []corev1.NodeAddress{
			{Type: corev1.NodeExternalIP, Address: external}, {Type: corev1.NodeInternalIP, Address: internal},
		}}
		set := map[string]func(){
			"nothing":       func() {},
			"`Internal`":    func() { c.Internal = true },
			"`ViaOutside`":  func() { c.ViaOutside = true },
			"`SSH.Via`":     func() { c.SSH.Via = hops{"`SSH.Via`"} },
			"`SSH.Jumps`":   func() { c.SSH.Jumps = []sshtarget.Jump{{}} },
			"`Bastion`":     func() { c.Bastion = &bastion.Options{} },
			"`Bastion.Via`": func() { c.Bastion = &bastion.Options{Via: hops{"`Bastion.Via`"}} },
			"`Machine.Via`": func() { m.Via = hops{"`Machine.Via`"} },

			"a `*net.Dialer` as `Machine.Via`": func() { m.Via = new(net.Dialer) },
		}
		for setting := range strings.SplitSeq(settings, ", ") {
			Expect(set).To(HaveKey(setting))
			set[setting]()
		}
		c = c.withDefaults()
		if c.needsBastion(m) {
			c = c.through(append(hopsOf(c.Bastion.Via), "the bastion"))
		}

		r, err := c.routeTo(m)
		Expect(err).NotTo(HaveOccurred())
		passed := hopsOf(r.via)
		if len(r.jumps) > 0 {
			passed = append(passed, "`SSH.Jumps`")
		}
		if len(passed) == 0 {
			passed = hops{"direct"}
		}
		Expect(strings.Join(passed, ", then ")).To(Equal(way))
		Expect(r.target.Addrs).To(Equal(map[string][]string{
			"internal first": {internal, external}, "external only": {external},
		}[addresses]))
	}, documentedRoutes())
})
