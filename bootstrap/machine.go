package bootstrap

import (
	"cmp"
	"fmt"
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
	// ProviderID is the value for its Node's spec.providerID.
	ProviderID string
	// UID is the Machine object's UID.
	UID types.UID
	// Created is when the Machine object was created.
	Created time.Time
	// Addresses are its addresses, in no order of preference.
	Addresses []corev1.NodeAddress

	// SelfManaged says that no Machine object stands behind it. It is set for
	// every entry of [Config.Static].
	SelfManaged bool

	// User is the login. Empty: that of [Config.SSH].
	User string
	// Port is the SSH port. Zero: that of [Config.SSH].
	Port int
	// HostKey is the only host key to accept. Nil: [Config.SSH] decides.
	HostKey ssh.PublicKey
	// Via is the way to this machine: a jump host, or a *net.Dialer for none.
	// Nil: the same way as to all others. A cloud's Bastion reaches only the
	// Worker's network, so a self-managed machine beside one usually needs this.
	Via sshtarget.Dialer
}

func cloneMachines(machines []Machine) []Machine {
	machines = slices.Clone(machines)
	for i := range machines {
		machines[i].Addresses = slices.Clone(machines[i].Addresses)
	}
	return machines
}

// sortMachines puts the Worker's machines first, so that adding a self-managed
// one does not change which machine founds the cluster.
func sortMachines(machines []Machine) {
	slices.SortFunc(machines, func(a, b Machine) int {
		switch {
		case a.SelfManaged && !b.SelfManaged:
			return 1
		case b.SelfManaged && !a.SelfManaged:
			return -1
		}
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
}

// identity is the name that m's host key is remembered under. With the UID in
// it, trust follows the machine and not its address or name.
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

func (c Config) target(m Machine) (sshtarget.Target, error) {
	route := c.route(m)
	target, err := sshtarget.FromAddresses(c.identity(m), m.Addresses, route)
	if err != nil && route == sshtarget.Direct {
		if _, other := sshtarget.FromAddresses(m.Name, m.Addresses, sshtarget.ViaBastion); other == nil {
			err = fmt.Errorf("%w (%w)", err, ErrNeedsBastion)
		}
	}
	target.Label = m.Name
	return target, err
}

// login returns the settings for m, given those for all machines.
func (m Machine) login(all sshtarget.Config) sshtarget.Config {
	all.User, all.Port = cmp.Or(m.User, all.User), cmp.Or(m.Port, all.Port)
	if m.HostKey != nil {
		all.HostKeys = sshtarget.Pinned(m.HostKey)
	}
	if m.Via != nil {
		all.Via, all.Jumps = m.Via, nil
	}
	return all
}
