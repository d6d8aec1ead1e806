// Package cloud is the landscape's cloud provider. Its VMs are sandbox hosts.
package cloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"

	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// Options are a cloud's habits. With the zero value, VMs boot at once and
// machines have an internal address only.
type Options struct {
	// HostnameOnly reports no address for a machine, as on AWS, GCP and Azure.
	HostnameOnly bool
	// ExternalIP puts machines on the client's network too, and reports that address.
	ExternalIP bool
	// BootDelay passes before a VM runs its user data. Meanwhile a machine
	// refuses connections, and a bastion answers with its image's host key.
	BootDelay time.Duration
	// FailFirstMachine fails every attempt to create the first machine that is asked for.
	FailFirstMachine bool
	// Link, if set, carries the client's SSH connections to public addresses.
	Link *faultproxy.Proxy
	// Programs are on the machines' PATH.
	Programs []string
	// Scripts are on the machines, by path, before their user data runs.
	Scripts map[string][]byte
}

// Counts are numbers of VMs.
type Counts struct{ Machines, Bastions int }

// Error is a failure that Gardener has a code for.
type Error struct {
	Code    gardencorev1beta1.ErrorCode
	Message string
}

func (e *Error) Error() string { return e.Message }

// Codes makes the error one of Gardener's Coders.
func (e *Error) Codes() []gardencorev1beta1.ErrorCode {
	return []gardencorev1beta1.ErrorCode{e.Code}
}

// ErrClosed is the answer of an account after [Account.Close].
var ErrClosed = errors.New("the cloud account is closed")

// Account holds one shoot's networks, VMs and DNS records. It is safe for concurrent use.
type Account struct {
	// Public is the network that the client is on, and Private the machines' own.
	Public, Private *sandbox.Network

	options Options

	mu       sync.Mutex
	closed   bool
	machines map[string]*VM
	bastions map[string]*VM
	created  Counts
	doomed   string
	failure  *Error
	names    map[string]string
	records  map[string][]string
}

// NewAccount makes the networks. The caller closes the account.
func NewAccount(o Options) (*Account, error) {
	public, err := sandbox.NewNetwork()
	if err != nil {
		return nil, err
	}
	private, err := sandbox.NewPrivateNetwork()
	if err != nil {
		return nil, errors.Join(err, public.Close())
	}
	return &Account{
		Public: public, Private: private, options: o,
		machines: map[string]*VM{}, bastions: map[string]*VM{}, records: map[string][]string{},
	}, nil
}

// Close removes all VMs and the networks. It may be called twice.
func (a *Account) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	vms := slices.AppendSeq(slices.Collect(maps.Values(a.machines)), maps.Values(a.bastions))
	clear(a.machines)
	clear(a.bastions)
	errs := make([]error, len(vms))
	var wg sync.WaitGroup
	for i, vm := range vms {
		wg.Go(func() { errs[i] = vm.close() })
	}
	wg.Wait()
	return errors.Join(append(errs, a.Public.Close(), a.Private.Close())...)
}

// SetFailure makes [Account.Check] fail; nil ends that.
func (a *Account) SetFailure(failure *Error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.failure = failure
}

// Check says whether the account can be used. An extension asks before each operation.
func (a *Account) Check() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.closed:
		return ErrClosed
	case a.failure != nil:
		return a.failure
	default:
		return nil
	}
}

// Created counts the VMs that were ever made.
func (a *Account) Created() Counts {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.created
}

// Running counts the VMs that exist now.
func (a *Account) Running() Counts {
	a.mu.Lock()
	defer a.mu.Unlock()
	return Counts{len(a.machines), len(a.bastions)}
}

// Machine returns the VM of the Machine with this name, or nil.
func (a *Account) Machine(name string) *VM {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.machines[name]
}

// Bastion returns the VM of the Bastion with this name, or nil.
func (a *Account) Bastion(name string) *VM {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.bastions[name]
}

