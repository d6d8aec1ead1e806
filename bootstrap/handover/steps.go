package handover

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/internal/problems"
)

// preflightTimeout is short: a cluster that never answered is likely the wrong one.
const preflightTimeout = 30 * time.Second

// Steps are the steps of a handover, for a flow of your own. They keep nothing
// in memory, so each is safe to repeat, also in another process. Call them in
// this order:
//
//	Preflight, DeployCompanions, DeployInfrastructure
//	BootstrapConfig, for bootstrap.Run
//	ChooseMachine, DeployDNSRecord, PrepareMachine, ScaleDown, Migrate
//	SyncManifests (which calls ShootState), Init, FetchKubeconfig
//
// [Run] does the same work, split into smaller tasks.
//
// A wait that fails gives a [*bootstrap.WaitError]. Use [NewSteps].
type Steps struct {
	config    Config
	client    client.Client
	namespace string
}

// NewSteps checks c and asks the cluster nothing. It does not call Prepare.
func NewSteps(c Config) (*Steps, error) {
	var faults problems.List
	faults.Require(c.Bootstrap.Client != nil, "Bootstrap.Client: is required")
	faults = append(faults, c.clone().faults()...)
	if err := faults.Err(ErrInvalidConfig); err != nil {
		return nil, err
	}
	return &Steps{config: c.withDefaults(), client: c.Bootstrap.Client, namespace: c.Bootstrap.Worker.Namespace}, nil
}

// Preflight finds what would make a later step fail, and writes nothing: what
// [bootstrap.Preflight] finds, a missing Cluster, Secret or CRD, unreadable
// manifests, a KubeconfigFile that cannot be written, a Worker or Infrastructure
// that differs and may not be changed, a Shoot that may be running already, and a
// Worker or Shoot with which gardenadm init would replace the machine or lock
// us out.
func (s *Steps) Preflight(ctx context.Context) error {
	machines := s.config.Bootstrap
	if len(machines.SSH.Signers) == 0 {
		// The real key may not exist yet, and this one is never used.
		standIn, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))) // it knows this type
		machines.SSH.Signers = []ssh.Signer{standIn}
	}
	local := s.config.checkFiles()
	err := bootstrap.Preflight(ctx, machines)
	// A new cluster lacks Gardener's kinds, and bootstrap/shoot goes on from that error.
	if err == nil || await.KindMissing(err) {
		err = cmp.Or(s.checkNewShoot(ctx, s.config.Resolver), err)
	}
	if err != nil {
		return errors.Join(local, err)
	}
	ctx, cancel := context.WithTimeout(ctx, preflightTimeout)
	defer cancel()
	return errors.Join(local, await.Retry(ctx, s.checkCluster))
}

func (s *Steps) checkCluster(ctx context.Context) error {
	for _, obj := range s.config.resources() {
		if _, err := await.Find(ctx, s.client, obj.DeepCopyObject().(client.Object)); err != nil {
			return err
		}
	}
	if err := s.checkChanges(ctx); err != nil {
		return err
	}
	record, err := guard.ReadRecord(ctx, s.client, s.namespace)
	if err != nil {
		return err
	}
	deployed := await.Blank(s.config.Bootstrap.Worker)
	exists, err := await.Find(ctx, s.client, deployed)
	switch {
	case err != nil:
		return err
	case record != nil && !exists:
		return fmt.Errorf("%s was chosen for init, but %w with its Worker: finish the tear-down (Destroy, or down --all), or: kubectl delete -n %s configmap %s",
			recordOf(record).Machine, bootstrap.ErrMachineGone, s.namespace, recordName)
	case record != nil && record.Data[guard.KeyTearDown] != "":
		return errTearingDown
	}
	// While init runs or after its success, a refusal would only keep the kubeconfig from us.
	mayStart := record == nil || recordOf(record).Init == InitPending || recordOf(record).Init == InitFailed && s.config.Init.Retry
	if mayStart && extension.Migrating(deployed) {
		if err := s.checkDeployed(ctx); err != nil {
			return err
		}
	}
	var missing []error
	for _, need := range s.needs() {
		found := need.object
		if i := slices.IndexFunc(s.config.Companions, sameAs(found)); i >= 0 && (found.GetNamespace() == s.namespace || clusterScoped(found)) {
			found = s.config.Companions[i]
		} else if err := await.Get(ctx, s.client, found); await.Absent(err) {
			missing = append(missing, fmt.Errorf("%s needs %s, which is neither among the companions nor in the cluster", need.by, await.Name(need.object)))
			continue
		} else if err != nil {
			return err
		}
		if cluster, ok := found.(*extensionsv1alpha1.Cluster); ok && mayStart {
			missing = append(missing, s.config.checkForGardenadm(cluster))
			if record == nil {
				missing = append(missing, s.config.checkPoolsForInit(cluster))
			}
		}
		if secret, ok := found.(*corev1.Secret); ok && need.key != "" && len(secret.Data[need.key]) == 0 && secret.StringData[need.key] == "" {
			missing = append(missing, fmt.Errorf("%s needs the key %q of %s, which is missing or empty", need.by, need.key, await.Name(secret)))
		}
	}
	return errors.Join(missing...)
}

