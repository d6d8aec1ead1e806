package lab

import (
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/gardenboot/gardenboot/test/interop/mockstack"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// OpenStack is a lab's mock cloud. It answers at one address on loopback: in
// this process, and in each Pod.
type OpenStack struct {
	*mockstack.Cloud
	// InitFlags fill in all that "gardenboot init" leaves blank for this cloud. None has a space.
	InitFlags []string

	address string
}

func (l *Lab) startOpenStack(ctx context.Context) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	lifetime, end := context.WithCancel(context.Background())
	cloud := mockstack.New(mockstack.Options{
		Private: l.private, Public: l.public,
		Boot: func(name string, userData []byte) (*sandbox.Host, func() error, error) {
			return l.bootServer(lifetime, name, userData)
		},
	})
	l.OpenStack = &OpenStack{Cloud: cloud, address: listener.Addr().String()}
	stopServing := l.OpenStack.serve(listener)
	l.onClose(func() error {
		end()
		return errors.Join(stopServing(), cloud.Close())
	})
	l.OpenStack.InitFlags, err = l.initFlags(ctx)
	return err
}

func (l *Lab) initFlags(ctx context.Context) ([]string, error) {
	provider, err := l.serveChart(ctx, tools.OpenStack, "provider-openstack")
	if err != nil {
		return nil, err
	}
	// provider-local renders the user data, in the place of an operating system's extension.
	operatingSystem, err := l.serveChart(ctx, tools.Upstream, "provider-local")
	return []string{
		"--provider=openstack",
		"--set=auth-url=http://" + l.OpenStack.address + mockstack.IdentityPath,
		"--set=user-domain=" + mockstack.Domain,
		"--set=project=" + mockstack.Project,
		"--set=username=" + mockstack.User,
		"--set=password=" + mockstack.Password,
		"--set=region=" + mockstack.Region,
		"--set=zone=" + mockstack.AvailabilityZone,
		"--set=floating-pool=" + mockstack.ExternalNetwork,
		"--set=load-balancer-provider=amphora",
		"--set=dns-domain=demo." + mockstack.DNSZone,
		"--set=machine-type=" + mockstack.Flavor,
		"--set=image-id=" + mockstack.ImageID,
		"--set=image-name=local",
		"--set=image-version=1.0.0",
		"--set=os-chart=" + operatingSystem,
		"--set=provider-chart=" + provider,
	}, err
}

// serveIn serves the cloud on a Pod's own loopback, until stop is called.
func (o *OpenStack) serveIn(pod *sandbox.Host) (stop func() error, err error) {
	listener, err := pod.Listen(o.address)
	if err != nil {
		return nil, err
	}
	return o.serve(listener), nil
}

func (o *OpenStack) serve(listener net.Listener) (stop func() error) {
	server := &http.Server{Handler: o.Cloud}
	go func() { _ = server.Serve(listener) }() // until Close
	return server.Close
}
