package sshtarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/sshtarget/internal/address"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
)

const (
	defaultDialTimeout = 20 * time.Second
	defaultKeepAlive   = 10 * time.Second
)

// Dialer opens the TCP connection to a machine. A [*Conn], a bastion, a
// [*net.Dialer] and the results of [SOCKS5], [HTTPProxy] and [ProxyCommand] are Dialers.
//
// A Dialer should mark an error with flow.Permanent if retrying is pointless,
// as when its bastion was deleted. [Wait] then stops trying that address.
type Dialer interface {
	DialContext(ctx context.Context, network, addr string) (net.Conn, error)
}

// Config says how to reach a machine and log in.
type Config struct {
	// User is the login name. It is required.
	User string
	// Port is for addresses without one. Zero means 22.
	Port int
	// Signers are the keys to offer, in order: see [ParseKey], [Agent] and
	// [WithCertificate]. One is required. Servers hang up after a few wrong ones.
	Signers []ssh.Signer
	// HostKeys decides whether a server is the machine. It is required.
	HostKeys HostKeys
	// Via opens the TCP connection, for example through a bastion. The Conn never
	// closes it. Nil means a direct connection. Many machines can share one Via,
	// and so one SSH connection to their bastion.
	Via Dialer
	// Jumps are jump hosts to pass through after Via, the nearest first. Each
	// [Conn] makes its own SSH connections to them, and closes them. Nil means
	// none.
	Jumps []Jump
	// DialTimeout limits one try at one address, from the TCP connect to the end
	// of the login. The time that a key takes to sign, as when an agent waits for
	// a person, does not count. Zero means 20 s.
	DialTimeout time.Duration
	// KeepAlive is how long a connection may be quiet before we send a keepalive,
	// like ssh's ServerAliveInterval. After three such intervals without a sign
	// of life, the connection counts as lost. Zero means 10 s.
	KeepAlive time.Duration
	// NoExtraLogins stops a large upload from opening three more SSH connections
	// when the latency is high. The upload then takes about twice as long. Set it
	// if each login needs a person's attention. It is implied for a FIDO key, and
	// for a key that took a second or more to sign.
	NoExtraLogins bool
}

// Jump is a host on the way to a machine, as in OpenSSH's ProxyJump.
type Jump struct {
	// Target is the jump host.
	Target Target
	// Config says how to log in to it. Its Via and Jumps must be nil.
	Config Config
}

// newLink checks a target and its Config, and returns a connection that has not
// logged in yet. Its error names every field that is wrong.
func newLink(t Target, c Config) (*link.Conn, error) {
	t, targetErr := t.resolve(cmp.Or(c.Port, address.DefaultPort))
	if err := errors.Join(targetErr, c.check()); err != nil {
		return nil, fmt.Errorf("connect to %q: %w", t.Label, err)
	}
	var jumps []*link.Conn
	for _, jump := range c.Jumps {
		jump.Config.Via = c.Via
		hop, err := newLink(jump.Target, jump.Config)
		if err != nil {
			return nil, fmt.Errorf("jump host of %s: %w", t.Label, err)
		}
		jumps, c.Via = append(jumps, hop), hop
	}
	timeout := cmp.Or(c.DialTimeout, defaultDialTimeout)
	via := cmp.Or[Dialer](c.Via, &net.Dialer{Timeout: timeout}) // net.Dialer splits it among a name's IP addresses
	signers := slices.Clone(c.Signers)
	return link.New(link.Config{
		Name: t.Name, Label: t.Label, Addrs: t.Addrs, Dial: via.DialContext, Jumps: jumps,
		User: c.User, HostKeys: c.HostKeys, Signers: func(ctx context.Context) []ssh.Signer { return bindSigners(ctx, signers) },
		DialTimeout: timeout, KeepAlive: cmp.Or(c.KeepAlive, defaultKeepAlive), NoExtraLogins: c.NoExtraLogins,
	}), nil
}

func (c Config) check() error {
	var wrong errs.Problems
	wrong.Require(c.User != "", "Config.User is empty")
	wrong.Require(c.Port >= 0 && c.Port <= math.MaxUint16, "Config.Port %d is not a port", c.Port)
	wrong.Require(len(c.Signers) > 0, "Config.Signers is empty (see ParseKey and Agent)")
	wrong.Require(!slices.Contains(c.Signers, nil), "Config.Signers holds a nil key")
	wrong.Require(c.HostKeys != nil, "Config.HostKeys is nil (see Pinned, KnownHostsFile and Authority)")
	wrong.Require(c.DialTimeout >= 0, "Config.DialTimeout is negative")
	wrong.Require(c.KeepAlive >= 0, "Config.KeepAlive is negative")
	for i, jump := range c.Jumps {
		wrong.Require(jump.Config.Via == nil && len(jump.Config.Jumps) == 0,
			"Config.Jumps[%d] has a route of its own; list every hop in Config.Jumps", i)
	}
	return wrong.Err(nil)
}