// need is an object without which an extension would wait or fail.
type need struct {
	by     string
	object client.Object
	key    string // of a Secret
}

func (s *Steps) needs() []need {
	worker := s.config.Bootstrap.Worker
	needs := []need{{by: await.Name(worker), object: &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}}}
	credentials := s.config.credentials()
	for _, by := range slices.Sorted(maps.Keys(credentials)) {
		ref := credentials[by]
		needs = append(needs, need{by: by, object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}})
	}
	for _, pool := range worker.Spec.Pools {
		if ref := pool.UserDataSecretRef; ref.Name != userDataName {
			needs = append(needs, need{by: fmt.Sprintf("the pool %q", pool.Name), object: &corev1.Secret{ObjectMeta: s.meta(ref.Name)}, key: ref.Key})
		}
	}
	return needs
}

// BootstrapConfig returns [Config.Bootstrap] with what was left out filled in
// from the cluster, for bootstrap.Run or Attach. It writes nothing.
func (s *Steps) BootstrapConfig(ctx context.Context) (bootstrap.Config, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	c := s.config.clone().Bootstrap
	if c.Bastion != nil {
		// On some clouds no new Bastion works once init has taken the Infrastructure over.
		record, err := ReadRecord(ctx, s.client, s.namespace)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return bootstrap.Config{}, err
		}
		c.Bastion.KeepOnFailure = c.Bastion.KeepOnFailure || err == nil && record.Init != InitPending
	}
	if s.config.needsStoredKey() {
		signer, err := storedSigner(ctx, s.client, s.namespace)
		if err == nil {
			// Second, not last: sshd hangs up after a few refused keys.
			c.SSH.Signers = slices.Insert(c.SSH.Signers, min(1, len(c.SSH.Signers)), signer)
		} else if len(c.SSH.Signers) == 0 || !errors.Is(err, ErrNotFound) {
			return bootstrap.Config{}, err
		}
	}
	if c.Worker.Spec.InfrastructureProviderStatus != nil {
		return c, nil
	}
	infrastructure := &extensionsv1alpha1.Infrastructure{ObjectMeta: s.meta(c.Worker.Name)}
	if s.config.Infrastructure != nil {
		infrastructure.Name = s.config.Infrastructure.Name
	}
	if err := s.get(ctx, infrastructure); err != nil && (s.config.Infrastructure != nil || !await.Gone(err)) {
		return bootstrap.Config{}, err
	}
	c.Worker.Spec.InfrastructureProviderStatus = infrastructure.Status.ProviderStatus
	return c, nil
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

// list takes a kind that the cluster does not serve for one without objects.
func (s *Steps) list(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	err := await.Retry(ctx, func(ctx context.Context) error {
		return await.List(ctx, s.client, list, append(opts, client.InNamespace(s.namespace))...)
	})
	if await.KindMissing(err) {
		return nil
	}
	return err
}
