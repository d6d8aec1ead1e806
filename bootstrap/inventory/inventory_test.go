package inventory_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	samplePath = "testdata/v1.yaml"
	sampleKey  = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOh115JdVG1z9qJz/aGi4GxAIsywn9nT7xtulNy9CLHq"
)

func sample() string {
	data, err := os.ReadFile(samplePath)
	Expect(err).NotTo(HaveOccurred())
	return string(data)
}

func sampleMachines() []bootstrap.Machine {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(sampleKey))
	Expect(err).NotTo(HaveOccurred())
	return []bootstrap.Machine{{
		Name: "metal-1", SelfManaged: true, ProviderID: "hrobot://321", Region: "fsn1", Zone: "fsn1-dc14", InstanceType: "ax41",
		Addresses: addresses("ExternalIP", "203.0.113.11", "InternalIP", "192.0.2.11", "ExternalIP", "2001:db8::11", "Hostname", "metal-1.example.com"),
		User:      "root", Port: 2222, HostKey: key, Via: &net.Dialer{},
	}, {
		Name: "metal-2", SelfManaged: true, Addresses: addresses("InternalIP", "192.0.2.12"),
	}}
}

func replace(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

func utf16(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
	return func(text string) string {
		encoded, err := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		Expect(err).NotTo(HaveOccurred())
		return encoded
	}
}

func asJSON(indent string) func(string) string {
	return func(text string) string {
		compact, err := yaml.YAMLToJSON([]byte(text))
		Expect(err).NotTo(HaveOccurred())
		if indent == "" {
			return string(compact)
		}
		indented, err := json.MarshalIndent(json.RawMessage(compact), "", indent)
		Expect(err).NotTo(HaveOccurred())
		return string(indented)
	}
}

var _ = Describe("An inventory", func() {
	It("of version 1 is read from its file", func() {
		Expect(inventory.Read(samplePath)).To(Equal(sampleMachines()))
	})

	DescribeTable("reads like the clean one",
		func(change func(string) string) {
			Expect(change(sample())).NotTo(Equal(sample()))
			Expect(inventory.Parse([]byte(change(sample())))).To(Equal(sampleMachines()))
		},
		Entry("with CRLF", replace("\n", "\r\n")),
		Entry("with a BOM", func(s string) string { return "\uFEFF" + s }),
		Entry("without a final newline", strings.TrimSpace),
		Entry("as UTF-16 LE", utf16(unicode.LittleEndian, unicode.UseBOM)),
		Entry("as UTF-16 BE", utf16(unicode.BigEndian, unicode.UseBOM)),
		Entry("as JSON on one line", asJSON("")),
		Entry("as JSON with tabs", asJSON("\t")),
		Entry("as JSON with escaped slashes", func(s string) string { return strings.ReplaceAll(asJSON("  ")(s), "/", `\/`) }),
		Entry("as JSON in UTF-16", func(s string) string { return utf16(unicode.LittleEndian, unicode.UseBOM)(asJSON("    ")(s)) }),
		Entry("between empty documents", func(s string) string { return "---\n---\n" + s + "---\n# end\n" }),
		Entry("as two documents", replace("  - name: metal-2", "---\nversion: 1\nmachines:\n  - name: metal-2")),
		Entry("with quoted numbers", replace("version: 1", `version: "1"`, "2222", "'2222'")),
		Entry("with empty fields", replace("name: metal-2\n", "name: metal-2\n    zone:\n    port: null\n    hostKey: ''\n")),
		Entry("with other spellings of its addresses", replace("2001:db8::11", "2001:DB8:0::11", "metal-1.example.com", "Metal-1.example.com.")),
		Entry("with types in another case", replace("ExternalIP", "externalIp", "Hostname", "HostName")),
		Entry("with a key as ssh-keyscan prints it", replace(sampleKey, "203.0.113.11 "+sampleKey)),
		Entry("with a key in a block, and its comment", replace(sampleKey, "|\n      "+sampleKey+" root@metal-1")),
	)

	It("keeps values as they were written, and follows anchors", func() {
		machines, err := inventory.Parse([]byte(`version: 1
machines:
  - &first {name: a, region: no, zone: 01, instanceType: 1.10, addresses: [{type: InternalIP, address: 192.0.2.1}]}
  - {<<: *first, name: b, addresses: [{type: InternalIP, address: 192.0.2.2}]}`))
		Expect(err).NotTo(HaveOccurred())
		Expect(machines[1]).To(Equal(bootstrap.Machine{
			Name: "b", SelfManaged: true, Region: "no", Zone: "01", InstanceType: "1.10", Addresses: addresses("InternalIP", "192.0.2.2"),
		}))
	})

	It("may list no machine, or two behind one address", func() {
		Expect(inventory.Parse([]byte("version: 1\nmachines: []"))).To(BeEmpty())
		Expect(inventory.Parse([]byte(replace("192.0.2.12", "192.0.2.11")(sample())))).To(HaveLen(2))
	})

	DescribeTable("is refused, with the line,",
		func(old, changed, want string) {
			text := strings.Replace(sample(), old, changed, 1)
			for _, saved := range []string{text, utf16(unicode.LittleEndian, unicode.UseBOM)(text)} {
				machines, err := inventory.Parse([]byte(saved))
				Expect(err).To(MatchError(inventory.ErrInvalid))
				Expect(err).To(MatchError(ContainSubstring("\n  " + want)))
				Expect(machines).To(BeNil())
			}
		},
		Entry("for a duplicate name", "name: metal-2", "name: metal-1", `line 22: duplicate name "metal-1": the machine at line 4 has it too`),
		Entry("for a duplicate provider ID", "name: metal-2", "name: metal-2\n    providerID: hrobot://321", `line 23: duplicate providerID "hrobot://321": the machine at line 14`),
		Entry("for a duplicate node name", "metal-1.example.com", "metal-2", `line 23: duplicate node name "metal-2"`),
		Entry("for a duplicate address", "192.0.2.12", "192.0.2.11\n    port: 2222", `line 23: duplicate address and port "192.0.2.11:2222"`),
		Entry("for a field given twice", "region: fsn1", "zone: a", `line 16: mapping key "zone" already defined at line 15`),
		Entry("for a bad IP", "192.0.2.11", "192.0.2.311", `line 9: InternalIP "192.0.2.311" is not an IP address`),
		Entry("for an IP with leading zeros", "192.0.2.11", "192.0.2.011", `line 9: InternalIP "192.0.2.011" is not an IP address`),
		Entry("for a range", "192.0.2.11", "192.0.2.11/24", `line 9: InternalIP "192.0.2.11/24" is a range; leave out the /24`),
		Entry("for an IP with a port", "192.0.2.11", "192.0.2.11:22", `line 9: InternalIP "192.0.2.11:22" has a port`),
		Entry("for no one's IP", "192.0.2.11", "0.0.0.0", `line 9: InternalIP "0.0.0.0" cannot be a Node's address`),
		Entry("for an option as a host name", "metal-1.example.com", "-oProxyCommand=x", `line 13: Hostname "-oProxyCommand=x" is not a DNS name`),
		Entry("for an IP as a host name", "metal-1.example.com", "192.0.2.311", `line 13: Hostname "192.0.2.311" looks like an IP address`),
		Entry("for an unknown address type", "type: Hostname", "type: Host", `line 12: type "Host" is none of`),
		Entry("for a bare address", "type: InternalIP\n        address: 192.0.2.12", "192.0.2.12", `line 24: an address, such as {type: ExternalIP`),
		Entry("for no address", "      - type: InternalIP\n        address: 192.0.2.12\n", "", `line 23: a machine needs addresses`),
		Entry("for an unknown field", "zone:", "rack:", `line 16: unknown field "rack"`),
		Entry("for a misspelt field", "providerID", "provider_id", `line 14: unknown field "provider_id"`),
		Entry("for an unknown field of an address", "address: 192.0.2.12", "ip: 192.0.2.12", `line 25: unknown field "ip"`),
		Entry("for an unknown field at the top", "machines:", "servers:", `line 3: unknown field "servers"`),
		Entry("for no name", "name: metal-2", "zone: a", `line 22: name is missing`),
		Entry("for a bad name", "metal-2", "Metal_2", `line 22: name "Metal_2" is not a DNS name`),
		Entry("for a zone that is no label", "fsn1-dc14", "hall 14", `line 16: zone "hall 14" cannot be a Node's label`),
		Entry("for a list as a zone", "fsn1-dc14", "[a, b]", `line 16: this must be a single value`),
		Entry("for an invisible character", "hrobot://321", "hrobot://321\u200b", `line 14: providerID "hrobot://321\u200b" holds a space or an invisible`),
		Entry("for a bad port", "2222", "70000", `line 19: port "70000" is not a number from 1 to 65535`),
		Entry("for a bad flag", "true", "maybe", `line 21: direct "maybe" is neither true nor false`),
		Entry("for a fingerprint as the key", sampleKey, "SHA256:abc", `line 20: hostKey is not a public key`),
		Entry("for two keys", sampleKey, "|\n      "+sampleKey+"\n      "+sampleKey, `line 20: hostKey goes on after its key`),
		Entry("for a revoked key", sampleKey, "'@revoked "+sampleKey+"'", `line 20: hostKey is a certificate, an authority or a revoked key`),
		Entry("for no version", "version: 1\n", "", `line 2: version is missing`),
		Entry("for a later version", "version: 1", "version: 2", `line 2: version is "2", and this release of gardenboot reads only version 1`),
		Entry("for a tab", "    zone:", "\tzone:", `line 16: it is indented with a tab`),
		Entry("for a no-break space", "zone: ", "zone:\u00a0", `line 16: it holds a no-break or other special space`),
		Entry("for a Markdown fence", "version: 1", "```yaml\nversion: 1", `line 2: it is a Markdown fence`),
		Entry("for a comment of another language", "    zone:", "    // hall 14\n    zone:", `line 16: a comment must start with #`),
		Entry("for broken YAML", "zone: fsn1-dc14", "zone: a: b", `line 16: mapping values are not allowed`),
		Entry("for an anchor that holds itself", "name: metal-2", "&m\n    <<: *m\n    name: metal-2", `line 22: anchor 'm' value contains itself`),
	)

	DescribeTable("is refused",
		func(text, want string) {
			Expect(inventory.Parse([]byte(text))).Error().To(And(MatchError(inventory.ErrInvalid), MatchError(ContainSubstring(want))))
		},
		Entry("when empty", "# soon\n", "line 1: it is empty"),
		Entry("when it is a list", "- name: a", "line 1: an inventory must be a few fields"),
		Entry("with an empty entry", "version: 1\nmachines:\n-\n", "line 2: an entry of this list is empty"),
		Entry("without a list", "version: 1\nmachines: a\n", "line 2: this must be a list"),
		Entry("without machines", "version: 1\n", "line 1: machines is missing"),
		Entry("with an unknown field that is merged in", "version: 1\nmachines:\n- name: a\n  <<: {rack: 1}\n", `line 4: unknown field "rack"`),
		Entry("when binary", "version: 1\nx\x00", "line 2: it holds a control character"),
		Entry("in Latin-1", "version: 1\n# N\xfcrnberg\nmachines: []", "line 2: this is not UTF-8"),
		Entry("with the line in JSON", "{\n\t\"version\": 1,\n\t\"machines\": [],\n\t\"rack\": 1\n}", `line 4: unknown field "rack"`),
		Entry("with the first of endless faults", "version: 1\nmachines:\n"+strings.Repeat("- x\n", 1000), "line 22: a machine must be a few fields of the form \"key: value\"\n  (there may be more)"),
	)

	It("has all its faults in one error, with the file's name", func() {
		path := filepath.Join(GinkgoT().TempDir(), "machines.yaml")
		Expect(os.WriteFile(path, []byte(replace("2222", "ssh", "192.0.2.12", "x")(sample())), 0o600)).To(Succeed())
		Expect(inventory.Read(path)).Error().To(MatchError(path + `: invalid inventory:
  line 19: port "ssh" is not a number from 1 to 65535
  line 25: InternalIP "x" is not an IP address`))
		Expect(inventory.Read(path + ".gone")).Error().To(MatchError(fs.ErrNotExist))
	})

	It("never has a misplaced private key quoted", func() {
		const key = "-----BEGIN OPENSSH PRIVATE KEY-----\nc2VjcmV0\n-----END OPENSSH PRIVATE KEY-----\n"
		for _, text := range []string{key, replace(sampleKey, fmt.Sprintf("%q", key))(sample())} {
			Expect(inventory.Parse([]byte(text))).Error().To(MatchError(Not(ContainSubstring("c2VjcmV0"))))
		}
	})
})

// FuzzParse holds that whatever is accepted can be dialled, and that whatever
// is refused says where.
func FuzzParse(f *testing.F) {
	data, err := os.ReadFile(samplePath)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(data)
	f.Add([]byte(`{"version":1,"machines":[{"name":"a","addresses":[{"type":"Hostname","address":"b"}]}]}`))
	f.Add([]byte("version: 1\nmachines:\n- &a {name: a, addresses: &b [{type: ExternalDNS, address: c}]}\n- {<<: [*a], name: b, addresses: *b}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		g := NewWithT(t)
		machines, err := inventory.Parse(data)
		if err != nil {
			g.Expect(err).To(MatchError(inventory.ErrInvalid))
			g.Expect(err.Error()).To(MatchRegexp(`\n  line [1-9]\d*: |UTF-`))
			g.Expect(machines).To(BeNil())
		}
		seen := map[string]bool{"": true}
		for _, m := range machines {
			g.Expect(seen).NotTo(HaveKey(m.Name))
			seen[m.Name] = true
			g.Expect(sshtarget.FromAddresses(m.Name, m.Addresses, sshtarget.ViaBastion)).Error().NotTo(HaveOccurred())
		}
	})
}
