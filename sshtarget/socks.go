package sshtarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"golang.org/x/net/proxy"

	"github.com/gardenboot/gardenboot/flow"
)

// SOCKS5 returns a Dialer, for [Config.Via], that goes through the proxy at
// socks5://[user:password@]host[:port]. The port defaults to 1080, and socks5h
// means the same: the proxy always resolves the names.
func SOCKS5(proxyURL string) (Dialer, error) {
	u, err := url.Parse(proxyURL)
	// Neither the URL nor the parser's error is repeated: both hold the password.
	if err != nil || u.Scheme != "socks5" && u.Scheme != "socks5h" || u.Hostname() == "" ||
		len(u.Path) > 1 || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the proxy's URL must be socks5://[user:password@]host[:port], with special characters percent-encoded")
	}
	var auth *proxy.Auth
	if u.User != nil {
		password, _ := u.User.Password()
		auth = &proxy.Auth{User: u.User.Username(), Password: password}
	}
	dialer, err := proxy.SOCKS5("tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "1080")), auth, &net.Dialer{})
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
	// The client's errors have no types.
	if err != nil && (strings.Contains(err.Error(), "authentication failed") || strings.Contains(err.Error(), "no acceptable authentication")) {
		return nil, flow.Permanent(fmt.Errorf("%w (check the user and password in the proxy's URL)", err))
	}
	return conn, err
}
