package bootstrap

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gardenboot/gardenboot/sshtarget"
)

// Machine is a machine of the Worker, or a self-managed one. Apart from Name
// and Addresses, a field is empty where it is not known.
type Machine struct {
	// Name is the Machine object's name, or any DNS name for a self-managed one.
	Name string
	// Pool is the Worker pool that it belongs to.
	Pool string
	// Region, Zone and InstanceType are the values for its Node's labels.
	Region, Zone, InstanceType string
	// ProviderID is the Machine object's spec.providerID. On some clouds its Node
	// needs another form, which package node derives.
	ProviderID string
	// UID is the Machine object's UID.
	UID types.UID
	// Created is when the Machine object was created.
	Created time.Time
	// Addresses are its addresses, in no order of preference.
	Addresses []corev1.NodeAddress

	// SelfManaged says that the machine has no Machine object. It is set for every entry
	// of [Config.Static].
	SelfManaged bool
	// First puts a self-managed machine before the other self-managed ones. An export
	// sets it for the machine that init ran on.
	First bool

	// User is the SSH user name. Empty: that of [Config.SSH].
	User string
	// Port is the SSH port. Zero: that of [Config.SSH].
	Port int
	// HostKey is the only host key to accept. Nil: [Config.SSH] decides.
	HostKey ssh.PublicKey
	// Via is the way to this machine: a jump host, or a *net.Dialer for none.
	// Nil: the same way as to all others. A cloud's Bastion reaches only the
	// Worker's network, so a self-managed machine beside one usually needs this.
	// A *net.Dialer gets only the external addresses, unless Config.Internal is set.
	Via sshtarget.Dialer
}

func machineNames(machines []Machine) []string {
	names := make([]string, len(machines))
	for i, m := range machines {
		names[i] = m.Name
	}
	return names
}

func cloneMachines(machines []Machine) []Machine {
	machines = slices.Clone(machines)
	for i := range machines {
		machines[i].Addresses = slices.Clone(machines[i].Addresses)
	}
	return machines
}

func sortMachines(machines []Machine) { slices.SortFunc(machines, compareMachines) }

// compareMachines puts the Worker's machines first, so that adding a self-managed
// one does not change which machine comes first.
func compareMachines(a, b Machine) int {
	switch {
	case a.SelfManaged && !b.SelfManaged:
		return 1
	case b.SelfManaged && !a.SelfManaged:
		return -1
	case a.First && !b.First:
		return -1
	case b.First && !a.First:
		return 1
	}
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
}

// identity is the name that m's host key is remembered under. It includes the
// UID, so that a new machine with an old name or address may have a new key.
func (c Config) identity(m Machine) string {
	name := m.Name
	if !m.SelfManaged && c.Worker != nil {
		name += "." + c.Worker.Namespace
	}
	if m.UID != "" {
		name += "." + string(m.UID)
	}
	return name
}
