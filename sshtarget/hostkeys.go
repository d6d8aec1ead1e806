package sshtarget

import (
	"context"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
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
func Pinned(keys ...ssh.PublicKey) HostKeys { return hostkey.Pinned(keys...) }

// Authority trusts a server whose host certificate is signed by one of ca, is
// valid now, and lists the target's name or the dialled host as a principal.
// [Wait] retries a mismatch, as it does for [Pinned].
func Authority(ca ...ssh.PublicKey) HostKeys { return hostkey.Authority(ca...) }

// KnownHostsFile trusts the keys in an OpenSSH known_hosts file, and adds the
// key of a target that is not in it, like StrictHostKeyChecking=accept-new.
// It is short for a [KnownHosts] with one file.
func KnownHostsFile(path string) HostKeys { return KnownHosts{Files: []string{path}} }

// KnownHosts is the [HostKeys] of OpenSSH's known_hosts files. It reads hashed
// names, wildcards, [host]:port, @cert-authority and @revoked, and passes over
// a broken line as OpenSSH does. Keys are looked up by [Target.Name] alone, as
// with HostKeyAlias, so that a new machine may take over an old one's address.
// A [host]:port without a key of its own is also trusted by the lines for host.
type KnownHosts struct {
	// Files are read at each login; a missing one counts as empty. While one
	// cannot be read, only the targets that the others know are trusted. New keys
	// are appended to the first, which is made if need be. One is required.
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
