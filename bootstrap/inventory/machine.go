package inventory

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
)

const (
	maxAddresses = 256
	sshPort      = 22
)

// claim is a value that only one machine may have.
type claim struct{ what, value string }

func (r *reader) machine(n *yaml.Node) {
	f, ok := r.mapping(n, "a machine")
	if !ok {
		return
	}
	r.only(f, "name", "addresses", "providerID", "region", "zone", "instanceType", "user", "port", "hostKey", "direct")
	m := bootstrap.Machine{
		SelfManaged: true,
		Name:        r.name(f), Addresses: r.addresses(f), ProviderID: r.word(f, "providerID"),
		Region: r.label(f, "region"), Zone: r.label(f, "zone"), InstanceType: r.label(f, "instanceType"),
		User: r.word(f, "user"), Port: r.port(f), HostKey: r.hostKey(f),
	}
	if r.flag(f, "direct") {
		m.Via = &net.Dialer{}
	}
	r.machines = append(r.machines, m)

	if !r.claim(f.line("name"), claim{"name", m.Name}) {
		return // the rest would most likely say the same again
	}
	r.claim(f.line("providerID"), claim{"providerID", m.ProviderID})
	id := identity.Of(m)
	for _, name := range id.NodeNames {
		r.claim(f.line("addresses"), claim{"node name", name})
	}
	// With one address and port, a login to either would reach the same server.
	for _, ip := range id.IPs {
		r.claim(f.line("addresses"), claim{"address and port", net.JoinHostPort(ip.String(), strconv.Itoa(cmp.Or(m.Port, sshPort)))})
	}
}

func (r *reader) claim(line int, c claim) bool {
	if first, taken := r.taken[c]; taken && c.value != "" {
		r.fault(line, "duplicate %s %q: the machine at line %d has it too", c.what, c.value, first)
		return false
	}
	r.taken[c] = line
	return true
}

func (r *reader) name(f fields) string {
	name := r.required(f, "name")
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		r.fault(f.line("name"), "name %q is not a DNS name in lower case", name)
	}
	return name
}

func (r *reader) word(f fields, key string) string {
	value := r.text(f, key)
	if strings.ContainsFunc(value, func(c rune) bool { return unicode.IsSpace(c) || !unicode.IsPrint(c) }) {
		r.fault(f.line(key), "%s %q holds a space or an invisible character", key, value)
	}
	return value
}

func (r *reader) label(f fields, key string) string {
	value := r.text(f, key)
	if len(validation.IsValidLabelValue(value)) > 0 {
		r.fault(f.line(key), "%s %q cannot be a Node's label: use up to 63 letters and digits, with - _ or . between them", key, value)
	}
	return value
}

func (r *reader) port(f fields) int {
	value := r.text(f, "port")
	port, err := strconv.ParseUint(value, 10, 16)
	if value != "" && (err != nil || port == 0) {
		r.fault(f.line("port"), "port %q is not a number from 1 to 65535", value)
	}
	return int(port)
}

func (r *reader) flag(f fields, key string) bool {
	switch value := r.text(f, key); strings.ToLower(value) {
	case "true", "yes", "on":
		return true
	case "", "false", "no", "off":
	default:
		r.fault(f.line(key), "%s %q is neither true nor false", key, value)
	}
	return false
}

// hostKey never quotes the value, which may be a private key by mistake.
func (r *reader) hostKey(f fields) ssh.PublicKey {
	value, line := r.text(f, "hostKey"), f.line("hostKey")
	if value == "" {
		return nil
	}
	key, _, _, rest, err := ssh.ParseAuthorizedKey([]byte(value))
	_, isCertificate := key.(*ssh.Certificate)
	switch {
	case strings.Contains(value, "PRIVATE KEY"):
		r.fault(line, "hostKey is a private key; give the public one, from /etc/ssh/ssh_host_ed25519_key.pub")
	case err != nil:
		r.fault(line, `hostKey is not a public key such as "ssh-ed25519 AAAA..."; copy /etc/ssh/ssh_host_ed25519_key.pub`)
	case len(bytes.TrimSpace(rest)) > 0:
		r.fault(line, "hostKey goes on after its key; give one key")
	case isCertificate, strings.HasPrefix(value, "@"):
		r.fault(line, "hostKey is a certificate, an authority or a revoked key; give the machine's plain key")
	}
	return key
}

func (r *reader) addresses(f fields) []corev1.NodeAddress {
	before := len(r.faults)
	items := r.list(f, "addresses")
	switch {
	case len(items) == 0 && len(r.faults) == before:
		r.fault(f.line("addresses"), "a machine needs addresses, such as [{type: ExternalIP, address: 203.0.113.11}]")
	case len(items) > maxAddresses:
		r.fault(f.line("addresses"), "a machine may have %d addresses, not %d", maxAddresses, len(items))
		return nil
	}
	var addresses []corev1.NodeAddress
	for _, item := range items {
		if address, ok := r.address(item); ok && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (r *reader) address(n *yaml.Node) (corev1.NodeAddress, bool) {
	f, ok := r.mapping(n, "an address, such as {type: ExternalIP, address: 203.0.113.11},")
	if !ok {
		return corev1.NodeAddress{}, false
	}
	r.only(f, "type", "address")
	kind, value := addressType(r.required(f, "type")), r.required(f, "address")
	if kind == "" || value == "" {
		return corev1.NodeAddress{}, false
	}
	var fault string
	switch kind {
	case corev1.NodeInternalIP, corev1.NodeExternalIP:
		fault = ipFault(value)
	case corev1.NodeHostName, corev1.NodeInternalDNS, corev1.NodeExternalDNS:
		fault = nameFault(value)
	default:
		r.fault(f.line("type"), "type %q is none of InternalIP, ExternalIP, Hostname, InternalDNS and ExternalDNS", kind)
		return corev1.NodeAddress{}, false
	}
	if fault != "" {
		r.fault(f.line("address"), "%s %q %s", kind, value, fault)
	}
	return corev1.NodeAddress{Type: kind, Address: identity.Canonical(value)}, fault == ""
}

// addressType takes a known type in any letter case.
func addressType(text string) corev1.NodeAddressType {
	for _, known := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP, corev1.NodeHostName, corev1.NodeInternalDNS, corev1.NodeExternalDNS} {
		if strings.EqualFold(text, string(known)) {
			return known
		}
	}
	return corev1.NodeAddressType(text)
}

func ipFault(value string) string {
	ip, err := netip.ParseAddr(value)
	if err == nil {
		if ip = ip.Unmap(); ip.Zone() != "" || ip.IsUnspecified() || ip.IsMulticast() {
			return "cannot be a Node's address"
		}
		return ""
	}
	if prefix, err := netip.ParsePrefix(value); err == nil {
		return fmt.Sprintf("is a range; leave out the /%d", prefix.Bits())
	}
	if _, err := netip.ParseAddrPort(value); err == nil {
		return "has a port; put that in the machine's field port"
	}
	return "is not an IP address"
}

func nameFault(value string) string {
	name := identity.Canonical(value)
	_, isIP := identity.ParseIP(name)
	switch {
	case isIP, strings.Count(name, ".") == 3 && strings.Trim(name, "0123456789.") == "":
		return "looks like an IP address; give those the type InternalIP or ExternalIP"
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return "is not a DNS name"
	}
	return ""
}
