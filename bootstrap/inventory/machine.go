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

func (r *reader) machine(f *mapping[machineFields]) {
	// checked returns a field's trimmed value, and records the problem that fault
	// finds with it.
	checked := func(key, value string, fault func(string) string) string {
		value = strings.TrimSpace(value)
		if problem := fault(value); value != "" && problem != "" {
			r.add(f.line(key), "%s %q %s", key, value, problem)
		}
		return value
	}
	m := bootstrap.Machine{
		SelfManaged:  true,
		Name:         checked("name", f.fields.Name, nameFault),
		Pool:         checked("pool", f.fields.Pool, labelFault),
		First:        r.truth("first", f.fields.First, f.line("first")),
		Addresses:    r.addresses(f.fields.Addresses, f.line("addresses")),
		ProviderID:   checked("providerID", f.fields.ProviderID, wordFault),
		Region:       checked("region", f.fields.Region, labelFault),
		Zone:         checked("zone", f.fields.Zone, labelFault),
		InstanceType: checked("instanceType", f.fields.InstanceType, labelFault),
		User:         checked("user", f.fields.User, wordFault),
		HostKey:      r.hostKey(strings.TrimSpace(f.fields.HostKey), f.line("hostKey")),
	}
	if m.Name == "" {
		r.add(f.line("name"), "name is missing")
	}
	m.Port, _ = strconv.Atoi(checked("port", f.fields.Port, portFault)) // zero if it is not set
	if r.truth("direct", f.fields.Direct, f.line("direct")) {
		m.Via = &net.Dialer{}
	}
	r.machines = append(r.machines, m)

	if !r.claim(f.line("name"), claim{"name", m.Name}) {
		return // its other values are most likely duplicates too
	}
	r.claim(f.line("providerID"), claim{"providerID", m.ProviderID})
	if m.First {
		r.claim(f.line("first"), claim{"first", "true"})
	}
	id := identity.Of(m)
	for _, name := range id.NodeNames {
		r.claim(f.line("addresses"), claim{"node name", name})
	}
	// Two machines with the same address and port would be the same SSH server.
	for _, ip := range id.IPs {
		r.claim(f.line("addresses"), claim{"address and port", net.JoinHostPort(ip.String(), strconv.Itoa(cmp.Or(m.Port, sshPort)))})
	}
}

func (r *reader) truth(key, value string, line int) bool {
	switch value = strings.TrimSpace(value); strings.ToLower(value) {
	case "true", "yes", "on":
		return true
	case "", "false", "no", "off":
	default:
		r.add(line, "%s %q is neither true nor false", key, value)
	}
	return false
}

func (r *reader) claim(line int, c claim) bool {
	if first, taken := r.taken[c]; taken && c.value != "" {
		r.add(line, "duplicate %s %q: the machine at line %d has it too", c.what, c.value, first)
		return false
	}
	r.taken[c] = line
	return true
}

func nameFault(value string) string {
	if len(validation.IsDNS1123Subdomain(value)) > 0 {
		return "is not a DNS name in lower case"
	}
	return ""
}

func wordFault(value string) string {
	if strings.ContainsFunc(value, func(c rune) bool { return unicode.IsSpace(c) || !unicode.IsPrint(c) }) {
		return "holds a space or an invisible character"
	}
	return ""
}

func labelFault(value string) string {
	if len(validation.IsValidLabelValue(value)) > 0 {
		return "cannot be a Node's label: use up to 63 letters and digits, with - _ or . between them"
	}
	return ""
}

func portFault(value string) string {
	if port, err := strconv.ParseUint(value, 10, 16); err != nil || port == 0 {
		return "is not a number from 1 to 65535"
	}
	return ""
}

// hostKey parses a machine's host key. Its messages never quote the value,
// which may be a private key by mistake.
func (r *reader) hostKey(value string, line int) ssh.PublicKey {
	if value == "" {
		return nil
	}
	key, _, _, rest, err := ssh.ParseAuthorizedKey([]byte(value))
	_, isCertificate := key.(*ssh.Certificate)
	switch {
	case strings.Contains(value, "PRIVATE KEY"):
		r.add(line, "hostKey is a private key; give the public one, from /etc/ssh/ssh_host_ed25519_key.pub")
	case err != nil:
		r.add(line, `hostKey is not a public key such as "ssh-ed25519 AAAA..."; copy /etc/ssh/ssh_host_ed25519_key.pub`)
	case len(bytes.TrimSpace(rest)) > 0:
		r.add(line, "hostKey goes on after its key; give one key")
	case isCertificate, strings.HasPrefix(value, "@"):
		r.add(line, "hostKey is a certificate, an authority or a revoked key; give the machine's plain key")
	}
	return key
}

func (r *reader) addresses(entries []*mapping[addressFields], line int) []corev1.NodeAddress {
	switch {
	case len(entries) == 0:
		r.add(line, "a machine needs addresses, such as [{type: ExternalIP, address: 203.0.113.11}]")
	case len(entries) > maxAddresses:
		r.add(line, "a machine may have %d addresses, not %d", maxAddresses, len(entries))
		return nil
	}
	var addresses []corev1.NodeAddress
	for _, entry := range entries {
		if !entry.report(&r.faults, "an address, such as {type: ExternalIP, address: 203.0.113.11},", line) {
			continue
		}
		kind, value := addressType(strings.TrimSpace(entry.fields.Type)), strings.TrimSpace(entry.fields.Address)
		fault := hostFault(value)
		if kind == corev1.NodeInternalIP || kind == corev1.NodeExternalIP {
			fault = ipFault(value)
		}
		switch address := (corev1.NodeAddress{Type: kind, Address: identity.Canonical(value)}); {
		case kind == "":
			r.add(entry.line("type"), "type %q is none of InternalIP, ExternalIP, Hostname, InternalDNS and ExternalDNS", entry.fields.Type)
		case value == "":
			r.add(entry.line("address"), "address is missing")
		case fault != "":
			r.add(entry.line("address"), "%s %q %s", kind, value, fault)
		case !slices.Contains(addresses, address):
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// addressType takes a known type in any letter case, and returns "" for another.
func addressType(text string) corev1.NodeAddressType {
	for _, known := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP, corev1.NodeHostName, corev1.NodeInternalDNS, corev1.NodeExternalDNS} {
		if strings.EqualFold(text, string(known)) {
			return known
		}
	}
	return ""
}

func ipFault(value string) string {
	ip, err := netip.ParseAddr(value)
	if err == nil {
		ip = ip.Unmap()
		if ip.Zone() != "" || ip.IsUnspecified() || ip.IsMulticast() {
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

func hostFault(value string) string {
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
