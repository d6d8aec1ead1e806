package sshtarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	socks "golang.org/x/net/proxy"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget/internal/proxy"
)

// ProxyCommand returns a Dialer, for [Config.Via], that runs command for each
// connection and talks to its standard input and output, as OpenSSH's option of
// that name does. The command is run by $SHELL, or else /bin/sh; on Windows, by
// no shell. %h stands for the host, %p for the port and %% for a percent sign.
// The dial is refused unless the host is a name or an IP address without a zone,
// so an address cannot add words, options or commands.
//
// The command has no terminal to ask on. The error of a failed login quotes the
// end of its standard error. Closing the connection ends the command and, except
// on Windows, its process group: with SIGTERM, and a second later with SIGKILL.
func ProxyCommand(command string) (Dialer, error) {
	// The errors do not quote the command, which may hold a credential.
	switch rest := strings.NewReplacer("%%", "", "%h", "", "%p", "").Replace(command); {
	case strings.TrimSpace(command) == "":
		return nil, errors.New("the proxy command is empty")
	case strings.Contains(rest, "%"):
		return nil, errors.New("the proxy command has a token other than %h and %p; write %% for a percent sign")
	}
	return proxy.Command(command), nil
}

// HTTPProxy returns a Dialer, for [Config.Via], that sends CONNECT to the proxy at
// http://[user:password@]host[:port], with Basic authentication if the URL has a
// user. With https, the proxy is verified against the system's authorities. The
// proxy resolves the names. [Wait] stops if the proxy refuses the credentials or
// the request, or its certificate is not trusted. No error holds the password.
func HTTPProxy(proxyURL string) (Dialer, error) {
	u, err := parseProxyURL(proxyURL, "http", "https")
	if err != nil {
		return nil, err
	}
	return proxy.HTTP{URL: u}, nil
}

func parseProxyURL(text string, schemes ...string) (*url.URL, error) {
	u, err := url.Parse(text)
	// The error quotes neither the URL nor the parser's error, since both hold
	// the password.
	if err != nil || !slices.Contains(schemes, u.Scheme) || u.Hostname() == "" || len(u.Path) > 1 || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("the proxy's URL must be %s://[user:password@]host[:port], with special characters percent-encoded", schemes[0])
	}
	return u, nil
}

// SOCKS5 returns a Dialer, for [Config.Via], that goes through the proxy at
// socks5://[user:password@]host[:port]. The port defaults to 1080, and socks5h
// means the same: the proxy always resolves the names. [Wait] stops if the
// proxy refuses the credentials, or its rules forbid the connection.
func SOCKS5(proxyURL string) (Dialer, error) {
	u, err := parseProxyURL(proxyURL, "socks5", "socks5h")
	if err != nil {
		return nil, err
	}
	var auth *socks.Auth
	if u.User != nil {
		password, _ := u.User.Password()
		auth = &socks.Auth{User: u.User.Username(), Password: password}
	}
	dialer, err := socks.SOCKS5("tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "1080")), auth, &net.Dialer{})
	if err != nil {
		return nil, fmt.Errorf("SOCKS5 proxy %s: %w", u.Host, err)
	}
	withContext, ok := dialer.(Dialer)
	if !ok {
		return nil, fmt.Errorf("SOCKS5 proxy %s: its client takes no context", u.Host)
	}
	return socksDialer{withContext}, nil
}

type socksDialer struct{ proxy Dialer }

func (d socksDialer) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := d.proxy.DialContext(ctx, network, addr)
	if err == nil {
		return conn, nil
	}
	// The SOCKS library has no error types, so we match the text.
	switch text := err.Error(); {
	case strings.Contains(text, "username/password"), strings.Contains(text, "authentication method"):
		return nil, flow.Permanent(fmt.Errorf("%w (check the user and password in the proxy's URL)", err))
	case strings.Contains(text, "not allowed by ruleset"), strings.Contains(text, "not supported"):
		return nil, flow.Permanent(fmt.Errorf("%w (does the proxy allow connections to %s?)", err, addr))
	}
	return nil, err
}
