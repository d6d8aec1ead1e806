package bootstrap

import (
	"context"
	"fmt"
	"maps"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// AddHostKeyProof prepares user data so that its machines can prove their host
// keys, and makes the first login to each of them demand that proof. Call it in
// every run, then create or update userData in the cluster, and then call [Run].
// userData must have its name and the Worker's namespace, which must exist.
//
// It replaces "<<HOST_KEY_PROOF>>" with a shell command of one line that leaves a
// secret on the machine. That must run as root; the login must be root or have
// sudo. The secret is kept beside the host keys, so each call gives the same
// command. StringData is moved to Data. User data without the placeholder is
// [ErrInvalidConfig].
//
// Machines that were created before the user data had the secret are not asked for a
// proof. Nor are their replacements, as long as these have the same MachineClass.
func AddHostKeyProof(ctx context.Context, c client.Client, userData *corev1.Secret) error {
	if c == nil || userData == nil || userData.Namespace == "" || userData.Name == "" {
		return fmt.Errorf("%w: AddHostKeyProof needs a client, and a Secret with a namespace and a name", ErrInvalidConfig)
	}
	filled := userData.DeepCopy()
	filled.Data, filled.StringData = map[string][]byte{}, nil
	maps.Copy(filled.Data, userData.Data)
	for key, text := range userData.StringData {
		filled.Data[key] = []byte(text)
	}
	keys, err := hostproof.Fill(ctx, c, filled)
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		return fmt.Errorf("%w: %s has no %s; put that where the user data runs a shell command", ErrInvalidConfig, await.Name(userData), hostproof.Placeholder)
	}
	if err := hostproof.Require(ctx, c, filled.Namespace, filled.Name, keys...); err != nil {
		return err
	}
	*userData = *filled
	return nil
}

// proofRules say which machines must prove their host key. They are read from
// the cluster when the first unknown machine answers, and are safe for concurrent use.
type proofRules struct {
	config  Config
	ownKeys bool          // the caller has set SSH.HostKeys
	reading chan struct{} // a mutex; a channel, so that waiting for it can be cancelled

	read  bool
	store hostproof.Store
	pools []extensionsv1alpha1.WorkerPool // of the deployed Worker; nil if no proof is due at all
}

// dueProof is what one machine has to prove.
type dueProof struct {
	secret hostproof.Secret
	// waiver is the kubectl command that stops us from requiring this proof.
	waiver string
}

func newProofRules(c Config) *proofRules {
	return &proofRules{config: c, ownKeys: c.SSH.HostKeys != nil, reading: make(chan struct{}, 1)}
}

// verify checks a host key that the run's HostKeys do not know: against the key
// stored in the cluster, or else by the machine's proof. It returns false and no
// error if there is neither.
func (r *proofRules) verify(ctx context.Context, m Machine, conn *sshtarget.Conn, key ssh.PublicKey) (verified bool, _ error) {
	if m.SelfManaged || r.config.Worker == nil || r.config.Client == nil {
		return false, nil
	}
	if err := r.readOnce(ctx); err != nil {
		return false, fmt.Errorf("find out whether it must prove its host key: %w", err)
	}
	// This run may use a known_hosts file of its own, while an earlier run has stored
	// the machine's key in the cluster. The stored key then decides: a server with
	// another key is refused even if it knows the secret.
	inCluster, id := &keyStore{namespace: r.store.Namespace, stored: r.store.Data}, r.config.identity(m)
	if known, err := inCluster.known(id); known != nil || err != nil {
		return true, inCluster.Check(ctx, id, "", key)
	}
	due, err := r.due(ctx, m)
	if err != nil {
		return false, fmt.Errorf("find out whether it must prove its host key: %w", err)
	} else if due == nil {
		return false, nil
	}
	if err := due.secret.Verify(ctx, conn, key); err != nil {
		return false, fmt.Errorf("%w (%s, with %s): %w;\nonly if you have taken the proof out of its user data, run: %s", ErrHostNotVerified, conn.Addr(), describeKey(key), err, due.waiver)
	}
	return true, nil
}

// due returns the proof that m has to give, or nil. It looks at the user data of the
// Worker in the cluster, not of the one in the Config, because gardenadm init
// changes the Worker's user data.
func (r *proofRules) due(ctx context.Context, m Machine) (*dueProof, error) {
	for _, pool := range r.pools {
		if m.Pool != "" && m.Pool != pool.Name {
			continue
		}
		ref := pool.UserDataSecretRef
		demand, err := r.store.Demand(ref.Name, ref.Key)
		if err != nil {
			return nil, err
		}
		if demand == nil {
			continue
		}
		if excepted, err := r.hasClass(ctx, m, demand.ExceptClasses); excepted || err != nil {
			return nil, err
		}
		return &dueProof{r.store.ProofSecret(), hostproof.RemoveCommand(r.store.Namespace, hostproof.DemandEntry(ref.Name, ref.Key))}, nil
	}
	return nil, nil
}

func (r *proofRules) readOnce(ctx context.Context) error {
	select {
	case r.reading <- struct{}{}:
		defer func() { <-r.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if r.read {
		return nil
	}
	err := await.Retry(ctx, func(ctx context.Context) (err error) {
		r.store, err = hostproof.Read(ctx, r.config.Client, r.config.Worker.Namespace)
		return err
	})
	switch {
	case r.ownKeys && apierrors.IsForbidden(err):
		err = nil // a caller who keeps the host keys elsewhere needs no right to this Secret
	case err == nil && r.store.HasDemands():
		worker := r.config.workerKey()
		err = await.Retry(ctx, func(ctx context.Context) error { return await.Get(ctx, r.config.Client, worker) })
		r.pools = worker.Spec.Pools
	}
	r.read = err == nil
	return err
}

func (r *proofRules) hasClass(ctx context.Context, m Machine, classes []string) (bool, error) {
	if len(classes) == 0 {
		return false, nil
	}
	var list machinev1alpha1.MachineList
	err := await.Retry(ctx, func(ctx context.Context) error {
		return await.List(ctx, r.config.Client, &list, client.InNamespace(r.config.Worker.Namespace))
	})
	return slices.ContainsFunc(list.Items, func(object machinev1alpha1.Machine) bool {
		return object.Name == m.Name && slices.Contains(classes, object.Spec.Class.Name)
	}), err
}
