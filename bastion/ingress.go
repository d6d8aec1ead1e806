package bastion

import (
	"fmt"
	"net/netip"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"

	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/errs"
)

func (o Options) validateIngress() errs.Problems {
	var wrong errs.Problems
	for i, prefix := range o.Ingress {
		switch field := errs.GoOrTool(fmt.Sprintf("Ingress[%d]", i), "--bastion-ingress-cidr"); {
		case !prefix.IsValid():
			wrong.Addf("%w: must be a range such as 203.0.113.7/32", field)
		case prefix.Addr().Is4In6():
			wrong.Addf("%w: %s: write an IPv4 range as IPv4%w", field, prefix, errs.GoOrTool("; see netip.Addr.Unmap", ""))
		case prefix.Bits() == 0 && !prefix.Addr().IsUnspecified():
			wrong.Addf("%w: %s would admit the whole internet; if that is meant, write %s", field, prefix, prefix.Masked())
		case prefix.Addr().Is6() && cloud.Of(o.Type).Bastion.RefusesIPv6:
			wrong.Addf("%w: %s: the provider %s takes no IPv6 range; give an IPv4 one", field, prefix, o.Type)
		}
	}
	for i, addr := range o.DetectedIngress {
		wrong.Require(addr.IsValid() && !addr.IsUnspecified(), "DetectedIngress[%d]: %s is not a host's address", i, addr)
	}
	if len(wrong) == 0 && len(o.ingress()) == 0 {
		const advice = "give the range that you connect from, such as 203.0.113.7/32"
		field := errs.GoOrTool("Ingress:", "--bastion-ingress-cidr:")
		if len(o.DetectedIngress) > 0 {
			wrong.Addf("%w only IPv6 addresses were detected, and the provider %s takes none; %s", field, o.Type, advice)
		} else {
			wrong.Addf("%w is required; %s", field, advice)
		}
	}
	return wrong
}

// ingress returns all ranges to admit, masked, sorted and without duplicates,
// so that those of two runs can be compared.
func (o Options) ingress() []netip.Prefix {
	prefixes := slices.Clone(o.Ingress)
	for _, addr := range o.DetectedIngress {
		addr = addr.Unmap()
		if addr.Is4() || !cloud.Of(o.Type).Bastion.RefusesIPv6 {
			prefixes = append(prefixes, netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	return canonical(prefixes)
}

func canonical(prefixes []netip.Prefix) []netip.Prefix {
	for i := range prefixes {
		prefixes[i] = prefixes[i].Masked()
	}
	slices.SortFunc(prefixes, netip.Prefix.Compare)
	return slices.Compact(prefixes)
}

// ingressOf returns what obj admits. A range that cannot be parsed is invalid
// in the result, so that nothing covers it.
func ingressOf(obj *extensionsv1alpha1.Bastion) []netip.Prefix {
	prefixes := make([]netip.Prefix, len(obj.Spec.Ingress))
	for i, policy := range obj.Spec.Ingress {
		prefixes[i], _ = netip.ParsePrefix(policy.IPBlock.CIDR)
	}
	return canonical(prefixes)
}

func policiesFor(prefixes []netip.Prefix) []extensionsv1alpha1.BastionIngressPolicy {
	policies := make([]extensionsv1alpha1.BastionIngressPolicy, len(prefixes))
	for i, prefix := range prefixes {
		policies[i].IPBlock.CIDR = prefix.String()
	}
	return policies
}

// covers reports whether each range of inner lies within one of outer.
func covers(outer, inner []netip.Prefix) bool {
	return !slices.ContainsFunc(inner, func(in netip.Prefix) bool {
		return !slices.ContainsFunc(outer, func(out netip.Prefix) bool {
			return out.Bits() <= in.Bits() && out.Overlaps(in)
		})
	})
}

func overlap(a, b []netip.Prefix) bool {
	return slices.ContainsFunc(a, func(prefix netip.Prefix) bool { return slices.ContainsFunc(b, prefix.Overlaps) })
}
