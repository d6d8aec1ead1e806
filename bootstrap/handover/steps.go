package handover

import (
	"bytes"
	"context"
	"errors"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
)

// Steps are the steps of a handover, for a flow of your own. They keep nothing
// in memory, so each is safe to repeat, also in another process. Call them in
// this order:
//
//	Preflight, DeployCompanions, DeployInfrastructure
//	BootstrapConfig, for bootstrap.Run
//	ChooseMachine, DeployDNSRecord, PrepareMachine, ScaleDown, Migrate
//	SyncManifests (which calls ShootState), Init, FetchKubeconfig, CheckCluster
//
// [Run] does the same work, split into smaller tasks. It also checks the login
// before it deploys the DNSRecord.
//
// A wait that fails gives a [*bootstrap.WaitError]. Use [NewSteps].
type Steps struct {
	config    *Config
	client    client.Client
	namespace string
	// fromShoot is set in a run of the package shoot, whose phases fill in the
	// user data and the public SSH key after the preflight.
	fromShoot bool
}

// NewSteps checks c and asks the cluster nothing. It does not call Prepare.
func NewSteps(c Config) (*Steps, error) {
	s := &Steps{config: new(c.clone())}
	if err := s.setUp(); err != nil {
		return nil, err
	}
	return s, nil
}

// setUp checks the Config, and fills in its defaults.
func (s *Steps) setUp() error {
	c := s.config
	var faults errs.Problems
	faults.Require(c.Bootstrap.Client != nil, "Bootstrap.Client: is required")
	faults.Require(!await.Cached(c.Bootstrap.Client), "Bootstrap.Client: reads from a cache, as a manager's client does; %s", await.UncachedRemedy)
	faults = append(faults, c.faults()...)
	if err := faults.Err(ErrInvalidConfig); err != nil {
		return err
	}
	c.setDefaults()
	if !s.fromShoot {
		c.useGeneratedUserData()
	}
	s.client, s.namespace = c.Bootstrap.Client, c.Bootstrap.Worker.Namespace
	return nil
}

// BootstrapConfig returns [Config.Bootstrap] with what was left out filled in
// from the cluster, for bootstrap.Run or Attach. It writes nothing.
func (s *Steps) BootstrapConfig(ctx context.Context) (bootstrap.Config, error) {
	c := s.config.clone().Bootstrap
	if err := s.addLogin(ctx, &c); err != nil {
		return bootstrap.Config{}, err
	}
	if err := s.addProviderStatus(ctx, c.Worker); err != nil {
		return bootstrap.Config{}, err
	}
	return c, nil
}

// addLogin adds to c what the cluster knows about logging in: the stored key, and
// whether a failed run has to keep the Bastion.
func (s *Steps) addLogin(ctx context.Context, c *bootstrap.Config) error {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	if c.Bastion != nil {
		// On some clouds no new Bastion works once init has taken the Infrastructure over.
		record, err := ReadRecord(ctx, s.client, s.namespace)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		c.Bastion.KeepOnFailure = c.Bastion.KeepOnFailure || err == nil && record.Init != InitPending
	}
	if !s.config.needsStoredKey() {
		return nil
	}
	stored, err := storedSigner(ctx, s.client, s.namespace)
	if errors.Is(err, ErrNotFound) && len(c.SSH.Signers) > 0 {
		return nil
	} else if err != nil {
		return err
	}
	// sshd hangs up after a few refused keys, so this one has to be among the first two.
	isStored := func(signer ssh.Signer) bool {
		return bytes.Equal(signer.PublicKey().Marshal(), stored.PublicKey().Marshal())
	}
	if first := c.SSH.Signers[:min(2, len(c.SSH.Signers))]; !slices.ContainsFunc(first, isStored) {
		c.SSH.Signers = slices.Insert(slices.Clone(c.SSH.Signers), min(1, len(first)), stored)
	}
	return nil
}

// addProviderStatus gives worker the Infrastructure's status, unless it has one.
func (s *Steps) addProviderStatus(ctx context.Context, worker *extensionsv1alpha1.Worker) error {
	if worker.Spec.InfrastructureProviderStatus != nil {
		return nil
	}
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	infrastructure := &extensionsv1alpha1.Infrastructure{ObjectMeta: s.meta(worker.Name)}
	if s.config.Infrastructure != nil {
		infrastructure.Name = s.config.Infrastructure.Name
	}
	if err := s.get(ctx, infrastructure); err != nil && (s.config.Infrastructure != nil || !await.Gone(err)) {
		return err
	}
	worker.Spec.InfrastructureProviderStatus = infrastructure.Status.ProviderStatus
	return nil
}

func (s *Steps) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, s.config.Timeout)
}

func (s *Steps) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

func (s *Steps) get(ctx context.Context, obj client.Object) error {
	return await.Retry(ctx, func(ctx context.Context) error { return await.Get(ctx, s.client, obj) })
}

// find reads obj once. If the cluster does not serve its kind, it is not found.
func (s *Steps) find(ctx context.Context, obj client.Object) (found bool, err error) {
	if found, err = await.Find(ctx, s.client, obj); await.KindMissing(err) {
		return false, nil
	}
	return found, err
}

// list leaves list empty if the cluster does not serve its kind.
func (s *Steps) list(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	err := await.Retry(ctx, func(ctx context.Context) error {
		return await.List(ctx, s.client, list, append(opts, client.InNamespace(s.namespace))...)
	})
	if await.KindMissing(err) {
		return nil
	}
	return err
}
