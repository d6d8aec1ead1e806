package bastion

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/stamp"
)

const (
	secretPrefix  = "gardenboot-bastion-"
	dataClientKey = "client-key"
	dataHostKey   = "host-key"
)

// errNoKeys says that the Secret is missing or damaged.
var errNoKeys = errors.New("its keys are lost")

type keyPair struct {
	ssh.Signer
	private []byte // OpenSSH's format
}

// keys are the two keys of one Bastion.
type keys struct{ client, host keyPair }

func newKeyPair() (keyPair, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return keyPair{}, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return keyPair{}, err
	}
	return parseKeyPair(pem.EncodeToMemory(block))
}

// parseKeyPair keeps only the key's own block, since that goes into a script.
func parseKeyPair(data []byte) (keyPair, error) {
	signer, err := ssh.ParsePrivateKey(data)
	if err != nil || signer.PublicKey().Type() != ssh.KeyAlgoED25519 {
		return keyPair{}, errors.New("not an Ed25519 private key")
	}
	block, _ := pem.Decode(data)
	return keyPair{Signer: signer, private: pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes})}, nil
}

func (p keyPair) public() string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(p.PublicKey())))
}

// in reports whether obj's user data names this key. The script is not compared
// as a whole, so that a release that rewords it replaces no Bastion.
func (p keyPair) in(obj *extensionsv1alpha1.Bastion) bool {
	return bytes.Contains(obj.Spec.UserData, []byte(p.public()))
}

func newKeys() (*keys, error) {
	clientKey, clientErr := newKeyPair()
	hostKey, hostErr := newKeyPair()
	if err := errors.Join(clientErr, hostErr); err != nil {
		return nil, fmt.Errorf("generate the bastion's keys: %w", err)
	}
	return &keys{client: clientKey, host: hostKey}, nil
}

func (k *keys) hider() hider { return hide(k.client.private, k.host.private) }

func secretAt(bastion client.ObjectKey) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: bastion.Namespace, Name: secretPrefix + bastion.Name}}
}

func (k *keys) writeTo(secret *corev1.Secret) {
	format.Put(&secret.ObjectMeta)
	secret.Data = map[string][]byte{dataClientKey: k.client.private, dataHostKey: k.host.private}
}

func keysIn(secret *corev1.Secret) (*keys, error) {
	if err := checkOurs(secret); err != nil {
		return nil, err
	}
	clientKey, clientErr := parseKeyPair(secret.Data[dataClientKey])
	hostKey, hostErr := parseKeyPair(secret.Data[dataHostKey])
	if clientErr != nil || hostErr != nil {
		return nil, fmt.Errorf("%w: %s does not hold the Ed25519 private keys %q and %q", errNoKeys, await.Name(secret), dataClientKey, dataHostKey)
	}
	return &keys{client: clientKey, host: hostKey}, nil
}

// get reads obj, through an outage, and reports whether it exists.
func get(ctx context.Context, c client.Reader, obj client.Object) (bool, error) {
	err := await.Retry(ctx, func(ctx context.Context) error { return await.Get(ctx, c, obj) })
	if await.Absent(err) {
		return false, nil
	}
	return err == nil, err
}

// keysOf reads the keys that open obj.
func keysOf(ctx context.Context, c client.Reader, obj *extensionsv1alpha1.Bastion) (*keys, error) {
	key := client.ObjectKeyFromObject(obj)
	secret := secretAt(key)
	if found, err := get(ctx, c, secret); err != nil {
		return nil, err
	} else if !found {
		return nil, fmt.Errorf("%w: %s is missing", errNoKeys, await.Name(secretAt(key)))
	}
	k, err := keysIn(secret)
	if err == nil && !k.client.in(obj) {
		return nil, fmt.Errorf("%w: %s holds other ones", errNoKeys, await.Name(secret))
	}
	return k, err
}

// prepareKeys returns stored keys for a Bastion that does not exist yet. Of
// several runs at once, the first to store its keys wins. It returns nil after
// clearing away a Secret that is damaged or has served an earlier Bastion.
func prepareKeys(ctx context.Context, c client.Client, bastion client.ObjectKey) (k *keys, err error) {
	var spent bool
	err = await.Retry(ctx, func(ctx context.Context) error {
		secret := secretAt(bastion)
		err := await.Get(ctx, c, secret)
		if err == nil {
			k, err = keysIn(secret)
			if spent = errors.Is(err, errNoKeys) || err == nil && len(secret.OwnerReferences) > 0; spent {
				return nil
			}
			return err
		}
		if !await.Absent(err) {
			return err
		}
		if k, err = newKeys(); err != nil {
			return err
		}
		secret = secretAt(bastion)
		k.writeTo(secret)
		return k.hider().inError(await.Explain("create", secretAt(bastion), c.Create(ctx, secret)))
	})
	if err != nil {
		return nil, err
	}
	if spent {
		return nil, removeKeys(ctx, c, bastion)
	}
	return k, nil
}

// bindKeys makes obj the owner of its Secret, so that the cluster collects the
// Secret if we do not get to delete it. It also stores k again if another run,
// cleaning up after an earlier Bastion, has just removed it.
func bindKeys(ctx context.Context, c client.Client, obj *extensionsv1alpha1.Bastion, k *keys) error {
	key := client.ObjectKeyFromObject(obj)
	owner := []metav1.OwnerReference{{
		APIVersion: extensionsv1alpha1.SchemeGroupVersion.String(), Kind: extensionsv1alpha1.BastionResource, Name: obj.Name, UID: obj.UID,
	}}
	return await.Retry(ctx, func(ctx context.Context) error {
		secret := secretAt(key)
		err := await.Get(ctx, c, secret)
		if await.Absent(err) {
			secret = secretAt(key)
			secret.OwnerReferences = owner
			k.writeTo(secret)
			return k.hider().inError(await.Explain("create", secretAt(key), c.Create(ctx, secret)))
		}
		if err != nil {
			return err
		}
		if err := checkOurs(secret); err != nil {
			return err
		}
		if len(secret.OwnerReferences) > 0 {
			if secret.OwnerReferences[0].UID == obj.UID {
				return nil
			}
			// The owner is a predecessor, unless obj has been replaced by now.
			now := resourceAt(key)
			if err := await.Get(ctx, c, now); err != nil || now.UID != obj.UID {
				return client.IgnoreNotFound(err)
			}
		}
		before := secret.DeepCopy()
		secret.OwnerReferences = owner
		k.writeTo(secret)
		err = c.Patch(ctx, secret, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		return k.hider().inError(await.Explain("patch", before, asConflict(err)))
	})
}

// removeKeys deletes the Secret unless a Bastion needs it. A run that creates a
// Bastion after our look also writes the Secret, which fails the precondition.
func removeKeys(ctx context.Context, c client.Client, bastion client.ObjectKey) error {
	return await.Retry(ctx, func(ctx context.Context) error {
		secret := secretAt(bastion)
		if err := await.Get(ctx, c, secret); err != nil || !stamp.Ours(secret) {
			return client.IgnoreNotFound(err)
		}
		if err := await.Get(ctx, c, resourceAt(bastion)); !await.Absent(err) && !await.KindMissing(err) {
			return err
		}
		err := c.Delete(ctx, secret, client.Preconditions{ResourceVersion: new(secret.ResourceVersion)})
		return await.Explain("delete", secret, client.IgnoreNotFound(err))
	})
}
