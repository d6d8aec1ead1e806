package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/sshtarget/sshconfig"
)

// routeFlags say what lies between us and the Bastion or, without one, the machines.
type routeFlags struct {
	jumps          []string
	proxy, command string

	opened []*sshtarget.Conn // to the jump hosts, nearest first
}

func (f *routeFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&f.jumps, "jump", nil, "`[user@]host[:port]` of a jump host, as with ssh -J; your ssh_config and known_hosts apply to it")
	flags.StringVar(&f.proxy, "proxy", "", "http, https or socks5 `URL` of a proxy for SSH; its user's password is read from $"+proxyPasswordVariable)
	flags.StringVar(&f.command, "proxy-command", "", "`command` that connects its standard streams to host %h and port %p, as ssh's ProxyCommand")
	cmd.MarkFlagsMutuallyExclusive("proxy", "proxy-command")
}

func (f *routeFlags) proxyDialer() (sshtarget.Dialer, error) {
	switch {
	case f.command != "":
		return sshtarget.ProxyCommand(f.command)
	case strings.HasPrefix(f.proxy, "socks"):
		return sshtarget.SOCKS5(withPassword(f.proxy))
	case f.proxy != "":
		return sshtarget.HTTPProxy(withPassword(f.proxy))
	}
	return nil, nil
}

// openRoute logs in to the jump hosts, and returns nil if no flag sets a route.
func (t *tool) openRoute(ctx context.Context, keys []ssh.Signer) (sshtarget.Dialer, error) {
	f := &t.login.route
	via, err := f.proxyDialer()
	if err != nil {
		return nil, err
	}
	options := sshconfig.Options{Signers: keys}
	if _, ok := t.keyboard(); ok {
		options.Passphrase = t.askPassphrase
	}
	for _, destination := range f.jumps {
		target, config, err := sshconfig.Load(ctx, destination, options)
		if err != nil {
			return nil, fmt.Errorf("--jump: %w", err)
		}
		if via != nil { // the flags win over the route in ssh_config
			config.Via, config.Jumps = via, nil
		}
		conn, err := sshtarget.Dial(ctx, target, config)
		if err != nil {
			return nil, fmt.Errorf("--jump: %w", err)
		}
		f.opened, via = append(f.opened, conn), conn
	}
	return via, nil
}

func (f *routeFlags) close() {
	for _, conn := range slices.Backward(f.opened) {
		_ = conn.Close() // never fails
	}
}

// sshCommand returns the route as a ProxyCommand for stock ssh, or "" if there is
// none. A ProxyJump would not find the jump hosts in the user's own ssh_config.
func (f *routeFlags) sshCommand(keyFiles []string) (string, error) {
	command, last := f.command, len(f.jumps)-1
	if f.proxy != "" || command != "" && last >= 0 {
		return "", errors.New("an ssh_config cannot state this route: use either --jump or --proxy-command")
	}
	if last >= 0 {
		words := []string{"ssh"}
		for _, path := range keyFiles {
			words = append(words, "-i", shellWord(path))
		}
		if last > 0 {
			words = append(words, "-J", shellWord(strings.Join(f.jumps[:last], ",")))
		}
		words = append(words, shellWord("ssh://"+strings.TrimPrefix(f.jumps[last], "ssh://")))
		command = strings.ReplaceAll(strings.Join(words, " "), "%", "%%") + " -W '[%h]:%p'"
	}
	if strings.ContainsAny(command, "\r\n") {
		return "", errors.New("a route of several lines cannot be written into an ssh_config")
	}
	return command, nil
}

// proxyPasswordVariable keeps the password out of the process list, where other users could read it.
const proxyPasswordVariable = "GARDENBOOT_PROXY_PASSWORD"

// withPassword adds the password from the environment to a URL that has only a user.
func withPassword(proxyURL string) string {
	password := os.Getenv(proxyPasswordVariable)
	u, err := url.Parse(proxyURL)
	if err != nil || u.User == nil || password == "" {
		return proxyURL
	}
	if _, hasOwn := u.User.Password(); !hasOwn {
		u.User = url.UserPassword(u.User.Username(), password)
	}
	return u.String()
}

// withoutPassword masks the password in a proxy's URL.
func withoutPassword(proxyURL string) string {
	u, err := url.Parse(proxyURL)
	if err != nil {
		return ""
	}
	return u.Redacted()
}
