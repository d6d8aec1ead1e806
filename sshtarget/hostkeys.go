package sshtarget

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget/internal/hostpattern"
)

// HostKeys decides whether a server is the machine that a [Target] names.
// Its methods are called concurrently.
//
// [Wait] gives up when an error wraps [ErrHostKeyMismatch], unless that error
// comes from [Pinned] or [Authority], and retries any other.
type HostKeys interface {
	// Algorithms returns the types of the keys known for target, as
	// [ssh.PublicKey.Type] gives them. The server is asked for these first.
	Algorithms(ctx context.Context, target string) ([]string, error)
	// Check returns nil if key, shown by the server at addr (host:port), may be
	// target's. It never writes: several addresses are tried at once.
	Check(ctx context.Context, target, addr string, key ssh.PublicKey) error
	// Remember is called after a login with the key of the address that won,
	// which may be known already. An error ends that login.
	Remember(ctx context.Context, target string, key ssh.PublicKey) error
}

// Pinned trusts exactly the given keys, for any target. [Wait] retries a
// mismatch, since a booting machine may still be installing its key.
func Pinned(keys ...ssh.PublicKey) HostKeys { return pinned(slices.Clone(keys)) }

type pinned []ssh.PublicKey

func (p pinned) Algorithms(context.Context, string) ([]string, error) {
	if len(p) == 0 || slices.Contains(p, nil) {
		return nil, flow.Permanent(errors.New("sshtarget.Pinned was given no key, or a nil one"))
	}
	return keyTypes(p), nil
}

func (p pinned) Check(_ context.Context, _, _ string, key ssh.PublicKey) error {
	if containsKey(p, key) || containsKey(p, plainKey(key)) {
		return nil
	}
	return unsettledError{fmt.Errorf("%w: the server shows %s, but %s is pinned; if the machine was replaced, pin its new key",
		ErrHostKeyMismatch, fingerprints(key), fingerprints(p...))}
}

func (pinned) Remember(context.Context, string, ssh.PublicKey) error { return nil }

// Authority trusts a server whose host certificate is signed by one of ca, is
// valid now, and lists the target's name or the dialled host as a principal.
// [Wait] retries a mismatch, as it does for [Pinned].
func Authority(ca ...ssh.PublicKey) HostKeys { return authority(slices.Clone(ca)) }

type authority []ssh.PublicKey

func (a authority) Algorithms(context.Context, string) ([]string, error) {
	if len(a) == 0 || slices.Contains(a, nil) {
		return nil, flow.Permanent(errors.New("sshtarget.Authority was given no key, or a nil one"))
	}
	return certificateTypes(), nil
}

func (a authority) Check(_ context.Context, target, addr string, key ssh.PublicKey) error {
	if err := checkCertificate(a, key, hostOf(target), hostOf(addr)); err != nil {
		return unsettledError{fmt.Errorf("%w: %w", ErrHostKeyMismatch, err)}
	}
	return nil
}

func (authority) Remember(context.Context, string, ssh.PublicKey) error { return nil }

// unsettledError marks a mismatch that may pass while the machine boots.
type unsettledError struct{ error }

func (e unsettledError) Unwrap() error { return e.error }

// isSettledMismatch reports whether err is a mismatch with a remembered key.
func isSettledMismatch(err error) bool {
	return errors.Is(err, ErrHostKeyMismatch) && !errors.As(err, &unsettledError{})
}

// checkCertificate returns nil if one of authorities vouches, through key,
// for one of names.
func checkCertificate(authorities []ssh.PublicKey, key ssh.PublicKey, names ...string) error {
	cert, ok := key.(*ssh.Certificate)
	switch {
	case !ok || cert.CertType != ssh.HostCert:
		return fmt.Errorf("the server shows %s and no host certificate (is HostCertificate set in its sshd_config?)", fingerprints(key))
	case !containsKey(authorities, cert.SignatureKey):
		return fmt.Errorf("the host certificate is signed by %s, not by %s", fingerprints(cert.SignatureKey), fingerprints(authorities...))
	}
	for _, principal := range cert.ValidPrincipals {
		if !slices.ContainsFunc(names, func(name string) bool { return matchWildcards(principal, name) }) {
			continue
		}
		if err := new(ssh.CertChecker).CheckCert(principal, cert); err != nil {
			return fmt.Errorf("the host certificate is not valid: %w", clippedError{err})
		}
		return nil
	}
	return fmt.Errorf("the host certificate is for %q, not for %s",
		clipRemote(strings.Join(cert.ValidPrincipals, ",")), strings.Join(slices.Compact(names), " or "))
}

// hostOf strips the port and brackets from a name that is an address.
func hostOf(name string) string {
	if e, err := parseEndpoint(name); err == nil {
		return e.host
	}
	return name
}

// hostKeyAlgorithms puts the algorithms for the known key types first. The
// rest follow, so that a server without such a key is reported as a mismatch,
// with its fingerprint. Among those, plain keys come before certificates,
// which expire and so are of no use to remember.
func hostKeyAlgorithms(knownTypes []string) []string {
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

// plainKey returns the key that a certificate is about, or key itself.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if cert, ok := key.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}

func sameKey(a, b ssh.PublicKey) bool {
	return a != nil && b != nil && bytes.Equal(a.Marshal(), b.Marshal())
}

func containsKey(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	return slices.ContainsFunc(keys, func(k ssh.PublicKey) bool { return sameKey(k, key) })
}

// fingerprints names keys as ssh-keygen -l does.
func fingerprints(keys ...ssh.PublicKey) string {
	var names []string
	for _, key := range keys {
		if key != nil {
			names = append(names, key.Type()+" "+ssh.FingerprintSHA256(plainKey(key)))
		}
	}
	return strings.Join(names, ", ")
}

func matchWildcards(pattern, name string) bool {
	return hostpattern.Match(strings.ToLower(pattern), strings.ToLower(name))
}
