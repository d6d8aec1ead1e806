package cloud

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

const (
	userDataFile = "/var/lib/cloud/user-data"
	userDataLog  = "/var/log/user-data.log"
)

// VM is a machine or a bastion.
type VM struct {
	// Host gives access to it from outside SSH.
	Host *sandbox.Host
	// InternalIP is its address on the private network.
	InternalIP netip.Addr
	// ExternalIP is where the client reaches it; zero: nowhere.
	ExternalIP netip.Addr

	cleanups []func() error
	stopBoot context.CancelFunc
	booted   chan struct{}
	bootErr  error
}

// startVM expects the private network first and, if at all, the public one second.
func (a *Account) startVM(ctx context.Context, userData []byte, scripts map[string][]byte, o sandbox.HostOptions) (*VM, error) {
	if a.closed {
		return nil, ErrClosed
	}
	host, err := sandbox.StartHost(ctx, o)
	if err != nil {
		return nil, err
	}
	for path, script := range scripts {
		if err := host.WriteFile(path, script, 0o755); err != nil {
			return nil, errors.Join(err, host.Close())
		}
	}
	bootCtx, stopBoot := context.WithCancel(context.WithoutCancel(ctx))
	vm := &VM{
		Host: host, InternalIP: host.Addresses[0].IPv4,
		cleanups: []func() error{host.Close}, stopBoot: stopBoot, booted: make(chan struct{}),
	}
	go func() {
		defer close(vm.booted)
		vm.bootErr = vm.boot(bootCtx, userData, a.options.BootDelay)
	}()
	if len(host.Addresses) > 1 {
		vm.ExternalIP = host.Addresses[1].IPv4
		if err := a.putBehindLink(ctx, vm); err != nil {
			return nil, errors.Join(err, vm.close())
		}
	}
	return vm, nil
}

// putBehindLink gives the VM another external address, whose port 22 leads through the fault proxy.
func (a *Account) putBehindLink(ctx context.Context, vm *VM) error {
	if a.options.Link == nil {
		return nil
	}
	front, err := sandbox.StartHost(ctx, sandbox.HostOptions{
		Name: "front", Networks: []*sandbox.Network{a.Public}, NoUser: true, NoSudo: true, Stopped: true,
	})
	if err != nil {
		return err
	}
	vm.cleanups = append(vm.cleanups, front.Close)
	listener, err := front.Listen(front.Addr())
	if err != nil {
		return err
	}
	vm.cleanups = append(vm.cleanups, func() error {
		_ = listener.Close() // the proxy may have closed it
		return nil
	})
	a.options.Link.Serve(listener, netip.AddrPortFrom(vm.ExternalIP, 22).String())
	vm.ExternalIP = front.Addresses[0].IPv4
	return nil
}

func (vm *VM) boot(ctx context.Context, userData []byte, delay time.Duration) error {
	select {
	case <-time.After(delay):
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := vm.Host.WriteFile(userDataFile, userData, 0o700); err != nil {
		return err
	}
	if _, err := vm.Host.Run(ctx, `"$1" >"$2" 2>&1`, userDataFile, userDataLog); err != nil {
		log, _ := vm.Host.ReadFile(userDataLog)
		return fmt.Errorf("user data: %w%s", err, log)
	}
	return nil
}

// WaitBooted waits until the user data has run. If that failed, the error holds its output.
func (vm *VM) WaitBooted(ctx context.Context) error {
	select {
	case <-vm.booted:
		return vm.bootErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (vm *VM) close() error {
	vm.stopBoot()
	<-vm.booted
	var errs []error
	for _, cleanup := range vm.cleanups {
		errs = append(errs, cleanup())
	}
	return errors.Join(errs...)
}
