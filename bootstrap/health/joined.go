package health

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
)

// notJoined returns a problem for each of machines that has no Node.
//
// An inventory need not say what a machine calls itself. If there are enough Nodes
// that belong to no other machine, such machines are taken to have joined.
func notJoined(machines []bootstrap.Machine, nodes []Node) (problems []string) {
	spare := 0
	for _, n := range nodes {
		if !slices.ContainsFunc(machines, n.runsOn) {
			spare++
		}
	}
	unmatched := slices.DeleteFunc(slices.Clone(machines), func(m bootstrap.Machine) bool {
		return slices.ContainsFunc(nodes, func(n Node) bool { return n.runsOn(m) })
	})
	if named := slices.DeleteFunc(slices.Clone(unmatched), lacksHostname); len(unmatched)-len(named) <= spare {
		unmatched = named
	}
	for _, m := range unmatched {
		problems = append(problems, "Machine "+m.Name+" has not joined: no Node has its name, address or provider ID")
	}
	return problems
}

func (n Node) runsOn(m bootstrap.Machine) bool {
	id := identity.Of(m)
	if n.Name == m.Name || id.Has(n.Name) {
		return true
	}
	return n.object != nil && (identity.HasProviderID(m, n.object.Spec.ProviderID) ||
		slices.ContainsFunc(n.object.Status.Addresses, func(a corev1.NodeAddress) bool { return id.Has(a.Address) }))
}

func lacksHostname(m bootstrap.Machine) bool {
	return !slices.ContainsFunc(m.Addresses, func(a corev1.NodeAddress) bool {
		return a.Type == corev1.NodeHostName || a.Type == corev1.NodeInternalDNS
	})
}
