package sshconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/gardenboot/gardenboot/sshtarget"
)

// Options adjusts [Load]. The zero value reads the files that ssh reads.
type Options struct {
	// File is read alone, as with ssh -F, and must exist. Empty means
	// ~/.ssh/config and then the system's ssh_config, where they exist.
	File string
	// Passphrase is called for an encrypted key that the agent does not hold,
	// once for each file. It is always called for a key that IdentityFile names,
	// and for a default one such as ~/.ssh/id_rsa only if there is no other key.
	// Nil skips such keys.
	Passphrase func(ctx context.Context, keyFile string) ([]byte, error)
	// Signers are offered to every host, after its identity files and before the
	// agent's other keys. Nil means none.
	Signers []ssh.Signer
}

// Load returns what [sshtarget.Dial] and [sshtarget.Wait] need to reach
// destination, which is [user@]host[:port] or an ssh:// URL. It reads the keys
// and asks the ssh-agent for its own, for each jump host too, and connects to
// no host. A ProxyCommand becomes the Config's Via, and runs at the dial. An error
// about an option gives its file and line.
func Load(ctx context.Context, destination string, o Options) (sshtarget.Target, sshtarget.Config, error) {
	hops, err := load(ctx, destination, o)
	if err != nil {
		return sshtarget.Target{}, sshtarget.Config{}, fmt.Errorf("read ssh_config: %w", err)
	}
	// Only the first hop is dialled from here, so only its ProxyCommand and AddressFamily count.
	via := hops[0].Config.Via
	for i := range hops {
		hops[i].Config.Via = nil
	}
	last := hops[len(hops)-1]
	last.Config.Via, last.Config.Jumps = via, append(last.Config.Jumps, hops[:len(hops)-1]...)
	return last.Target, last.Config, nil
}

// loader is the state of one Load.
type loader struct {
	Options
	local
	sources  []source
	unlocked map[string]ssh.Signer // by path
}

func load(ctx context.Context, destination string, o Options) ([]sshtarget.Jump, error) {
	here, err := currentLocal()
	if err != nil {
		return nil, err
	}
	l := loader{Options: o, local: here, unlocked: map[string]ssh.Signer{}}
	l.sources = []source{{path: o.File, includeDir: l.userDir()}}
	if o.File == "" {
		l.sources = []source{
			{path: filepath.Join(l.userDir(), "config"), includeDir: l.userDir(), optional: true},
			{path: filepath.Join(systemDir(), "ssh_config"), includeDir: systemDir(), optional: true},
		}
	}
	return l.route(ctx, destination, true, nil)
}

func (l local) userDir() string { return filepath.Join(l.home, ".ssh") }

func systemDir() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(os.Getenv("PROGRAMDATA"), "ssh")
	}
	return "/etc/ssh"
}

// route returns the jump hosts on the way to destination, followed by
// destination itself. As in OpenSSH, only the first host of a ProxyJump list
// may have a ProxyJump or ProxyCommand of its own; ownRoute is false for the
// others. behind lists the hosts that we came from, to detect a loop.
func (l *loader) route(ctx context.Context, destination string, ownRoute bool, behind []string) ([]sshtarget.Jump, error) {
	const maxHops = 64 // tokens can make a loop whose names never repeat
	if slices.Contains(behind, destination) || len(behind) > maxHops {
		return nil, fmt.Errorf("ProxyJump goes round in a loop at %s; put \"ProxyJump none\" first for the jump host", destination)
	}
	s, err := l.settingsFor(destination, ownRoute)
	if err != nil {
		return nil, err
	}
	var hops []sshtarget.Jump
	if d, ok := s.first("proxyjump"); ok && d.keyword == "proxyjump" && !isOneOf(d.args[0], "none") {
		jumps, err := s.expand(d, d.args[0])
		if err != nil {
			return nil, err
		}
		for i, jump := range strings.Split(jumps, ",") {
			if _, _, _, err := splitDestination(jump); err != nil {
				return nil, d.errorf("%w", err)
			}
			more, err := l.route(ctx, jump, i == 0, append(slices.Clip(behind), destination))
			if err != nil {
				return nil, err
			}
			hops = append(hops, more...)
		}
	}
	hop, err := l.hop(ctx, s)
	return append(hops, hop), err
}

func (l *loader) settingsFor(destination string, ownRoute bool) (*settings, error) {
	login, alias, port, err := splitDestination(destination)
	if err != nil {
		return nil, err
	}
	s := &settings{local: l.local, alias: alias, lines: map[string][]directive{}}
	s.preset("user", strings.ReplaceAll(login, "%", "%%"))
	s.preset("port", port)
	if !ownRoute {
		s.preset("proxyjump", "none")
	}
	return s, s.readAll(l.sources)
}

