package sshtarget

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/sshtarget/internal/address"
)

// Target is one machine and the addresses at which it may answer.
type Target struct {
	// Name is the name under which the host key is remembered, like ssh's
	// HostKeyAlias, so that the machine's address may change. Empty means the
	// first address as OpenSSH writes it in known_hosts: host, or [host]:port.
	Name string
	// Addrs are tried in order. Each is a host, host:port, or an IPv6 literal
	// with or without brackets. Names are resolved where the dial happens:
	// behind a bastion, by the bastion.
	Addrs []string
	// Label is what errors, status lines and [Conn.Name] call the machine. Set it
	// if Name is hard for people to read. Empty means Name.
	Label string
}

// Route says from where a machine is reached. The zero value is [ViaBastion].
type Route int

const (
	// ViaBastion is from inside the machine's network. The order is InternalIP,
	// InternalDNS, Hostname, ExternalIP, ExternalDNS.
	ViaBastion Route = iota
	// Direct is from outside it: ExternalIP, then ExternalDNS.
	Direct
)

// FromAddresses makes a Target of a Machine's or Node's status.addresses. The
// result does not depend on their order: within a type, IPv4 comes before
// IPv6. Duplicates, empty entries and unknown types are left out. It is an
// error if an address on the route is malformed, or if there is none.
func FromAddresses(name string, addrs []corev1.NodeAddress, r Route) (Target, error) {
	types := []corev1.NodeAddressType{corev1.NodeExternalIP, corev1.NodeExternalDNS}
	switch r {
	case ViaBastion:
		types = append([]corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeInternalDNS, corev1.NodeHostName}, types...)
	case Direct:
	default:
		return Target{}, fmt.Errorf("machine %s: unknown route %d", name, r)
	}

	var chosen []address.Address
	for _, addressType := range types {
		var found []address.Address
		for _, a := range addrs {
			if a.Type != addressType || strings.TrimSpace(a.Address) == "" {
				continue
			}
			e, err := address.Parse(a.Address)
			if err != nil {
				return Target{}, fmt.Errorf("machine %s: %s %w", name, a.Type, err)
			}
			found = append(found, e)
		}
		slices.SortFunc(found, address.Address.Compare)
		chosen = append(chosen, found...)
	}
	if len(chosen) == 0 {
		return Target{}, noAddressError(name, addrs, r)
	}
	t := Target{Name: name}
	for _, e := range chosen {
		if !slices.Contains(t.Addrs, e.String()) {
			t.Addrs = append(t.Addrs, e.String())
		}
	}
	return t, nil
}

func noAddressError(name string, addrs []corev1.NodeAddress, r Route) error {
	var have []string
	for _, a := range addrs {
		if strings.TrimSpace(a.Address) != "" {
			have = append(have, fmt.Sprintf("%s %q", a.Type, a.Address))
		}
	}
	switch {
	case len(have) == 0:
		return fmt.Errorf("machine %s reports no address", name)
	case r == Direct:
		return fmt.Errorf("machine %s has no external address, only %s: reach it through a bastion", name, strings.Join(have, ", "))
	}
	return fmt.Errorf("machine %s has no address of a known type, only %s", name, strings.Join(have, ", "))
}

// resolve returns t with a name and a label, and with each address once, as host:port.
func (t Target) resolve(port int) (Target, error) {
	t.Label = cmp.Or(t.Label, t.Name)
	if len(t.Addrs) == 0 {
		return t, errors.New("Target.Addrs is empty")
	}
	resolved := Target{Name: t.Name}
	for _, addr := range t.Addrs {
		e, err := address.Parse(addr)
		if err != nil {
			return t, err
		}
		e.Port = cmp.Or(e.Port, port)
		resolved.Name = cmp.Or(resolved.Name, address.KnownHostsName(e.String()))
		if !slices.Contains(resolved.Addrs, e.String()) {
			resolved.Addrs = append(resolved.Addrs, e.String())
		}
	}
	resolved.Label = cmp.Or(t.Label, resolved.Name)
	return resolved, nil
}
