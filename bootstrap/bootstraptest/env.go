package bootstraptest

import (
	"cmp"
	"context"
	"net/netip"
	"sync"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest/internal/fakecluster"
	"github.com/gardenboot/gardenboot/internal/sshserver"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// T is the test that an [Env] belongs to: a *testing.T, or GinkgoT().
type T interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Options describe an [Env]. The zero value is one machine behind a Bastion.
type Options struct {
	// Provider is the extension that runs. It ignores resources of another type,
	// except DNSRecords. Empty: the type of Worker, or else [Local].
	Provider Provider

	// Worker becomes Config.Worker. It is not deployed, but the objects that it
	// needs are; see Bare. Nil: a Worker with the pool "control-plane", in one
	// zone.
	Worker *extensionsv1alpha1.Worker

	// Machines is the size of that default pool. Do not set it together with
	// Worker. Zero: 1.
	Machines int

	// Direct gives each machine an external IP address too, and leaves
	// Config.Bastion nil. False: machines are reachable only through a bastion.
	Direct bool

	// Bare leaves it to the code under test to create the objects that the Worker
	// needs. False: its namespace, Cluster, cloud credentials, user data and the
	// Deployment machine-controller-manager exist from the start.
	Bare bool

	// User is the login on the machines. Empty: "gardener".
	User string

	// Caller is the address from which a Bastion sees the test connect, and which
	// its ingress must admit. Zero: 203.0.113.7.
	Caller netip.Addr

	// Boot prepares each new machine before it can be reached. It must not write
	// to the cluster or inject a fault there. Nil: nothing to prepare.
	Boot func(*Machine)

	// AddToScheme adds the caller's own kinds to the cluster. Nil: it has only those
	// of bootstrap.AddToScheme.
	AddToScheme func(*runtime.Scheme) error

	// WithStatus holds an empty object of each of those kinds that has a status
	// subresource. Nil: none has.
	WithStatus []client.Object
}

// Env is a fake cluster with the cloud behind it. Its methods are safe for
// concurrent use.
type Env struct {
	// Client reaches the cluster. When a write returns, the controllers have
	// done all that follows from it. To make requests fail, wrap it with
	// controller-runtime's interceptor.NewClient.
	Client client.WithWatch

	// Config is ready for bootstrap.Run, and may be changed. Keep its SSH.Via,
	// which is the fake network and opens no socket. Where a real network would
	// drop the packets, this one fails at once, and the dial is not retried.
	Config bootstrap.Config

	t       T
	options Options
	cluster *fakecluster.Cluster
	key     ssh.PublicKey // of Config.SSH
	serving sync.WaitGroup

	mu       sync.Mutex
	closed   bool
	machines []*Machine // all that ever were
	bastions map[types.UID]*bastionHost
	cutOff   bool // the machines' firewall keeps bastions out
	hosts    int  // numbers handed out for names and addresses
	faults   []*fault
	scripts  []script
	runs     []*run

	failedChecks  sync.Map // the reason, by the check's name
	clusterFaults sync.Map // has each ClusterFault that is not healed
}

// New starts an Env. When the test ends, the Env cancels the contexts of the
// handlers that are still running, and waits for them.
func New(t T, o Options) *Env {
	t.Helper()
	if o.Machines < 0 || o.Machines > 0 && o.Worker != nil {
		t.Fatalf("bootstraptest: Options.Machines is %d; it must not be negative, and with Options.Worker the pools give the number", o.Machines)
		return nil
	}
	if o.Worker == nil {
		o.Worker = defaultWorker(cmp.Or(o.Provider, Local), max(o.Machines, 1))
	}
	o.Worker = o.Worker.DeepCopy()
	o.Provider = cmp.Or(o.Provider, Provider(o.Worker.Spec.Type))
	o.User = cmp.Or(o.User, "gardener")
	o.Caller = cmp.Or(o.Caller, netip.MustParseAddr("203.0.113.7"))

	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(bootstrap.AddToScheme)
	if o.AddToScheme != nil {
		kinds.Register(o.AddToScheme)
	}
	if err := kinds.AddToScheme(scheme); err != nil {
		t.Fatalf("bootstraptest: %v", err)
		return nil
	}
	for _, obj := range o.WithStatus {
		if _, _, err := scheme.ObjectKinds(obj); err != nil {
			t.Fatalf("bootstraptest: Options.WithStatus holds a %T, which Options.AddToScheme has not added", obj)
			return nil
		}
	}
	e := &Env{t: t, options: o, bastions: map[types.UID]*bastionHost{}}
	e.cluster = fakecluster.New(scheme, e.runControllers, o.WithStatus...)
	e.Client = e.cluster.Client()
	t.Cleanup(e.close)

	key := sshserver.NewKey()
	e.Config = bootstrap.Config{
		Client: e.Client, Worker: o.Worker.DeepCopy(),
		SSH: sshtarget.Config{User: o.User, Signers: []ssh.Signer{key}, Via: internet{e}},
	}
	if !o.Direct {
		e.Config.Bastion = &bastion.Options{Ingress: []netip.Prefix{netip.PrefixFrom(o.Caller, o.Caller.BitLen())}, Via: internet{e}}
	}
	e.key = key.PublicKey()
	for _, obj := range seed(o, e.key) {
		if err := e.Client.Create(context.Background(), obj); client.IgnoreAlreadyExists(err) != nil {
			t.Fatalf("bootstraptest: create the companions of Options.Worker: %v", err)
			return nil
		}
	}
	return e
}

func (e *Env) close() {
	e.cluster.Close()
	e.mu.Lock()
	e.closed = true
	machines, bastions := e.machines, e.bastions
	e.bastions = map[types.UID]*bastionHost{}
	e.mu.Unlock()

	for _, m := range machines {
		m.host.PowerOff()
	}
	for _, b := range bastions {
		b.server.Down()
		b.server.Wait()
	}
	for _, m := range machines {
		m.host.Wait()
	}
	e.serving.Wait()
}

// fail fails the test from any goroutine.
func (e *Env) fail(format string, args ...any) {
	// Ginkgo's Errorf records the failure and then panics.
	defer func() { _ = recover() }()
	e.t.Errorf("bootstraptest: "+format, args...)
}