func splitDestination(destination string) (login, host, port string, err error) {
	host, isURL := strings.CutPrefix(destination, "ssh://")
	if isURL {
		host = strings.TrimSuffix(host, "/")
	}
	if at := strings.LastIndex(host, "@"); at >= 0 {
		login, host = host[:at], host[at+1:]
	}
	if strings.Contains(login, ":") {
		return "", "", "", errors.New("a destination cannot hold a password")
	}
	if h, p, err := net.SplitHostPort(host); err == nil {
		host, port = h, p
	}
	host = strings.Trim(host, "[]")
	if host == "" || strings.HasPrefix(host, "-") || strings.ContainsFunc(login+host, func(r rune) bool { return r <= ' ' }) {
		return "", "", "", fmt.Errorf("%q is not [user@]host[:port]", destination)
	}
	return login, host, port, nil
}

func (l *loader) hop(ctx context.Context, s *settings) (sshtarget.Jump, error) {
	var (
		hop  sshtarget.Jump
		errs [7]error
	)
	hop.Target, errs[0] = s.target()
	hop.Config.User, errs[1] = s.remoteUser()
	hop.Config.HostKeys, errs[2] = s.hostKeys()
	hop.Config.Via, errs[3] = s.dialer()
	hop.Config.DialTimeout, errs[4] = s.duration("connecttimeout")
	hop.Config.KeepAlive, errs[5] = s.duration("serveraliveinterval")
	if errors.Join(errs[:]...) == nil { // do not ask for a passphrase if we fail anyway
		hop.Config.Signers, errs[6] = l.signers(ctx, s)
	}
	return hop, errors.Join(errs[:]...)
}

func (s *settings) remoteUser() (string, error) {
	if d, ok := s.first("user"); ok {
		return s.expand(d, d.args[0])
	}
	return s.login, nil
}

func (s *settings) target() (sshtarget.Target, error) {
	port := uint64(22)
	if d, ok := s.first("port"); ok {
		var err error
		port, err = strconv.ParseUint(d.args[0], 10, 16)
		if err != nil || port == 0 {
			return sshtarget.Target{}, d.errorf("%q is not a number from 1 to 65535", d.args[0])
		}
	}
	addr := net.JoinHostPort(strings.Trim(s.hostName(), "[]"), strconv.FormatUint(port, 10))
	name := cmp.Or(strings.ToLower(s.value("hostkeyalias")), knownhosts.Normalize(addr))
	return sshtarget.Target{Name: name, Addrs: []string{addr}}, nil
}

func (s *settings) hostKeys() (sshtarget.HostKeys, error) {
	own, ownErr := s.paths("userknownhostsfile", filepath.Join(s.userDir(), "known_hosts"), filepath.Join(s.userDir(), "known_hosts2"))
	shared, sharedErr := s.paths("globalknownhostsfile", filepath.Join(systemDir(), "ssh_known_hosts"), filepath.Join(systemDir(), "ssh_known_hosts2"))
	checking, checkingErr := s.choice("stricthostkeychecking", "ask", "yes", "true", "accept-new", "no", "off", "false")
	if len(own) == 0 {
		own = []string{os.DevNull} // new keys must not go to the system's file
	}
	hostKeys := sshtarget.KnownHosts{Files: append(own, shared...), Strict: isOneOf(checking, "ask", "yes", "true")}
	return hostKeys, errors.Join(ownErr, sharedErr, checkingErr)
}

func (s *settings) dialer() (sshtarget.Dialer, error) {
	if d, ok := s.first("proxyjump"); ok && d.keyword == "proxycommand" && !isOneOf(d.args[0], "none") {
		return s.proxyCommand(d)
	}
	switch family, err := s.choice("addressfamily", "any", "inet", "inet6"); family {
	case "inet":
		return familyDialer("tcp4"), nil
	case "inet6":
		return familyDialer("tcp6"), nil
	default:
		return nil, err
	}
}

var (
	commandToken = regexp.MustCompile(`%.`)
	// plainName matches a name that is safe in a command line: it has no shell
	// characters, and cannot be taken for an option.
	plainName = regexp.MustCompile(`^[\w:][\w.:@+-]*$`)
)

// proxyCommand returns the Dialer for a ProxyCommand line. It fills in %n, %r
// and %k, and leaves %h and %p to the Dialer.
func (s *settings) proxyCommand(d directive) (sshtarget.Dialer, error) {
	if isOneOf(s.value("proxyusefdpass"), "yes", "true") {
		return nil, d.errorf("ProxyUseFdpass is not supported; use a command that relays the connection")
	}
	user, err := s.remoteUser()
	names := map[string]string{"%n": s.alias, "%r": user, "%k": cmp.Or(strings.ToLower(s.value("hostkeyalias")), s.alias)}
	command := commandToken.ReplaceAllStringFunc(d.raw, func(token string) string {
		name, ok := names[token]
		if ok && !plainName.MatchString(name) {
			err = d.errorf("%s would be %q, which is not safe in a command", token, name)
		}
		return cmp.Or(name, token)
	})
	if err != nil {
		return nil, err
	}
	dialer, err := sshtarget.ProxyCommand(command)
	if err != nil {
		return nil, d.errorf("%w", err)
	}
	return dialer, nil
}

// familyDialer dials directly, over the network that it names.
type familyDialer string

func (d familyDialer) DialContext(ctx context.Context, _, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, string(d), addr)
}
