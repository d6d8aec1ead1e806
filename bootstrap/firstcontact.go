package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// ErrHostNotVerified says that a server at a machine's address has let us in, but
// has not proved that it is the machine. It got no data, and its key was not remembered.
var ErrHostNotVerified = errors.New("the server has not proved that it is this machine")

const (
	firstProofPause = 250 * time.Millisecond
	maxProofPause   = 5 * time.Second
)

// verifiedLogin waits for a login to m. If m's host key is new and m has to prove it
// (see [AddHostKeyProof]), it logs in again and again until the proof succeeds. That
// is because sshd may be up before the user data has run, and may show a key that
// cloud-init is about to replace. unverified is a new host key that was accepted
// without a proof.
func (r *proofRules) verifiedLogin(ctx context.Context, m Machine, target sshtarget.Target, login sshtarget.Config) (_ *sshtarget.Conn, unverified ssh.PublicKey, _ error) {
	store := login.HostKeys
	var refusal error // of the last server that gave no proof
	for pause := firstProofPause; ; pause = min(2*pause, maxProofPause) {
		held := &heldKey{HostKeys: store}
		login.HostKeys = held
		conn, err := sshtarget.Wait(ctx, target, login)
		if err != nil {
			return nil, nil, errors.Join(refusal, err)
		}
		unverified, err = r.admit(ctx, m, conn, held)
		if err == nil {
			return conn, unverified, nil
		}
		if !errors.Is(err, ErrHostNotVerified) {
			return nil, nil, err
		}
		if ctx.Err() == nil || refusal == nil { // a cancellation must not hide the earlier refusal
			refusal = err
		}
		reason, _, _ := strings.Cut(err.Error(), ";\n")
		flow.Status(ctx, m.Name+": "+reason)
		await.Sleep(ctx, pause)
		if ctx.Err() != nil {
			return nil, nil, errors.Join(refusal, context.Cause(ctx))
		}
	}
}

// admit stores conn's host key if it is new, after checking the machine's proof if
// one is required. If either fails, it closes conn. It returns the key if it has
// stored it without a proof.
func (r *proofRules) admit(ctx context.Context, m Machine, conn *sshtarget.Conn, held *heldKey) (unverified ssh.PublicKey, _ error) {
	key := held.newKey()
	if key == nil {
		return nil, nil
	}
	admitted := false
	defer func() {
		if !admitted { // also if the caller's store panics
			_ = conn.Close() // never fails
		}
	}()
	verified, err := r.verify(ctx, m, conn, key)
	if err != nil {
		return nil, err
	}
	if !verified {
		unverified = key
	}
	if err := held.release(ctx, r.config.identity(m)); err != nil {
		return nil, err
	}
	admitted = true
	logr.FromContextOrDiscard(ctx).Info("Stored a new host key", "machine", m.Name, "hostKey", describeKey(key), "verified", verified)
	return unverified, nil
}

// heldKey wraps the host key store for one connection. It holds a new host key back
// until release is called, so that the key can be verified before it is stored.
// Until then, a reconnect must show the same key.
type heldKey struct {
	sshtarget.HostKeys

	mu       sync.Mutex
	key      ssh.PublicKey // nil if the store knew it
	released bool
}

func (h *heldKey) Remember(ctx context.Context, target string, key ssh.PublicKey) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.key != nil && !h.released:
		if !bytes.Equal(withoutCertificate(h.key).Marshal(), withoutCertificate(key).Marshal()) {
			return fmt.Errorf("%w: it changed to %s before the first one was verified", sshtarget.ErrHostKeyMismatch, describeKey(key))
		}
		return nil
	case !h.released && !vouchesFor(ctx, h.HostKeys, target, key):
		h.key = key
		return nil
	}
	h.released = true
	return h.HostKeys.Remember(ctx, target, key)
}

// newKey returns the host key of the first login, or nil if the store knew it.
func (h *heldKey) newKey() ssh.PublicKey {
	h.mu.Lock()
	defer h.mu.Unlock()
	return withoutCertificate(h.key)
}

// release hands the key to the store. A store that is a remote service may fail
// for a moment, which is no reason to give up.
func (h *heldKey) release(ctx context.Context, target string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for {
		err := h.HostKeys.Remember(ctx, target, h.key)
		if err == nil || ctx.Err() != nil || flow.IsPermanent(err) || errors.Is(err, sshtarget.ErrHostKeyMismatch) {
			h.released = err == nil
			return err
		}
		flow.Status(ctx, fmt.Sprintf("waiting to store the host key of %s: %v", target, err))
		await.Sleep(ctx, time.Second)
	}
}

// vouchesFor reports whether store already knew key. Passing the store's Check does
// not show that, because Check also accepts the first key of an unknown host.
func vouchesFor(ctx context.Context, store sshtarget.HostKeys, target string, key ssh.PublicKey) bool {
	// A known_hosts file may list a certificate authority for the host, and still accept
	// a key that the authority has not signed. So we ask again, with strict checking.
	if files, ok := store.(sshtarget.KnownHosts); ok {
		files.Strict = true
		return files.Check(ctx, target, "", key) == nil
	}
	types, _ := store.Algorithms(ctx, target) // none after an error
	return len(types) > 0
}

func describeKey(key ssh.PublicKey) string {
	key = withoutCertificate(key)
	return key.Type() + " " + ssh.FingerprintSHA256(key)
}
