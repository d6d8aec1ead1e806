package bastion

import (
	"bytes"
	"cmp"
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
	"github.com/gardenboot/gardenboot/internal/extension"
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

// parseKeyPair parses an Ed25519 private key. It drops any text around the PEM
// block, since the key goes into the user data script.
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

// in reports whether obj's user data contains this public key. We do not
// compare the whole script, or every change to it in a new release would
// replace the existing Bastions.
func (p keyPair) in(obj *extensionsv1alpha1.Bastion) bool {
	return bytes.Contains(obj.Spec.UserData, []byte(p.public()))
}

// newKeysSecret returns a Secret with new keys for a Bastion.
func newKeysSecret(bastion client.ObjectKey) (*corev1.Secret, error) {
	secret := secretAt(bastion)
	format.Put(&secret.ObjectMeta)
	secret.Data = map[string][]byte{}
	for _, name := range []string{dataClientKey, dataHostKey} {
		_, key, _ := ed25519.GenerateKey(nil) // the default source of randomness cannot fail
		block, err := ssh.MarshalPrivateKey(key, "")
		if err != nil {
			return nil, fmt.Errorf("generate the bastion's keys: %w", err)
		}
		secret.Data[name] = pem.EncodeToMemory(block)
	}
	return secret, nil
}

func secretAt(bastion client.ObjectKey) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: bastion.Namespace, Name: secretPrefix + bastion.Name}}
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

// keysOf reads obj's keys from its Secret. It returns errNoKeys if they are
// missing, damaged or not those in obj's user data.
func keysOf(ctx context.Context, c client.Reader, obj *extensionsv1alpha1.Bastion) (*keys, error) {
	secret := secretAt(client.ObjectKeyFromObject(obj))
	missing := fmt.Errorf("%w: %s is missing", errNoKeys, await.Name(secret))
	if found, err := await.Find(ctx, c, secret); !found {
		return nil, cmp.Or(err, missing)
	}
	k, err := keysIn(secret)
	if err == nil && !k.client.in(obj) {
		return nil, fmt.Errorf("%w: %s holds other ones", errNoKeys, await.Name(secret))
	}
	return k, err
}

// prepareKeys returns the keys for a Bastion that is about to be created, and
// stores new ones if there are none. If several runs do this at once, all use
// the keys of the first. If the Secret is damaged or belongs to an earlier
// Bastion, it deletes the Secret and returns await.ErrChanged, so that the
// caller starts over.
func prepareKeys(ctx context.Context, c client.Client, bastion client.ObjectKey) (*keys, error) {
	secret := secretAt(bastion)
	err := await.Get(ctx, c, secret)
	if await.Absent(err) {
		secret, err = newKeysSecret(bastion)
		if err == nil {
			err = await.Create(ctx, c, secret)
		}
	}
	if err != nil {
		return nil, err
	}
	k, err := keysIn(secret)
	if errors.Is(err, errNoKeys) || err == nil && len(secret.OwnerReferences) > 0 {
		return nil, cmp.Or(removeKeys(ctx, c, bastion), await.ErrChanged)
	}
	return k, err
}

// bindKeys makes obj the owner of its Secret, so that the garbage collector
// removes the Secret if we never get to delete it. It also stores k again if
// another run, cleaning up after an earlier Bastion, has just removed it.
func bindKeys(ctx context.Context, c client.Client, obj *extensionsv1alpha1.Bastion, k *keys) error {
	key := client.ObjectKeyFromObject(obj)
	return await.Retry(ctx, func(ctx context.Context) error {
		before := secretAt(key)
		found, err := await.Find(ctx, c, before)
		if found {
			err = checkOurs(before)
		}
		if err != nil {
			return err
		}
		if len(before.OwnerReferences) > 0 {
			if before.OwnerReferences[0].UID == obj.UID {
				return nil
			}
			// Another Bastion owns the Secret. Take it over only if obj still exists:
			// otherwise that owner may be obj's replacement.
			now := resourceAt(key)
			if found, err := await.Find(ctx, c, now); !found || now.UID != obj.UID {
				return err
			}
		}
		secret := before.DeepCopy()
		format.Put(&secret.ObjectMeta)
		secret.Data = map[string][]byte{dataClientKey: k.client.private, dataHostKey: k.host.private}
		secret.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: extensionsv1alpha1.SchemeGroupVersion.String(), Kind: extensionsv1alpha1.BastionResource, Name: obj.Name, UID: obj.UID,
		}}
		if !found {
			return await.Create(ctx, c, secret)
		}
		return await.Patch(ctx, c, secret, before)
	})
}

// removeKeys deletes the Secret unless its Bastion exists. Another run may
// create the Bastion just after we have looked. That run also writes the
// Secret, so the precondition of our delete then fails.
func removeKeys(ctx context.Context, c client.Client, bastion client.ObjectKey) error {
	secret := secretAt(bastion)
	if found, err := await.Find(ctx, c, secret); !found || !extension.Ours(secret) {
		return err
	}
	if err := await.Get(ctx, c, resourceAt(bastion)); !await.Absent(err) && !await.KindMissing(err) {
		return err
	}
	err := c.Delete(ctx, secret, client.Preconditions{ResourceVersion: new(secret.ResourceVersion)})
	return await.Explain("delete", secret, client.IgnoreNotFound(err))
}
