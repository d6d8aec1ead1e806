package landscape

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// ShootOptions are the switches of a [Shoot]. With the zero value, machines
// boot at once, report InternalIP, InternalDNS and Hostname, and can be reached
// only through a bastion.
type ShootOptions struct {
	// Name is the Shoot's and its Worker's; empty: a new one. It cannot be used twice.
	Name string
	// Bare leaves the Cluster and the Secrets to the caller; see [Shoot.WriteManifests].
	Bare bool
	// HostnameOnly leaves machines with only their Hostname address, as on AWS, GCP and Azure.
	HostnameOnly bool
	// ExternalIP gives each machine an address that the client reaches directly.
	ExternalIP bool
	// BootDelay passes before a VM runs its user data. Meanwhile a machine
	// refuses connections, and a bastion answers with its image's host key.
	BootDelay time.Duration
	// FailFirstMachine makes the first Machine fail to be created. It is replaced after about 5 s.
	FailFirstMachine bool
	// ForbidServices withholds the driver's right to create Services; see [Shoot.AllowServices].
	ForbidServices bool
	// RoundTrip delays SSH between the client and bastions or external IPs.
	RoundTrip time.Duration
	// FaultyLink sets [Shoot.Link] even without a RoundTrip.
	FaultyLink bool
}

// Shoot is a namespace with all that a Worker needs: its Cluster, Secrets,
// machine-controller-manager and cloud account. It is safe for concurrent use.
type Shoot struct {
	// Name is the Shoot's, and Namespace its control plane's and the Cluster's.
	Name, Namespace string
	// Client, Config and Kubeconfig are the [Landscape]'s.
	Client     client.WithWatch
	Config     *rest.Config
	Kubeconfig string
	// Signer logs in to machines as "gardener". PrivateKey is the same key in OpenSSH's format.
	Signer     ssh.Signer
	PrivateKey []byte
	// Ingress holds just the address that bastions see this process come from.
	Ingress netip.Prefix
	// Cloud has the VMs, with their sandbox hosts and counters, and the networks.
	Cloud *cloud.Account
	// Link can cut or stall the client's SSH connections. It is nil unless the options ask for it.
	Link *faultproxy.Proxy

	landscape *Landscape
	mcm       mcm
	cleanups  cleanups

	mu    sync.Mutex
	hosts []*sandbox.Host
}

// NewShoot makes a shoot, without a Worker or Bastion. The context bounds only
// the start. The caller closes it, or else [Landscape.Close] does.
func (l *Landscape) NewShoot(ctx context.Context, o ShootOptions) (*Shoot, error) {
	l.mu.Lock()
	l.serial++
	name := cmp.Or(o.Name, fmt.Sprint("s", l.serial))
	l.mu.Unlock()
	s := &Shoot{Name: name, Namespace: "shoot--dev--" + name, Client: l.Client, Config: l.Config, Kubeconfig: l.Kubeconfig, landscape: l}
	if err := s.start(ctx, o); err != nil {
		return nil, errors.Join(fmt.Errorf("make shoot %s: %w", name, err), s.Close())
	}
	return s, nil
}

func (s *Shoot) start(ctx context.Context, o ShootOptions) (err error) {
	l := s.landscape
	if err := s.makeKey(); err != nil {
		return err
	}
	if err := s.createCompanions(ctx, o.Bare); err != nil {
		return err
	}
	s.cleanups.add(s.dropExtensionResources)

	if o.RoundTrip > 0 || o.FaultyLink {
		s.Link = faultproxy.New(nil)
		s.Link.SetRoundTrip(o.RoundTrip)
		s.cleanups.add(func() error { s.Link.Close(); return nil })
	}
	s.Cloud, err = cloud.NewAccount(cloud.Options{
		HostnameOnly: o.HostnameOnly, ExternalIP: o.ExternalIP, BootDelay: o.BootDelay,
		FailFirstMachine: o.FailFirstMachine, Link: s.Link, Programs: l.programs,
		Scripts: map[string][]byte{Gardenadm: []byte(GardenadmScript)},
	})
	if err != nil {
		return err
	}
	s.cleanups.add(s.Cloud.Close)
	s.cleanups.add(s.closeHosts)
	s.Ingress = netip.PrefixFrom(s.Cloud.Public.Client().IPv4, 32)
	if err := s.prepareMCM(o); err != nil {
		return err
	}

	l.mu.Lock()
	l.shoots[s.Namespace] = s
	l.mu.Unlock()
	s.cleanups.add(func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.shoots, s.Namespace)
		return nil
	})
	return s.startMCM(ctx, o)
}

func (s *Shoot) makeKey() error {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return err
	}
	s.PrivateKey = pem.EncodeToMemory(block)
	s.Signer, err = ssh.NewSignerFromKey(key)
	return err
}

// Close removes the shoot's VMs, processes and extension resources at once,
// without their usual deletion. It may be called twice.
func (s *Shoot) Close() error { return s.cleanups.run() }

// dropExtensionResources keeps the controllers from retrying them for ever.
// The rest of the namespace stays, as no controller here deletes namespaces.
func (s *Shoot) dropExtensionResources() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	release := client.RawPatch(types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"finalizers":null,"annotations":{%q:"true"}}}`, constants.ConfirmationDeletion))
	var errs []error
	for _, list := range []client.ObjectList{
		&extensionsv1alpha1.BastionList{}, &extensionsv1alpha1.WorkerList{}, &extensionsv1alpha1.InfrastructureList{}, &extensionsv1alpha1.DNSRecordList{},
	} {
		errs = append(errs, s.Client.List(ctx, list, client.InNamespace(s.Namespace)), meta.EachListItem(list, func(item runtime.Object) error {
			obj := item.(client.Object)
			// The second patch is for a finalizer that a controller has put back meanwhile.
			return errors.Join(
				client.IgnoreNotFound(s.Client.Patch(ctx, obj, release)),
				client.IgnoreNotFound(s.Client.Delete(ctx, obj)),
				client.IgnoreNotFound(s.Client.Patch(ctx, obj, release)),
			)
		}))
	}
	return errors.Join(errs...)
}

// AddHost starts a self-managed machine, which no Machine or Service knows of,
// and returns its addresses as a Node would have them. [Shoot.Signer] may log
// in. With nil Networks it is on the private network, behind the bastions. It
// is closed with the shoot.
func (s *Shoot) AddHost(ctx context.Context, o sandbox.HostOptions) (*sandbox.Host, []corev1.NodeAddress, error) {
	if len(o.Networks) == 0 {
		o.Networks = []*sandbox.Network{s.Cloud.Private}
	}
	o.AuthorizedKeys = append([]ssh.PublicKey{s.Signer.PublicKey()}, o.AuthorizedKeys...)
	o.Programs = append(o.Programs[:len(o.Programs):len(o.Programs)], s.landscape.programs...)
	host, err := sandbox.StartHost(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hosts = append(s.hosts, host)

	var addresses []corev1.NodeAddress
	for i, network := range o.Networks {
		kind := corev1.NodeInternalIP
		if network == s.Cloud.Public {
			kind = corev1.NodeExternalIP
		}
		addresses = append(addresses, corev1.NodeAddress{Type: kind, Address: host.Addresses[i].IPv4.String()})
	}
	return host, append(addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: host.Name}), nil
}

func (s *Shoot) closeHosts() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, host := range s.hosts {
		errs = append(errs, host.Close())
	}
	return errors.Join(errs...)
}
