package bastion

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// Bastion manages one Bastion resource for one run of a program, and holds the
// SSH connection to it. Make one with [New] or [Open]; the zero value is not
// usable.
//
// Deploy, Wait, Destroy and WaitCleanup implement Gardener's DeployWaiter, and
// each is safe to repeat. All methods are safe for concurrent use. But let
// Deploy return before you call Close, Abort or Destroy, or they may miss what
// it creates.
type Bastion struct {
	client  client.Client
	options Options
	key     client.ObjectKey
	holder  string // what identifies this run in the annotations

	keepOnFailure atomic.Bool

	mu       sync.Mutex
	deployed *deployment
	visited  bool // Deploy or Wait was called
	claimed  bool // we may have written the Secret, or our name on the Bastion
	cleanup  *cleanup
	link     *link
	closed   bool
	session  context.Context // ended and renewed by Disconnect
	hangUp   context.CancelFunc
}

var _ sshtarget.Dialer = (*Bastion)(nil)

// deployment is the Bastion that Deploy created or reused. It is never changed.
type deployment struct {
	obj   *extensionsv1alpha1.Bastion
	keys  *keys
	since extension.Baseline
}

// New checks the options and returns a handle. It does not talk to the cluster,
// and its error names every wrong field. The client's scheme must hold Secrets
// and Gardener's extension resources.
func New(c client.Client, o Options) (*Bastion, error) {
	wrong := o.validate()
	wrong.Require(c != nil, "the client is nil")
	if err := wrong.Err(nil); err != nil {
		return nil, fmt.Errorf("configure Bastion %s/%s: %w", o.Namespace, o.Name, err)
	}
	b := &Bastion{client: c, options: o.withDefaults(), key: client.ObjectKey{Namespace: o.Namespace, Name: o.Name}, holder: newHolder()}
	b.keepOnFailure.Store(o.KeepOnFailure)
	b.session, b.hangUp = context.WithCancel(context.Background())
	return b, nil
}

// Open is [New], [Bastion.Deploy] and [Bastion.Wait]. After a failure it calls
// [Bastion.Abort] and returns nil; otherwise the caller must call [Bastion.Close].
func Open(ctx context.Context, c client.Client, o Options) (*Bastion, error) {
	b, err := New(c, o)
	if err != nil {
		return nil, err
	}
	err = b.Deploy(ctx)
	if err == nil {
		err = b.Wait(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, b.Abort(ctx))
	}
	return b, nil
}

func (b *Bastion) name() string { return "Bastion " + b.key.String() }

// locked runs fn with mu held.
func (b *Bastion) locked(fn func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	fn()
}
