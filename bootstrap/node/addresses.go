package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

// annotationNodeIP is where a kubelet records its --node-ip.
const annotationNodeIP = "alpha.kubernetes.io/provided-node-ip"

// planAddresses returns the addresses that the Node should have: those of the
// machine, plus the Node's own of any type that the machine has none of. The
// text of its error is meant to follow "Node <name> ".
func planAddresses(id identity.Identity, node *corev1.Node) ([]corev1.NodeAddress, error) {
	addresses := slices.Clone(id.Addresses)
	for _, has := range node.Status.Addresses {
		expected := ofSameKind(id, has.Type)
		switch {
		case len(expected) == 0:
			addresses = append(addresses, has)
		case !id.Has(has.Address) && !slices.ContainsFunc(expected, func(a corev1.NodeAddress) bool { return sameHost(a, has) }):
			return nil, fmt.Errorf("has the %s %q, but the machine has %s; correct the machine's addresses, or delete the Node if it is stale",
				has.Type, has.Address, describe(expected))
		}
	}
	sortAddresses(addresses, node.Status.Addresses)
	if sets.New(addresses...).Equal(sets.New(node.Status.Addresses...)) {
		addresses = node.Status.Addresses // no write for the order alone
	}
	if nodeIPs := node.Annotations[annotationNodeIP]; nodeIPs != "" {
		return preferNodeIPs(id, addresses, nodeIPs)
	}
	return addresses, nil
}

// ofSameKind returns the machine's addresses of a type.
// The two IP types count as one, since a kubelet calls every IP internal.
func ofSameKind(id identity.Identity, t corev1.NodeAddressType) []corev1.NodeAddress {
	return slices.DeleteFunc(slices.Clone(id.Addresses), func(a corev1.NodeAddress) bool {
		return a.Type != t && (!isIP(a.Type) || !isIP(t))
	})
}

// sameHost reports whether one name is the other with a domain added.
func sameHost(a, b corev1.NodeAddress) bool {
	x, y := identity.Canonical(a.Address), identity.Canonical(b.Address)
	return !isIP(a.Type) && (strings.HasPrefix(x, y+".") || strings.HasPrefix(y, x+"."))
}

// sortAddresses orders the addresses by type. The first IP of a type is the
// Node's primary one, so those that the Node already has come first, and then
// IPv4 before IPv6.
func sortAddresses(addresses, existing []corev1.NodeAddress) {
	types := []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP, corev1.NodeHostName, corev1.NodeInternalDNS, corev1.NodeExternalDNS}
	rank := func(a corev1.NodeAddress) int {
		if i := slices.IndexFunc(existing, func(e corev1.NodeAddress) bool { return identity.Canonical(e.Address) == a.Address }); i >= 0 {
			return i
		}
		ip, _ := identity.ParseIP(a.Address)
		return len(existing) + ip.BitLen()
	}
	slices.SortStableFunc(addresses, func(a, b corev1.NodeAddress) int {
		return cmp.Or(cmp.Compare(slices.Index(types, a.Type), slices.Index(types, b.Type)), cmp.Compare(rank(a), rank(b)))
	})
}

// preferNodeIPs does what Kubernetes' cloud node controller does: it puts the
// IPs from the kubelet's --node-ip first, and drops other addresses of the same
// types.
func preferNodeIPs(id identity.Identity, addresses []corev1.NodeAddress, nodeIPs string) ([]corev1.NodeAddress, error) {
	var chosen []corev1.NodeAddress
	for nodeIP := range strings.SplitSeq(nodeIPs, ",") {
		nodeIP = identity.Canonical(strings.TrimSpace(nodeIP))
		if ips := ofSameKind(id, corev1.NodeInternalIP); len(ips) > 0 && !id.Has(nodeIP) {
			return nil, fmt.Errorf("was started with --node-ip %q, but the machine has %s; correct one of them", nodeIP, describe(ips))
		}
		for _, a := range addresses {
			if isIP(a.Type) && identity.Canonical(a.Address) == nodeIP && !slices.Contains(chosen, a) {
				chosen = append(chosen, a)
			}
		}
	}
	rest := slices.DeleteFunc(slices.Clone(addresses), func(a corev1.NodeAddress) bool {
		return slices.ContainsFunc(chosen, func(c corev1.NodeAddress) bool { return c.Type == a.Type })
	})
	return append(chosen, rest...), nil
}

// routable reports whether a is an IP that other hosts can reach: not loopback,
// link-local, multicast or unspecified.
func routable(a corev1.NodeAddress) bool {
	ip, _ := identity.ParseIP(a.Address)
	return isIP(a.Type) && ip.IsGlobalUnicast()
}

func isIP(t corev1.NodeAddressType) bool {
	return t == corev1.NodeInternalIP || t == corev1.NodeExternalIP
}

// describe formats addresses for a message. It quotes unusual ones, since a
// kubelet may write any text there.
func describe(addresses []corev1.NodeAddress) string {
	words := make([]string, len(addresses))
	for i, a := range addresses {
		words[i] = safetext.Word(string(a.Type)) + " " + safetext.Word(a.Address)
	}
	return strings.Join(words, ", ")
}
