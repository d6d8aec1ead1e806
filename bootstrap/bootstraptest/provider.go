package bootstraptest

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Provider is the type of a provider extension, and decides how the fake
// cloud behaves. Any other type behaves like [Local].
type Provider string

// The providers that behave in their own way.
const (
	// Local machines report an internal IP address and the host name
	// machine-<name>, which is also their provider ID. A Bastion admits everyone,
	// whatever its ingress, and reports an error while it is being deleted.
	Local Provider = "local"
	// AWS machines report only a private DNS name. A Bastion has an IP address
	// and a DNS name. It never revokes an ingress range, and fails if a changed
	// ingress has both old and new ranges. A reconcile of the Infrastructure cuts
	// it off from the machines until it is reconciled too.
	AWS Provider = "aws"
	// GCP machines report only their name. A Bastion needs the Worker, fails on
	// an IPv6 range, and runs user data only if it is a script.
	GCP Provider = "gcp"
	// Azure machines report only their name. A Bastion needs the Worker, also to
	// be deleted, drops IPv6 ranges and misses changes of its ingress.
	Azure Provider = "azure"
	// OpenStack machines report an internal IP address and their name. A Bastion
	// needs the Worker.
	OpenStack Provider = "openstack"
)

func (p Provider) isCloud() bool { return slices.Contains([]Provider{AWS, GCP, Azure, OpenStack}, p) }

func (p Provider) bastionNeedsWorker() bool { return p.isCloud() && p != AWS }

func (p Provider) hostname(machine string, ip netip.Addr) string {
	switch {
	case p == AWS:
		return "ip-" + strings.ReplaceAll(ip.String(), ".", "-") + ".ec2.internal"
	case p.isCloud():
		return machine
	default:
		return "machine-" + machine
	}
}

// providerID has the form that the provider's machine driver gives it.
func (p Provider) providerID(m *Machine) string {
	switch {
	case p == GCP:
		return "gce:///project/zone/" + m.Name
	case p.isCloud():
		return string(p) + ":///region/" + m.Name
	}
	return m.hostname
}

// addresses are sorted by type, as machine-controller-manager writes them.
func (p Provider) addresses(m *Machine) []corev1.NodeAddress {
	var addresses []corev1.NodeAddress
	if m.externalIP.IsValid() {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: m.externalIP.String()})
	}
	addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: m.hostname})
	if !p.isCloud() || p == OpenStack {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: m.internalIP.String()})
	}
	return addresses
}

// firewall returns what a bastion admits after a reconcile. before is nil for a
// new one.
func (p Provider) firewall(before, wanted []netip.Prefix) []netip.Prefix {
	switch {
	case !p.isCloud():
		return []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
	case p == AWS:
		return slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(before, wanted)), netip.Prefix.Compare))
	case p == Azure && before != nil:
		return before
	case p == Azure:
		return slices.DeleteFunc(wanted, isIPv6)
	default:
		return wanted
	}
}

func isIPv6(p netip.Prefix) bool { return p.Addr().Is6() }
