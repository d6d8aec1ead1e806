package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/internal/localfile"
)

func (t *tool) sshConfigCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "ssh-config",
		Short: "Print an ssh_config with which ssh, scp and rsync reach the machines",
		Long: `Print an ssh_config with which ssh, scp and rsync reach the machines, with verified host keys.
The keys that it needs are written to your cache directory. They and the Bastion stay until
"gardenboot down". Keys in a --key-dir of your own stay until you remove them.`,
		Example: "  gardenboot ssh-config > ssh_config\n  ssh -F ssh_config MACHINE",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			t.login.keepBastion = true
			return t.onAll(cmd.Context(), func(s *session) error { return t.printSSHConfig(cmd.Context(), s, dir) })
		},
	}
	cmd.Flags().StringVar(&dir, "key-dir", "", "directory for keys and known_hosts (default: one for this Worker in your cache directory)")
	t.addLoginFlags(cmd)
	return cmd
}

// sshHost is one Host block.
type sshHost struct {
	alias, host, port, user, jump string
	keys                          []string
	hostKey                       ssh.PublicKey
	proxyCommand                  string // in place of a jump
}

func (t *tool) printSSHConfig(ctx context.Context, s *session, dirFlag string) error {
	dir, err := t.newKeyDir(dirFlag, s.config.Worker)
	if err != nil {
		return err
	}
	route, err := t.login.route.sshCommand(t.login.keys)
	if err != nil {
		return err
	}
	keys := t.login.keys
	if s.deployed.Key != nil {
		keys = append([]string{dir.addKey("machine-key", s.deployed.Key)}, keys...)
	}
	var (
		hosts []sshHost
		jump  sshHost
	)
	if s.config.Bastion != nil {
		jump, err = bastionHost(ctx, s, dir)
		if err != nil {
			return err
		}
		jump.proxyCommand, route = route, ""
		hosts = append(hosts, jump)
	}
	for _, m := range s.Machines() {
		conn, err := s.Connect(ctx, m.Name)
		if err != nil {
			return err
		}
		h := sshHost{alias: m.Name, user: cmp.Or(m.User, t.login.user), keys: keys, hostKey: conn.HostKey()}
		h.host, h.port, err = net.SplitHostPort(conn.Addr())
		if err != nil {
			return err
		}
		if m.Via == nil {
			h.jump, h.proxyCommand = jump.alias, route
		}
		hosts = append(hosts, h)
	}

	config, knownHosts, err := renderSSHConfig(hosts, dir.knownHostsFile(), !t.login.agent)
	if err != nil {
		return err
	}
	if err := dir.write(knownHosts); err != nil {
		return err
	}
	if len(dir.keys) > 0 {
		remover := `"gardenboot down" removes them`
		if dirFlag != "" {
			remover = "Remove them when you are done"
		}
		fmt.Fprintf(t.stderr, "The private keys are in %s. %s.\n", dir.path, remover)
	}
	_, err = io.WriteString(t.stdout, config)
	return err
}

func bastionHost(ctx context.Context, s *session, dir keyDir) (sshHost, error) {
	worker := s.config.Worker
	access, err := bastion.ReadAccess(ctx, s.config.Client, worker.Namespace, worker.Name)
	if err != nil {
		return sshHost{}, err
	}
	if access.HostKey == nil {
		return sshHost{}, errors.New("the Bastion was opened with host keys of its maker's own, which are not in the cluster")
	}
	return sshHost{
		alias: "bastion." + worker.Namespace, host: access.Host, port: strconv.Itoa(access.Port), user: access.User,
		keys: []string{dir.addKey("bastion-key", access.ClientKey)}, hostKey: access.HostKey,
	}, nil
}

func renderSSHConfig(hosts []sshHost, knownHostsFile string, onlyTheseKeys bool) (config, knownHosts string, err error) {
	var errs []error
	// OpenSSH has no way to escape ${, and its versions differ on backslashes.
	quote := func(text string) string {
		if strings.Contains(text, "${") || strings.ContainsAny(text, `"\`) || strings.ContainsFunc(text, unicode.IsControl) {
			errs = append(errs, fmt.Errorf(`%q cannot be written into an ssh_config: choose a name without ${, ", \ and control characters`, text))
		}
		return `"` + strings.ReplaceAll(text, "%", "%%") + `"`
	}
	quotePath := func(path string) string {
		absolute, err := filepath.Abs(path)
		errs = append(errs, err)
		return quote(filepath.ToSlash(absolute))
	}
	for _, h := range hosts {
		route := "ProxyJump " + cmp.Or(h.jump, "none")
		if h.proxyCommand != "" {
			route = "ProxyCommand " + h.proxyCommand
		}
		lines := []string{
			"Host " + h.alias, "HostName " + quote(h.host), "Port " + h.port, "User " + quote(h.user), route,
			"HostKeyAlias " + h.alias, "UserKnownHostsFile " + quotePath(knownHostsFile), "StrictHostKeyChecking yes", "UpdateHostKeys no",
			"ForwardAgent no", "ServerAliveInterval 10",
		}
		for _, key := range h.keys {
			lines = append(lines, "IdentityFile "+quotePath(key))
		}
		if onlyTheseKeys {
			lines = append(lines, "IdentitiesOnly yes")
		}
		config += strings.Join(lines, "\n  ") + "\n\n"
		knownHosts += h.alias + " " + localfile.KeyLine(h.hostKey) + "\n"
	}
	if err := errors.Join(errs...); err != nil {
		return "", "", err
	}
	return config, knownHosts, nil
}
