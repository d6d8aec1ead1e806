package bootstrap

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// Config says which machines to reach, and how. It needs a key in SSH.Signers,
// and either Client and Worker, or Static, or all three.
type Config struct {
	// Client reaches the bootstrap cluster; its scheme needs [AddToScheme]. One
	// from client.NewWithWatch sees a change at once, and any other is polled. A
	// manager's client is refused, since it reads from a cache.
	Client client.Client

	// Worker is the wanted Worker. It is copied. Name it like the Shoot, since
	// bastion controllers look for it under that name. [Attach], [WaitMachines]
	// and [Connect] use only its name and namespace.
	Worker *extensionsv1alpha1.Worker

	// Pools names the pools whose machines are wanted: at least Minimum of each.
	// Empty: all pools. The Worker is deployed whole either way. Without a Worker,
	// it chooses among Static by [Machine.Pool].
	Pools []string

	// Static lists self-managed machines, which nothing here creates or deletes.
	// Each needs a name and an address.
	Static []Machine

	// Bastion describes the Bastion to reach the machines through. An empty
	// Name, Namespace or Type is taken from the Worker, and a zero timeout from
	// Timeouts. Nil: no Bastion.
	Bastion *bastion.Options

	// Internal says that the machines' internal addresses can be reached, as
	// over a VPN. Bastion, SSH.Via and SSH.Jumps imply it. False: only external
	// addresses are tried.
	Internal bool

	// ViaOutside says that SSH.Via, such as a company's proxy, ends outside the
	// machines' network, and so does not imply Internal.
	ViaOutside bool

	// SSH says how to log in to the machines. An empty User is "gardener".
	//
	// With nil HostKeys, the first key that a machine shows is kept in the Secret
	// gardenboot-host-keys beside the Worker, and demanded from then on. Without
	// a Worker there is no such Secret: set HostKeys, or each Machine's HostKey.
	// Wherever it is kept, a first key needs the machine's proof if the user data
	// is prepared for one; see [AddHostKeyProof].
	//
	// With a Bastion that has no Via of its own, Via leads to the bastion.
	// Jumps come after the bastion.
	SSH sshtarget.Config

	// Timeouts bound the steps. Zero fields take their defaults.
	Timeouts Timeouts

	// Update allows changing an existing Worker, which can replace or delete
	// machines. False: a Worker that differs is [ErrWorkerDiffers].
	Update bool

	// Force lets an update and [Worker.Destroy] delete or replace machines on
	// which a cluster may run. False: that is [ErrClusterOwnsMachines].
	Force bool

	// AllowManaged allows a cluster that runs gardenlet or gardener-operator.
	// False: preflight refuses it, since it is most likely a production cluster
	// that was picked by mistake.
	AllowManaged bool

	// Prepare runs first in [Run], [Attach] and [AddTo], and may fill in what
	// earlier tasks made. It gets a copy, in which Observer and Prepare have no
	// effect. The single steps do not call it. Nil: nothing to prepare.
	Prepare func(context.Context, *Config) error

	// Observer receives the events of [Run] and [Attach]; flow.Progress makes
	// one. With [AddTo] they go to the graph's own observer. Nil: no events.
	Observer func(flow.Event)
}

// Timeouts bound the steps of a bootstrap. The context's end cuts each short,
// except for the clean-up after a failure.
type Timeouts struct {
	// Worker bounds each request for the Worker, and each wait for it.
	// Zero: 10 minutes.
	Worker time.Duration
	// Machines bounds the wait for addresses. Zero: 10 minutes.
	Machines time.Duration
	// Bastion bounds deploying the Bastion, and the wait until we are logged in
	// to it. Zero: 15 minutes.
	Bastion time.Duration
	// Login bounds the wait until every machine lets us in. It counts from the end
	// of the waits above, and anew when a Machine is replaced. Zero: 6 minutes.
	Login time.Duration
	// Cleanup bounds a deletion. Zero: 15 minutes.
	Cleanup time.Duration
}

// AddToScheme adds every kind that this package and its sub-packages read or
// write in the bootstrap cluster.
func AddToScheme(s *runtime.Scheme) error {
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, autoscalingv1.AddToScheme, certificatesv1.AddToScheme,
		extensionsv1alpha1.AddToScheme, machinev1alpha1.AddToScheme)
	return builder.AddToScheme(s)
}

// clone returns a copy that the caller's later edits do not reach.
func (c Config) clone() Config {
	c.Worker = c.Worker.DeepCopy()
	c.Pools = slices.Clone(c.Pools)
	c.Static = cloneMachines(c.Static)
	c.SSH.Signers = slices.Clone(c.SSH.Signers)
	c.SSH.Jumps = slices.Clone(c.SSH.Jumps)
	if c.Bastion != nil {
		options := *c.Bastion
		options.Ingress = slices.Clone(options.Ingress)
		options.DetectedIngress = slices.Clone(options.DetectedIngress)
		options.Labels = maps.Clone(options.Labels)
		options.ProviderConfig = options.ProviderConfig.DeepCopy()
		if options.Class != nil {
			options.Class = new(*options.Class)
		}
		c.Bastion = &options
	}
	return c
}

// withDefaults returns a copy in which no zero value stands for a default.
func (c Config) withDefaults() Config {
	c = c.clone()
	c.SSH.User = cmp.Or(c.SSH.User, "gardener")
	c.Timeouts = Timeouts{
		Worker:   cmp.Or(c.Timeouts.Worker, 10*time.Minute),
		Machines: cmp.Or(c.Timeouts.Machines, 10*time.Minute),
		Bastion:  cmp.Or(c.Timeouts.Bastion, 15*time.Minute),
		Login:    cmp.Or(c.Timeouts.Login, 6*time.Minute),
		Cleanup:  cmp.Or(c.Timeouts.Cleanup, 15*time.Minute),
	}
	for i := range c.Static {
		c.Static[i].SelfManaged = true
	}
	if b := c.Bastion; b != nil {
		if b.Via == nil {
			b.Via = c.SSH.Via
		}
		b.Timeout = cmp.Or(b.Timeout, c.Timeouts.Bastion)
		b.CleanupTimeout = cmp.Or(b.CleanupTimeout, c.Timeouts.Cleanup)
		if c.Worker != nil {
			b.Name = cmp.Or(b.Name, c.Worker.Name)
			b.Namespace = cmp.Or(b.Namespace, c.Worker.Namespace)
			b.Type = cmp.Or(b.Type, c.Worker.Spec.Type)
		}
	}
	return c
}
