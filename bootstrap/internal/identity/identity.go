// Package identity says which names and IPs are a machine's, so that the
// packages node, csr and inventory agree on them.
package identity

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
)

// Identity is what a machine may be called. Every value is in canonical form.
type Identity struct {
	// Machine is the machine's name.
	Machine string
	// Addresses are its addresses of a known type, each once.
	Addresses []corev1.NodeAddress
	// NodeNames are the names that its Node may have.
	NodeNames []string
	// DNSNames and IPs are Addresses as a kubelet puts them in a certificate request.
	DNSNames []string
	IPs      []netip.Addr
}

// Of returns m's identity. A self-managed machine with neither a Hostname nor
// an InternalDNS address has its name as its Hostname.
func Of(m bootstrap.Machine) Identity {
	id := Identity{Machine: m.Name}
	for _, address := range m.Addresses {
		id.add(address)
	}
	if m.SelfManaged && len(id.NodeNames) == 0 {
		id.add(corev1.NodeAddress{Type: corev1.NodeHostName, Address: m.Name})
	}
	return id
}

// OfAll returns the identity of each machine, in their order.
func OfAll(machines []bootstrap.Machine) []Identity {
	ids := make([]Identity, len(machines))
	for i, m := range machines {
		ids[i] = Of(m)
	}
	return ids
}

func (id *Identity) add(address corev1.NodeAddress) {
	address.Address = Canonical(address.Address)
	ip, isIP := ParseIP(address.Address)
	typeIP := address.Type == corev1.NodeInternalIP || address.Type == corev1.NodeExternalIP
	namesNode := address.Type == corev1.NodeHostName || address.Type == corev1.NodeInternalDNS
	valid := typeIP && isIP || (namesNode || address.Type == corev1.NodeExternalDNS) && address.Address != ""
	if !valid {
		return
	}
	id.Addresses = appendNew(id.Addresses, address)
	if namesNode {
		id.NodeNames = appendNew(id.NodeNames, address.Address)
	}
	if isIP {
		id.IPs = appendNew(id.IPs, ip)
	} else {
		id.DNSNames = appendNew(id.DNSNames, address.Address)
	}
}

// Has reports whether the name or IP is the machine's, under any type.
func (id Identity) Has(address string) bool {
	address = Canonical(address)
	return slices.ContainsFunc(id.Addresses, func(a corev1.NodeAddress) bool { return a.Address == address })
}

// Canonical returns an IP in its shortest form, and a name in lower case, as a
// kubelet writes it, and without a final dot.
func Canonical(address string) string {
	if ip, ok := ParseIP(address); ok {
		return ip.String()
	}
	// Not strings.ToLower, which turns the Kelvin sign into a k.
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, strings.TrimSuffix(address, "."))
}

// ParseIP returns an IP as a certificate can hold it: unmapped, with no zone.
func ParseIP(address string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(address)
	return ip.Unmap().WithZone(""), err == nil
}

// Claimants returns the identities whose Node may have the name.
func Claimants(ids []Identity, nodeName string) []Identity {
	var found []Identity
	for _, id := range ids {
		if slices.Contains(id.NodeNames, nodeName) {
			found = append(found, id)
		}
	}
	return found
}

// Machines returns the machines' names, for a message.
func Machines(ids []Identity) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.Machine
	}
	return strings.Join(names, " and ")
}

func appendNew[T comparable](list []T, value T) []T {
	if slices.Contains(list, value) {
		return list
	}
	return append(list, value)
}

// Uninitialized reports whether t is the taint that a Node has until a cloud
// controller, or package node, has initialised it.
func Uninitialized(t corev1.Taint) bool {
	return t.Key == "node.cloudprovider.kubernetes.io/uninitialized"
}
