package sshconfig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/localfile"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

// keyring gathers the keys for one host.
type keyring struct {
	agent   []ssh.Signer
	signers []ssh.Signer
	skipped []error // why other keys are not among them
}

// signers returns the keys to offer, in order: those of the identity files,
// each after its certificates, then Options.Signers, and then the agent's other
// keys. The files come first because a server disconnects after a few wrong
// keys.
func (l *loader) signers(ctx context.Context, s *settings) ([]ssh.Signer, error) {
	var defaults []string
	for _, name := range []string{"id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"} {
		defaults = append(defaults, filepath.Join(l.userDir(), name))
	}
	files, filesErr := s.paths("identityfile", defaults...)
	certificates, certificatesErr := s.paths("certificatefile")
	only, onlyErr := s.choice("identitiesonly", "no", "false", "yes", "true")
	socket, useAgent, socketErr := s.agentSocket()
	if err := errors.Join(filesErr, certificatesErr, onlyErr, socketErr); err != nil {
		return nil, err
	}

	var ring keyring
	if useAgent {
		var err error
		ring.agent, err = sshtarget.Agent(ctx, socket)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if err != nil {
			ring.skipped = append(ring.skipped, err)
		}
	}
	_, named := s.first("identityfile")
	var locked []string
	for _, path := range files {
		key, err := l.identity(&ring, path)
		_, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
		switch {
		case isLocked && named && l.Passphrase != nil:
			key, err = l.unlock(ctx, path)
			if err != nil {
				return nil, err
			}
		case isLocked:
			locked = append(locked, path)
		}
		if err == nil {
			ring.add(key, append(slices.Clip(certificates), strings.TrimSuffix(path, ".pub")+"-cert.pub"))
		} else if named || !errors.Is(err, fs.ErrNotExist) {
			ring.skipped = append(ring.skipped, err)
		}
	}
	for _, key := range l.Signers {
		ring.add(key, certificates)
	}
	if isOneOf(only, "no", "false") {
		for _, key := range ring.agent {
			ring.add(key, certificates)
		}
	}
	// Ask for the passphrase of a key with a default name only if there is no other key.
	if len(ring.signers) == 0 && l.Passphrase != nil {
		for _, path := range locked {
			key, err := l.unlock(ctx, path)
			if err != nil {
				return nil, err
			}
			ring.add(key, append(slices.Clip(certificates), path+"-cert.pub"))
		}
	}

	if len(ring.signers) == 0 {
		return nil, errors.Join(append([]error{fmt.Errorf("no key for %s: set IdentityFile, or add one to ssh-agent", s.alias)}, ring.skipped...)...)
	}
	for _, err := range ring.skipped {
		logr.FromContextOrDiscard(ctx).V(1).Info("Passed over an SSH key", "host", s.alias, "cause", err.Error())
	}
	return ring.signers, nil
}

// agentSocket returns an empty path for the default agent.
func (s *settings) agentSocket() (path string, use bool, err error) {
	d, ok := s.first("identityagent")
	switch {
	case !ok, d.args[0] == "SSH_AUTH_SOCK":
		return "", true, nil
	case isOneOf(d.args[0], "none"):
		return "", false, nil
	case strings.HasPrefix(d.args[0], "$") && !strings.HasPrefix(d.args[0], "${"):
		path = os.Getenv(d.args[0][1:])
		return path, path != "", nil
	}
	path, err = s.expandPath(d, d.args[0])
	return path, true, err
}

// identity returns the key for the IdentityFile at path. If we cannot sign with
// the file itself, because it is encrypted or a public key for example, it
// returns the agent's copy.
func (l *loader) identity(ring *keyring, path string) (ssh.Signer, error) {
	if key, ok := l.unlocked[path]; ok {
		return key, nil
	}
	key, err := readKey(path, nil)
	if err == nil {
		return key, nil
	}
	if held, heldErr := localfile.KeyInAgent(ring.agent, path); heldErr != nil {
		return nil, fmt.Errorf("%s: %w", path, heldErr)
	} else if held != nil {
		return held, nil
	}
	return nil, err
}

func (l *loader) unlock(ctx context.Context, path string) (ssh.Signer, error) {
	passphrase, err := l.Passphrase(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("ask for the passphrase of %s: %w", path, err)
	}
	key, err := readKey(path, passphrase)
	if err == nil {
		l.unlocked[path] = key
	}
	return key, err
}

func readKey(path string, passphrase []byte) (ssh.Signer, error) {
	pem, err := localfile.ReadRaw(path)
	if err != nil {
		return nil, err
	}
	key, err := sshtarget.ParseKey(pem, passphrase)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// add offers key, after those of the certificates that are for it.
func (r *keyring) add(key ssh.Signer, certificateFiles []string) {
	for _, path := range certificateFiles {
		text, err := localfile.ReadText(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var certified ssh.Signer
		if err == nil {
			certified, err = sshtarget.WithCertificate(key, text)
		}
		if err != nil {
			r.skipped = append(r.skipped, fmt.Errorf("%s: %w", path, err))
			continue
		}
		r.addOnce(certified)
	}
	for _, held := range r.agent {
		if cert, ok := held.PublicKey().(*ssh.Certificate); ok && hostkey.Same(cert.Key, key.PublicKey()) {
			r.addOnce(held)
		}
	}
	r.addOnce(key)
}

func (r *keyring) addOnce(key ssh.Signer) {
	if localfile.FindKey(r.signers, key.PublicKey()) == nil {
		r.signers = append(r.signers, key)
	}
}
