package bootstrap

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// needsKeyStore reports whether a machine has no other way to verify its host key.
func (c Config) needsKeyStore(machines []Machine) bool {
	return c.SSH.HostKeys == nil && slices.ContainsFunc(machines, func(m Machine) bool { return m.HostKey == nil })
}

// keyStore is the sshtarget.HostKeys that keeps each machine's first key in the
// Secret gardenboot-host-keys: under the machine's identity, as a line of
// authorized_keys. Later releases must be able to read this. It answers from
// memory, so that a redial does not depend on the API server.
type keyStore struct {
	client    client.Client
	namespace string
	writing   chan struct{} // a mutex; a channel, so that waiting for it can be cancelled

	mu      sync.Mutex
	stored  map[string][]byte // the Secret's data as last seen
	pending map[string][]byte // keys that the next write stores
}

func newKeyStore(c client.Client, namespace string) *keyStore {
	return &keyStore{client: c, namespace: namespace, writing: make(chan struct{}, 1), stored: map[string][]byte{}, pending: map[string][]byte{}}
}

// read returns the Secret, without a resource version if it does not exist.
func (s *keyStore) read(ctx context.Context) (hostproof.Store, error) {
	return hostproof.Read(ctx, s.client, s.namespace)
}

// known returns target's key, or nil.
func (s *keyStore) known(target string) (ssh.PublicKey, error) {
	s.mu.Lock()
	line, found := s.stored[entryName(target)]
	s.mu.Unlock()
	if !found {
		return nil, nil
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey(line)
	if err != nil {
		return nil, flow.Permanent(fmt.Errorf("the stored host key of %s is damaged; to forget it: %s", target, s.forgetCommand(target)))
	}
	return key, nil
}

func (s *keyStore) Algorithms(_ context.Context, target string) ([]string, error) {
	key, err := s.known(target)
	if key == nil {
		return nil, err
	}
	return []string{key.Type()}, nil
}

func (s *keyStore) Check(_ context.Context, target, _ string, key ssh.PublicKey) error {
	known, err := s.known(target)
	key = withoutCertificate(key)
	if known == nil || bytes.Equal(known.Marshal(), key.Marshal()) {
		return err
	}
	return fmt.Errorf("%w: the server shows %s %s, but %s %s is remembered (cloud-init replaces the keys during the first boot, maybe after our first login); if you know why it changed, forget the old key and run again: %s",
		sshtarget.ErrHostKeyMismatch, key.Type(), ssh.FingerprintSHA256(key), known.Type(), ssh.FingerprintSHA256(known), s.forgetCommand(target))
}

// Remember stores target's key. Keys that arrive while the Secret is being written
// are stored together by the next write.
func (s *keyStore) Remember(ctx context.Context, target string, key ssh.PublicKey) error {
	if known, _ := s.known(target); known != nil {
		return s.Check(ctx, target, "", key)
	}
	s.mu.Lock()
	s.pending[entryName(target)] = ssh.MarshalAuthorizedKey(withoutCertificate(key))
	s.mu.Unlock()
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if known, _ := s.known(target); known == nil {
		if err := await.Retry(ctx, s.sync); err != nil {
			err = fmt.Errorf("store the host key of %s: %w", target, err)
			if ctx.Err() == nil {
				return flow.Permanent(err)
			}
			return err
		}
	}
	return s.Check(ctx, target, "", key) // another run may have stored one first
}

// sync reads the Secret and adds the pending keys that it lacks. It must succeed
// once before the store is used.
func (s *keyStore) sync(ctx context.Context) error {
	before, err := s.read(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	entries := maps.Clone(s.pending)
	s.mu.Unlock()
	maps.Copy(entries, before.Data) // a stored key is never replaced
	if err := before.Write(ctx, s.client, entries); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.stored, entries)
	maps.DeleteFunc(s.pending, func(name string, _ []byte) bool { return s.stored[name] != nil })
	return nil
}

func (s *keyStore) forgetCommand(target string) string {
	return hostproof.RemoveCommand(s.namespace, entryName(target))
}

// entryName returns target, or its hash if a Secret cannot have such a key.
func entryName(target string) string {
	if len(validation.IsConfigMapKey(target)) == 0 {
		return target
	}
	return fmt.Sprintf("sha256_%x", sha256.Sum256([]byte(target)))
}

// withoutCertificate returns the plain key inside a host certificate, which stays
// the same when the certificate is renewed. Any other key is returned as it is.
func withoutCertificate(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}