// NodeName returns the hostname of a Machine's VM.
func NodeName(machine string) string { return "machine-" + machine }

// CreateMachine starts a Machine's VM unless it exists, and does not wait for
// its user data, which must make the login and start sshd.
func (a *Account) CreateMachine(ctx context.Context, name string, userData []byte) (*VM, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if vm := a.machines[name]; vm != nil {
		return vm, nil
	}
	if a.options.FailFirstMachine && (a.doomed == "" || a.doomed == name) {
		a.doomed = name
		return nil, errors.New("the hypervisor of this server is out of order")
	}
	networks := []*sandbox.Network{a.Private}
	if a.options.ExternalIP {
		networks = append(networks, a.Public)
	}
	vm, err := a.startVM(ctx, userData, a.options.Scripts, sandbox.HostOptions{
		Name: NodeName(name), Networks: networks, NoUser: true, Stopped: true, Programs: a.options.Programs,
	})
	if err != nil {
		return nil, err
	}
	a.machines[name] = vm
	a.created.Machines++
	return vm, a.publishNames()
}

// EnsureBastion starts a bastion's VM unless it exists, and sets its firewall:
// in from the ingress ranges, out to port 22 of the private network.
func (a *Account) EnsureBastion(ctx context.Context, name string, userData []byte, ingress []netip.Prefix) (*VM, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	vm := a.bastions[name]
	if vm == nil {
		var err error
		vm, err = a.startVM(ctx, userData, nil, sandbox.HostOptions{
			Name: "bastion", Networks: []*sandbox.Network{a.Private, a.Public}, NoUser: true,
		})
		if err != nil {
			return nil, err
		}
		a.bastions[name] = vm
		a.created.Bastions++
	}
	permitted := []sandbox.Egress{{To: a.Private.IPv4, Port: 22}, {To: a.Private.IPv6, Port: 22}}
	// Answers may go to the client's addresses alone, or a wide range would open the private network too.
	for _, ip := range []netip.Addr{a.Public.Client().IPv4, a.Public.Client().IPv6} {
		if slices.ContainsFunc(ingress, func(cidr netip.Prefix) bool { return cidr.Contains(ip) }) {
			permitted = append(permitted, sandbox.Egress{To: netip.PrefixFrom(ip, ip.BitLen())})
		}
	}
	return vm, errors.Join(vm.Host.LimitEgress(permitted...), a.publishNames())
}

// DeleteMachine removes a Machine's VM, if there is one.
func (a *Account) DeleteMachine(name string) error { return a.delete(a.machines, name) }

// DeleteBastion removes a bastion's VM, if there is one.
func (a *Account) DeleteBastion(name string) error { return a.delete(a.bastions, name) }

func (a *Account) delete(vms map[string]*VM, name string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	vm := vms[name]
	if vm == nil {
		return nil
	}
	delete(vms, name)
	return errors.Join(vm.close(), a.publishNames())
}

// SetNames replaces the names that bastions resolve. Each stands for the VM of a
// Machine, from the moment that exists.
func (a *Account) SetNames(machineByName map[string]string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.names = maps.Clone(machineByName)
	return a.publishNames()
}

func (a *Account) publishNames() error {
	hosts := []byte("127.0.0.1 localhost bastion\n::1 localhost\n")
	for name, machine := range a.names {
		if vm := a.machines[machine]; vm != nil {
			hosts = fmt.Appendf(hosts, "%s %s\n", vm.InternalIP, name)
		}
	}
	var errs []error
	for _, bastion := range a.bastions {
		errs = append(errs, bastion.Host.WriteFile("/etc/hosts", hosts, 0o644))
	}
	return errors.Join(errs...)
}

// SetRecord stores a DNS record's values; none removes it. Nothing serves the records.
func (a *Account) SetRecord(name string, values []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records[name] = slices.Clone(values)
}

// Record returns the values of a DNS record, or nil.
func (a *Account) Record(name string) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.records[name])
}
