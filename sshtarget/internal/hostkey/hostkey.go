// Package hostkey verifies a server's host key, with a pinned key, a
// certificate authority or known_hosts files.
//
// To add another way, write a [Checker] here and a constructor in sshtarget's
// hostkeys.go. One that needs a Kubernetes client belongs in package bootstrap,
// like the one that stores each Machine's key in a Secret.
package hostkey

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget/internal/address"
)

// ErrMismatch is sshtarget.ErrHostKeyMismatch.
var ErrMismatch = errors.New("host key mismatch")

// Checker is sshtarget.HostKeys, which states the contract.
type Checker interface {
	Algorithms(ctx context.Context, target string) ([]string, error)
	Check(ctx context.Context, target, addr string, key ssh.PublicKey) error
	Remember(ctx context.Context, target string, key ssh.PublicKey) error
}

// retryableError marks a mismatch that may go away, since a booting machine may
// still be installing its key.
type retryableError struct{ error }

func (e retryableError) Unwrap() error { return e.error }

// IsFinalMismatch reports whether err is a mismatch that waiting will not cure.
func IsFinalMismatch(err error) bool {
	return errors.Is(err, ErrMismatch) && !errors.As(err, &retryableError{})
}

// Pinned trusts exactly these keys, for any target.
func Pinned(keys ...ssh.PublicKey) Checker { return pinned(slices.Clone(keys)) }

type pinned []ssh.PublicKey

func (p pinned) Algorithms(context.Context, string) ([]string, error) {
	if len(p) == 0 || slices.Contains(p, nil) {
		return nil, flow.Permanent(errors.New("sshtarget.Pinned was given no key, or a nil one"))
	}
	return keyTypes(p), nil
}

func (p pinned) Check(_ context.Context, _, _ string, key ssh.PublicKey) error {
	if containsKey(p, key) || containsKey(p, Plain(key)) {
		return nil
	}
	return retryableError{fmt.Errorf("%w: the server shows %s, but %s is pinned; if the machine was replaced, pin its new key",
		ErrMismatch, Fingerprints(key), Fingerprints(p...))}
}

func (pinned) Remember(context.Context, string, ssh.PublicKey) error { return nil }

// Authority trusts host certificates that one of these keys has signed.
func Authority(ca ...ssh.PublicKey) Checker { return authority(slices.Clone(ca)) }

type authority []ssh.PublicKey

func (a authority) Algorithms(context.Context, string) ([]string, error) {
	if len(a) == 0 || slices.Contains(a, nil) {
		return nil, flow.Permanent(errors.New("sshtarget.Authority was given no key, or a nil one"))
	}
	return certificateTypes(), nil
}

func (a authority) Check(_ context.Context, target, addr string, key ssh.PublicKey) error {
	if err := checkCertificate(a, key, address.HostOf(target), address.HostOf(addr)); err != nil {
		return retryableError{fmt.Errorf("%w: %w", ErrMismatch, err)}
	}
	return nil
}

func (authority) Remember(context.Context, string, ssh.PublicKey) error { return nil }

// checkCertificate returns nil if key is a valid host certificate for one of
// names, signed by one of authorities.
func checkCertificate(authorities []ssh.PublicKey, key ssh.PublicKey, names ...string) error {
	cert, ok := key.(*ssh.Certificate)
	switch {
	case !ok || cert.CertType != ssh.HostCert:
		return fmt.Errorf("the server shows %s and no host certificate (is HostCertificate set in its sshd_config?)", Fingerprints(key))
	case !containsKey(authorities, cert.SignatureKey):
		return fmt.Errorf("the host certificate is signed by %s, not by %s", Fingerprints(cert.SignatureKey), Fingerprints(authorities...))
	}
	for _, principal := range cert.ValidPrincipals {
		if !slices.ContainsFunc(names, func(name string) bool { return address.MatchPattern(strings.ToLower(principal), strings.ToLower(name)) }) {
			continue
		}
		if err := new(ssh.CertChecker).CheckCert(principal, cert); err != nil {
			return fmt.Errorf("the host certificate is not valid: %.512s", err.Error())
		}
		return nil
	}
	return fmt.Errorf("the host certificate is for %.512q, not for %s",
		strings.Join(cert.ValidPrincipals, ","), strings.Join(slices.Compact(names), " or "))
}

// Algorithms returns the host key algorithms to ask a server for, those of the
// known key types first. We ask for all others too, so that a server without a
// known key gives a mismatch with its fingerprint instead of a failed
// handshake. Among those others, plain keys come before certificates, which
// expire and so are not worth storing.
func Algorithms(knownTypes []string) []string {
	plainTypes := []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSA}
	supported := ssh.SupportedAlgorithms().HostKeys
	var algorithms []string
	for _, keyType := range slices.Concat(knownTypes, plainTypes, certificateTypes()) {
		candidates := []string{keyType}
		switch keyType {
		case ssh.KeyAlgoRSA:
			candidates = []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
		case ssh.CertAlgoRSAv01:
			candidates = []string{ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01}
		}
		for _, algorithm := range candidates {
			if slices.Contains(supported, algorithm) && !slices.Contains(algorithms, algorithm) {
				algorithms = append(algorithms, algorithm)
			}
		}
	}
	return algorithms
}

func certificateTypes() []string {
	return []string{ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01, ssh.CertAlgoRSAv01}
}

func keyTypes(keys []ssh.PublicKey) []string {
	var types []string
	for _, key := range keys {
		types = append(types, key.Type())
	}
	return types
}

// Plain returns the key that a certificate is about, or key itself.
func Plain(key ssh.PublicKey) ssh.PublicKey {
	if cert, ok := key.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}

// Same reports whether a and b are one key.
func Same(a, b ssh.PublicKey) bool {
	return a != nil && b != nil && bytes.Equal(a.Marshal(), b.Marshal())
}

func containsKey(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	return slices.ContainsFunc(keys, func(k ssh.PublicKey) bool { return Same(k, key) })
}

// Fingerprints names keys as ssh-keygen -l does.
func Fingerprints(keys ...ssh.PublicKey) string {
	var names []string
	for _, key := range keys {
		if key != nil {
			names = append(names, key.Type()+" "+ssh.FingerprintSHA256(Plain(key)))
		}
	}
	return strings.Join(names, ", ")
}
