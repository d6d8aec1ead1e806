package sshtarget

import (
	"context"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

// HostKeys verifies a server's host key: it decides whether the server is the
// machine that a [Target] names. Its methods are called concurrently.
//
// [Wait] gives up when an error wraps [ErrHostKeyMismatch], unless that error
// comes from [Pinned] or [Authority], and retries any other.
type HostKeys interface {
	// Algorithms returns the types of the keys known for target, as
	// [ssh.PublicKey.Type] gives them. The server is asked for these first.
	Algorithms(ctx context.Context, target string) ([]string, error)
	// Check returns nil if key, which the server at addr (host:port) has shown,
	// is acceptable for target. It must not store the key, since several
	// addresses are tried at once.
	Check(ctx context.Context, target, addr string, key ssh.PublicKey) error
	// Remember is called after a successful login with that server's key, which
	// may be known already. If it fails, the connection is closed.
	Remember(ctx context.Context, target string, key ssh.PublicKey) error
}

// Pinned trusts exactly the given keys, for any target. [Wait] retries a
// mismatch, since a booting machine may still be installing its key.
func Pinned(keys ...ssh.PublicKey) HostKeys { return hostkey.Pinned(keys...) }

// Authority trusts a server whose host certificate is signed by one of ca, is
// valid now, and lists the target's name or the dialled host as a principal.
// [Wait] retries a mismatch, as it does for [Pinned].
func Authority(ca ...ssh.PublicKey) HostKeys { return hostkey.Authority(ca...) }

// KnownHostsFile trusts the keys in an OpenSSH known_hosts file, and adds the
// key of a target that is not in it, like StrictHostKeyChecking=accept-new.
// It is short for a [KnownHosts] with one file.
func KnownHostsFile(path string) HostKeys { return KnownHosts{Files: []string{path}} }

// KnownHosts verifies host keys with OpenSSH's known_hosts files. It reads
// hashed names, wildcards, [host]:port, @cert-authority and @revoked, and skips
// a broken line as OpenSSH does. Keys are looked up only by [Target.Name], as
// with HostKeyAlias, so that a new machine can take over an old one's address.
// If [host]:port has no line of its own, the lines for host apply.
type KnownHosts struct {
	// Files are read at each login, and a missing one counts as empty. If one is
	// unreadable, no unknown target is accepted, since that file may have its
	// key. New keys are appended to the first file, which is created if
	// necessary. At least one is required.
	Files []string
	// Strict refuses a target that the files do not know. False adds its key.
	Strict bool
}

// Algorithms implements [HostKeys].
func (k KnownHosts) Algorithms(ctx context.Context, target string) ([]string, error) {
	return hostkey.KnownHosts(k).Algorithms(ctx, target)
}

// Check implements [HostKeys].
func (k KnownHosts) Check(ctx context.Context, target, addr string, key ssh.PublicKey) error {
	return hostkey.KnownHosts(k).Check(ctx, target, addr, key)
}

// Remember implements [HostKeys].
func (k KnownHosts) Remember(ctx context.Context, target string, key ssh.PublicKey) error {
	return hostkey.KnownHosts(k).Remember(ctx, target, key)
}
