package handover

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/localfile"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// The labels and keys of Gardener's secrets manager.
const (
	labelPersist    = "persist"
	labelUseDataFor = "secrets-manager-use-data-for-name"
	keyPrivate      = "id_rsa"
	keyPublic       = "id_rsa.pub"
)

const (
	keyPairName = "gardenboot-ssh-keypair"
	keyBits     = 3072
)

// ErrNotFound says that the bootstrap cluster does not hold what was asked for,
// because no handover has come that far.
var ErrNotFound = errors.New("not found")

// SSHKey returns the private key for the machines in namespace, for
// [sshtarget.ParseKey]. It is id_rsa of the first of these Secrets, and without
// any of them the error is [ErrNotFound]:
//
//  1. The one labelled secrets-manager-use-data-for-name=ssh-keypair. A generated
//     key has this label, so that gardenadm init keeps it as the Shoot's.
//  2. The newest ssh-keypair of Gardener's secrets manager.
//  3. The one named ssh-keypair.
func SSHKey(ctx context.Context, c client.Reader, namespace string) ([]byte, error) {
	secret, err := findKeyPair(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	return secret.Data[keyPrivate], nil
}

func findKeyPair(ctx context.Context, c client.Reader, namespace string) (found *corev1.Secret, err error) {
	const name = constants.SecretNameSSHKeyPair
	err = await.Retry(ctx, func(ctx context.Context) error {
		for _, labels := range []client.MatchingLabels{{labelUseDataFor: name}, {"name": name, "managed-by": "secrets-manager"}} {
			var secrets corev1.SecretList
			if err := await.List(ctx, c, &secrets, client.InNamespace(namespace), labels); err != nil {
				return err
			}
			if len(secrets.Items) > 0 {
				found = new(slices.MaxFunc(secrets.Items, func(a, b corev1.Secret) int {
					return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
				}))
				return nil
			}
		}
		found = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		return await.Get(ctx, c, found)
	})
	switch {
	case await.Absent(err):
		return nil, fmt.Errorf("the SSH key pair in the namespace %s: %w", namespace, ErrNotFound)
	case err != nil:
		return nil, err
	case len(found.Data[keyPrivate]) == 0:
		return nil, flow.Permanent(fmt.Errorf("%s has no private key under %q", await.Name(found), keyPrivate))
	case found.Name == keyPairName:
		return found, format.Check(found)
	}
	return found, nil
}

func storedSigner(ctx context.Context, c client.Reader, namespace string) (ssh.Signer, error) {
	secret, err := findKeyPair(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	return signerOf(secret)
}

func signerOf(secret *corev1.Secret) (ssh.Signer, error) {
	signer, err := sshtarget.ParseKey(secret.Data[keyPrivate], nil)
	if err != nil {
		return nil, flow.Permanent(fmt.Errorf("%s of %s: %w", keyPrivate, await.Name(secret), err))
	}
	return signer, nil
}

// ensureSigners returns the keys that user data must authorize: the first given
// one, the stored one, or both. It generates the stored one if it is needed.
func (s *Steps) ensureSigners(ctx context.Context) ([]ssh.Signer, error) {
	given := s.config.Bootstrap.SSH.Signers
	given = slices.Clone(given[:min(1, len(given))])
	if !s.config.needsStoredKey() {
		return given, nil
	}
	stored, err := storedSigner(ctx, s.client, s.namespace)
	if errors.Is(err, ErrNotFound) {
		stored, err = s.generateSigner(ctx)
	}
	return append(given, stored), err
}

// needsStoredKey reports whether the run needs the key pair in the cluster. It does
// if the caller gave no key. It also does if gardenadm takes the machines over,
// because gardener-node-agent then replaces authorized_keys with the key of the
// ShootState.
func (c Config) needsStoredKey() bool {
	return len(c.Bootstrap.SSH.Signers) == 0 || c.gardenadmTakesOver()
}

func (s *Steps) generateSigner(ctx context.Context) (ssh.Signer, error) {
	if len(s.config.Bootstrap.SSH.Signers) == 0 {
		if err := s.checkNoMachines(ctx); err != nil {
			return nil, err
		}
	}
	key, err := rsa.GenerateKey(rand.Reader, keyBits) // Gardener's are RSA
	if err != nil {
		return nil, fmt.Errorf("generate an SSH key: %w", err)
	}
	secret := &corev1.Secret{ObjectMeta: stamped(s.meta(keyPairName)), Immutable: new(true), Data: map[string][]byte{
		keyPrivate: pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
	}}
	if err := markAsShootKey(secret); err != nil {
		return nil, err
	}
	// Of two runs at once, one creates the Secret and both read it.
	if err := await.Retry(ctx, func(ctx context.Context) error {
		return await.Explain("create", secret, client.IgnoreAlreadyExists(s.client.Create(ctx, secret.DeepCopy())))
	}); err != nil {
		return nil, err
	}
	return storedSigner(ctx, s.client, s.namespace)
}

// checkNoMachines refuses a new key for machines that were made with another.
func (s *Steps) checkNoMachines(ctx context.Context) error {
	worker := s.config.Bootstrap.Worker.DeepCopy()
	if err := s.get(ctx, worker); await.Gone(err) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := findKeyPair(ctx, s.client, s.namespace); err == nil {
		return nil // another run was faster
	}
	return flow.Permanent(fmt.Errorf("%s exists, but the cluster holds no SSH key for its machines, and they would not accept a new one: pass the key that they were made with", await.Name(worker)))
}

// markAsShootKey adds what makes Gardener's secrets manager adopt a private key
// as the Shoot's, in the cluster that the ShootState is restored to.
func markAsShootKey(secret *corev1.Secret) error {
	signer, err := signerOf(secret)
	if err != nil {
		return err
	}
	secret.Data[keyPublic] = []byte(localfile.KeyLine(signer.PublicKey()))
	metav1.SetMetaDataLabel(&secret.ObjectMeta, labelPersist, "true")
	metav1.SetMetaDataLabel(&secret.ObjectMeta, labelUseDataFor, constants.SecretNameSSHKeyPair)
	return nil
}
