// Package cloud holds what we know of each cloud's Gardener extension, as data.
// Other packages ask it, instead of comparing a provider's name themselves.
//
// This file says what each fact means, and known.go has the facts. Every zero
// value is right for an extension that we do not know.
package cloud

import "slices"

// Cloud is what we know of one provider extension.
type Cloud struct {
	// Type is the provider's type in a Shoot or a Worker, such as "openstack".
	Type string
	// DNSType is the type of the DNSRecords that the extension serves.
	DNSType string
	// Version is the release of the extension that these facts were read from.
	Version string
	// WrongRequests are parts of the errors for a request that names an unknown image,
	// type, zone or DNS zone. Waiting does not cure that, but the extension gives it no error code.
	WrongRequests []string

	Pools       Pools
	Bastion     Bastion
	Takeover    Takeover
	Credentials Credentials
	// Required has the fields that a provider config must have, by the path of the object
	// that holds them, as in [Cloud.Fields]. "a|b" asks for at least one of the two.
	Required map[string][]string

	// KeysFromProfile returns the keys that a Secret with credentials lacks, and that
	// the CloudProfile's providerConfig has for the region. Nil: there are none.
	KeysFromProfile func(valueOf func(key string) string, profileConfig []byte, region string) map[string]string
}

// Pools has the facts about a Worker's pools.
type Pools struct {
	// These fields are optional in the Worker's schema. Without one that it needs,
	// the extension panics or makes no machine.
	NeedNodeTemplate, NeedVolume, NeedZones bool
	// NumberedZones says that a pool lists a zone such as "1", while its Nodes
	// have the label "westeurope-1".
	NumberedZones bool
	// DeleteWhenIdle is a field of a pool's provider config. If it is set, a Worker must not be
	// deleted during a reconciliation. That would end by removing what the field stands for,
	// and without it the extension can never delete the machines.
	DeleteWhenIdle Field
}

// Bastion has the facts about the extension's Bastions.
type Bastion struct {
	// RefusesIPv6 says that a Bastion with any IPv6 range fails.
	RefusesIPv6 bool
	// FixedIngress says that no range can be added to a running Bastion.
	FixedIngress bool
	// CutOffByInfrastructure says that a reconcile of the Infrastructure cuts the
	// bastion off from the machines, until the Bastion is reconciled too.
	CutOffByInfrastructure bool
	// These are the errors with which the extension fails when it cannot find the
	// Shoot's network by its name, as after a [Takeover].
	CannotBeMade, CannotBeDeleted DeadEnd
}

// Credentials has the facts about the Secret with which the extension logs in.
type Credentials struct {
	// Logins are the ways to log in. A Secret needs all keys of one of them.
	Logins [][]string
	// Exclusive are keys of which a Secret may have only one.
	Exclusive []string
	// OneLine says that no value of a login can hold a line break.
	OneLine bool
	// ForDNS has a second name for some keys, which counts only in the Secret for DNS.
	ForDNS map[string]string
	// MachinesOnly says that DNS and backups need no login.
	MachinesOnly bool
}

// Of returns the facts for a provider's type. For one that we do not know, it
// returns the zero Cloud.
func Of(providerType string) Cloud {
	return find(func(c Cloud) bool { return c.Type == providerType })
}

// OfDNS is [Of] for the type of a DNSRecord.
func OfDNS(dnsType string) Cloud {
	return find(func(c Cloud) bool { return c.DNSType == dnsType })
}

func find(matches func(Cloud) bool) Cloud {
	all := Known()
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i]
	}
	return Cloud{}
}
