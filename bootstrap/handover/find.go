package handover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/await"
)

// Deployed is what an earlier run has left in a namespace, as far as a login needs
// it. The zero value stands for self-managed machines, which have none of this.
type Deployed struct {
	// Worker is the namespace's Worker.
	Worker *extensionsv1alpha1.Worker
	// Key is the private key that [SSHKey] finds. Nil: none could be read.
	Key []byte

	client client.Client
	signer ssh.Signer // nil if keyErr is set
	keyErr error
}

// Find reads the Worker in namespace and the key of its machines, for a program
// that comes after the handover and knows only the namespace. Without a Worker the
// error is [ErrNotFound]. A key that is missing or may not be read is no error
// yet, since the caller may have one of its own; see [Deployed.Complete].
//
// The first request is not retried: a cluster that does not answer it is more
// likely the wrong one than one that is restarting.
func Find(ctx context.Context, c client.Client, namespace string) (Deployed, error) {
	if c == nil || namespace == "" {
		return Deployed{}, errors.New("finding a Worker needs a client and a namespace")
	}
	var workers extensionsv1alpha1.WorkerList
	if err := await.List(ctx, c, &workers, client.InNamespace(namespace)); err != nil {
		return Deployed{}, err
	}
	switch len(workers.Items) {
	case 0:
		return Deployed{}, fmt.Errorf("the Worker in the namespace %s: %w", namespace, ErrNotFound)
	case 1:
		return withStoredKey(ctx, c, &workers.Items[0]), nil
	default:
		return Deployed{}, fmt.Errorf("namespace %q has %d Workers, which delete each other's machines: remove all but one", namespace, len(workers.Items))
	}
}

func withStoredKey(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker) Deployed {
	d := Deployed{Worker: worker, client: c}
	secret, err := findKeyPair(ctx, c, worker.Namespace)
	if err == nil {
		d.signer, err = signerOf(secret)
	}
	if d.keyErr = err; err == nil {
		d.Key = secret.Data[keyPrivate]
	}
	return d
}

// Complete makes c ready for [bootstrap.Attach], [bootstrap.AttachOne] and
// [bootstrap.Each]. It sets Client and Worker where they are nil, and puts Key
// before the keys in SSH.Signers. Both are offered, because self-managed machines
// seldom accept the stored key, and gardenadm init removes all others.
//
// It fails only if c is left without any key.
func (d Deployed) Complete(c *bootstrap.Config) error {
	if c.Client == nil {
		c.Client = d.client
	}
	if c.Worker == nil {
		c.Worker = d.Worker
	}
	switch {
	case d.signer != nil:
		c.SSH.Signers = append([]ssh.Signer{d.signer}, c.SSH.Signers...)
	case len(c.SSH.Signers) > 0:
	case d.keyErr != nil:
		return d.keyErr
	default:
		return errors.New("self-managed machines have no key in a cluster")
	}
	return nil
}

// FirstMachine returns the one of machines that was chosen for init, or the first
// if none was chosen yet. Pass it to [bootstrap.AttachOne]. If the chosen one is
// not among them, the error is [bootstrap.ErrUnknownMachine].
func (d Deployed) FirstMachine(ctx context.Context, machines []bootstrap.Machine) (bootstrap.Machine, error) {
	if len(machines) == 0 {
		return bootstrap.Machine{}, errors.New("no machine has an address yet")
	}
	if d.client == nil {
		return machines[0], nil
	}
	record, err := ReadRecord(ctx, d.client, d.Worker.Namespace)
	if errors.Is(err, ErrNotFound) {
		return machines[0], nil
	} else if err != nil {
		return bootstrap.Machine{}, err
	}
	i := slices.IndexFunc(machines, func(m bootstrap.Machine) bool { return m.Name == record.Machine })
	if i < 0 {
		return bootstrap.Machine{}, fmt.Errorf("%w: %q, which was chosen for init", bootstrap.ErrUnknownMachine, record.Machine)
	}
	return machines[i], nil
}
