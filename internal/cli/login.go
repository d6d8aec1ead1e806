package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"
	"golang.org/x/term"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/internal/localfile"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// loginFlags say how the machines are reached.
type loginFlags struct {
	ingress, pools, keys        []string
	user, inventory, knownHosts string
	keepBastion, noBastion      bool
	internal, agent             bool
	allowManaged, sudo          bool
	route                       routeFlags
}

func (t *tool) addLoginFlags(cmd *cobra.Command) {
	f, flags := &t.login, cmd.Flags()
	flags.StringSliceVar(&f.ingress, "bastion-ingress-cidr", nil, "`ranges` that may reach the bastion (default: your public addresses)")
	flags.StringSliceVar(&t.lookupURLs, "public-ip-url", t.lookupURLs, "`URLs` that answer with the caller's public address")
	flags.BoolVar(&f.keepBastion, "skip-bastion-deletion", false, `keep the bastion for the next command; "down" removes it`)
	flags.BoolVar(&f.noBastion, "no-bastion", false, "connect to the machines' external addresses")
	flags.BoolVar(&f.internal, "internal", false, "connect to the machines' internal addresses, as over a VPN; implies --no-bastion")
	flags.StringSliceVar(&f.pools, "pool", nil, "the control plane pools (default: all)")
	flags.StringVar(&f.inventory, "inventory", "", "file of self-managed machines; they are the only ones unless --config-dir or --namespace is set")
	flags.StringArrayVar(&f.keys, "ssh-key", nil, "`file` with a private key, offered beside the one in the bootstrap cluster; up then makes none, unless init is gardenadm's")
	flags.BoolVar(&f.agent, "ssh-agent", false, "offer the keys of the ssh-agent")
	flags.StringVar(&f.user, "ssh-user", "gardener", "login on the machines")
	flags.StringVar(&f.knownHosts, "known-hosts", "", "file that remembers host keys (default: a Secret beside the Worker)")
	flags.BoolVar(&f.allowManaged, "allow-managed", false, "accept a bootstrap cluster that runs gardenlet or gardener-operator")
	f.route.register(cmd)
	for _, other := range []string{"no-bastion", "internal"} {
		cmd.MarkFlagsMutuallyExclusive("bastion-ingress-cidr", other)
	}
}

func (f *loginFlags) wantsBastion() bool { return !f.noBastion && !f.internal }

// chooseMachines applies --pool and --inventory.
func (t *tool) chooseMachines(c *bootstrap.Config) (err error) {
	c.Pools = t.login.pools
	if t.login.inventory != "" {
		c.Static, err = inventory.Read(t.login.inventory)
	}
	return err
}

// knownMachines returns a session for the machines that exist. Its Config can list
// them, but has no keys and no route yet.
func (t *tool) knownMachines(ctx context.Context) (s *session, err error) {
	s = new(session)
	if t.needsCluster() {
		s.deployed, s.config, err = t.deployed(ctx)
		if err != nil {
			return nil, err
		}
	}
	return s, t.chooseMachines(&s.config)
}

// applyLogin fills in c from the flags. It leaves out the key if none is named.
func (t *tool) applyLogin(ctx context.Context, c *bootstrap.Config) (err error) {
	f := t.login
	c.AllowManaged, c.Internal, c.SSH.User, c.SSH.Via = f.allowManaged, f.internal, f.user, t.via
	if f.knownHosts != "" {
		c.SSH.HostKeys = sshtarget.KnownHostsFile(f.knownHosts)
	}
	for _, path := range f.keys {
		signer, err := t.readKey(ctx, path)
		if err != nil {
			return fmt.Errorf("--ssh-key %s: %w", path, err)
		}
		c.SSH.Signers = append(c.SSH.Signers, signer)
	}
	if f.agent {
		signers, err := sshtarget.Agent(ctx, "")
		if err != nil {
			return fmt.Errorf("--ssh-agent: %w", err)
		}
		c.SSH.Signers = append(c.SSH.Signers, signers...)
	}
	route, err := t.openRoute(ctx, c.SSH.Signers)
	if err != nil {
		return err
	}
	if route != nil {
		c.SSH.Via, c.ViaOutside = route, f.route.proxy != "" && len(f.route.jumps) == 0
	}
	if c.Worker != nil && f.wantsBastion() {
		c.Bastion, err = t.bastionOptions(ctx, route)
	}
	return err
}

func (t *tool) bastionOptions(ctx context.Context, route sshtarget.Dialer) (o *bastion.Options, err error) {
	o = &bastion.Options{Keep: t.login.keepBastion}
	o.Ingress, err = parsePrefixes("--bastion-ingress-cidr", t.login.ingress)
	if len(t.login.ingress) == 0 {
		o.DetectedIngress, err = publicAddresses(ctx, route, t.lookupURLs)
	}
	return o, err
}

// readKey returns the private key in a file. If the file holds an encrypted key, a
// public key or a hardware key, it looks for that key in the ssh-agent, as ssh does.
// Failing that, it asks for an encrypted key's passphrase.
func (t *tool) readKey(ctx context.Context, path string) (ssh.Signer, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	signer, err := sshtarget.ParseKey(pem, nil)
	if err == nil {
		return signer, nil
	}
	agent, _ := sshtarget.Agent(ctx, "") // there may be none
	if held, err := localfile.KeyInAgent(agent, path); held != nil || err != nil {
		return held, err
	}
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); !locked {
		return nil, err
	}
	if _, ok := t.keyboard(); !ok {
		return nil, fmt.Errorf("%w; without a terminal to ask on, use --ssh-agent", err)
	}
	passphrase, err := t.askPassphrase(ctx, path)
	if err != nil {
		return nil, err
	}
	return sshtarget.ParseKey(pem, passphrase)
}

// askPassphrase needs a terminal.
func (t *tool) askPassphrase(ctx context.Context, path string) ([]byte, error) {
	keyboard, _ := t.keyboard()
	fmt.Fprintf(t.stderr, "Passphrase for %s: ", path)
	defer fmt.Fprintln(t.stderr)
	fd := int(keyboard.Fd())
	if state, err := term.GetState(fd); err == nil {
		defer func() { _ = term.Restore(fd, state) }() // after Ctrl-C, the read would leave the echo off
	}
	return typed(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
}

func parsePrefixes(flag string, texts []string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("%s %q is not a range such as 203.0.113.0/24", flag, text)
		}
		prefixes = append(prefixes, prefix)
	}
	return prefixes, nil
}
