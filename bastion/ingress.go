package bastion

import (
	"net/netip"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// refusesIPv6 reports whether one IPv6 range makes the provider fail the Bastion.
func refusesIPv6(provider string) bool { return provider == "gcp" }

// missesIngressChanges reports whether the provider ignores an edited list.
func missesIngressChanges(provider string) bool { return provider == "azure" }

func (o Options) validateIngress() field.ErrorList {
	var errs field.ErrorList
	for i, prefix := range o.Ingress {
		var problem string
		switch {
		case !prefix.IsValid():
			problem = "must be a range such as 203.0.113.7/32"
		case prefix.Addr().Is4In6():
			problem = "write an IPv4 range as IPv4; see netip.Addr.Unmap"
		case prefix.Bits() == 0 && !prefix.Addr().IsUnspecified():
			problem = "would admit the whole internet; if that is meant, write " + prefix.Masked().String()
		case prefix.Addr().Is6() && refusesIPv6(o.Type):
			problem = "the provider " + o.Type + " takes no IPv6 range; give an IPv4 one"
		default:
			continue
		}
		errs = append(errs, field.Invalid(field.NewPath("Ingress").Index(i), prefix.String(), problem))
	}
	for i, addr := range o.DetectedIngress {
		if !addr.IsValid() || addr.IsUnspecified() {
			errs = append(errs, field.Invalid(field.NewPath("DetectedIngress").Index(i), addr.String(), "must be a host's address"))
		}
	}
	if len(errs) == 0 && len(o.ingress()) == 0 {
		detail := "give the range that you connect from, such as 203.0.113.7/32"
		if len(o.DetectedIngress) > 0 {
			detail = "only IPv6 addresses were detected, and the provider " + o.Type + " takes none; " + detail
		}
		errs = append(errs, field.Required(field.NewPath("Ingress"), detail))
	}
	return errs
}

// ingress returns all ranges to admit, in a form that compares equal across runs.
func (o Options) ingress() []netip.Prefix {
	prefixes := slices.Clone(o.Ingress)
	for _, addr := range o.DetectedIngress {
		if addr = addr.Unmap(); addr.Is4() || !refusesIPv6(o.Type) {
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
		policies[i].IPBlock = networkingv1.IPBlock{CIDR: prefix.String()}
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
