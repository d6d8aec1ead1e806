package identity

import (
	"path"
	"slices"
	"strings"

	"github.com/gardenboot/gardenboot/bootstrap"
)

// NodeProviderID returns the provider ID that m's Node should have, or "" if that is
// not known. The ID in a Machine object often has another form than the one that the
// cloud controller gives the Node. A Node's provider ID can never be corrected, so
// nothing is guessed.
func NodeProviderID(m bootstrap.Machine) string {
	cloud, rest, _ := strings.Cut(m.ProviderID, ":///")
	switch {
	case givenByUser(m):
		return m.ProviderID
	case cloud == "gce":
		return "gce://" + rest
	case cloud == "openstack":
		return "openstack:///" + path.Base(rest)
	case cloud == "aws" && m.Zone != "":
		return "aws:///" + m.Zone + "/" + path.Base(rest)
	case cloud == "azure" && strings.HasPrefix(rest, "subscriptions/"), isLocal(m):
		return m.ProviderID
	}
	return ""
}

// HasProviderID reports whether a Node's provider ID is m's. One that the user
// gave must match exactly. For a Machine object's, any form counts: all of them
// end in the name or ID of the VM.
func HasProviderID(m bootstrap.Machine, providerID string) bool {
	if givenByUser(m) || providerID == "" || m.ProviderID == "" {
		return providerID != "" && providerID == m.ProviderID
	}
	return strings.EqualFold(path.Base(providerID), path.Base(m.ProviderID))
}

// givenByUser reports whether m's provider ID was written for its Node. An
// inventory may also hold one that was copied from a Machine object, in a form
// that no cloud controller uses.
func givenByUser(m bootstrap.Machine) bool {
	cloud, rest, _ := strings.Cut(m.ProviderID, ":///")
	copied := cloud == "gce" || slices.Contains([]string{"aws", "azure", "openstack"}, cloud) && path.Dir(rest) == m.Region
	return m.SelfManaged && !copied
}

// isLocal reports whether m comes from Gardener's provider-local or from the
// demo's landscape. On both, the Machine and its Node have the same ID.
func isLocal(m bootstrap.Machine) bool {
	return m.ProviderID == "machine-"+m.Name || strings.HasPrefix(m.ProviderID, "local://")
}
