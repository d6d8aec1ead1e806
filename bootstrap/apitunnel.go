package bootstrap

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	// ownAddressTimeout is short, as an address that is not on the machine itself,
	// such as a cloud's external one, may never answer.
	ownAddressTimeout = 2 * time.Second
	// relayTimeout is how long a relay waits for the client that asked for it.
	relayTimeout = 10 * time.Second
)

// apiTunnel connects client-go to the API server on one machine.
type apiTunnel struct {
	machine  sshtarget.Dialer
	server   *url.URL
	ownHosts []string // the machine's addresses
	relays   sync.Map // has the address of each relay that is waiting
}

// dial is rest.Config.Dial.
func (t *apiTunnel) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	if _, isRelay := t.relays.Load(addr); isRelay {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	loopback, port := []string{"127.0.0.1", "::1"}, cmp.Or(t.server.Port(), "443")
	if ip, err := netip.ParseAddr(t.server.Hostname()); err == nil && ip.IsLoopback() {
		loopback = []string{ip.String()}
	}
	// sshd may refuse to forward to one address and allow another, on which the API
	// server does not listen yet. So we report a permanent error only if every address
	// has failed permanently.
	var failure error
	note := func(err error) {
		if failure == nil || flow.IsPermanent(failure) && !flow.IsPermanent(err) {
			failure = err
		}
	}
	for _, host := range loopback {
		conn, err := t.machine.DialContext(ctx, "tcp", net.JoinHostPort(host, port))
		if err == nil {
			return conn, nil
		}
		note(err)
	}
	for _, host := range t.ownHosts {
		ctx, cancel := context.WithTimeout(ctx, ownAddressTimeout)
		conn, err := t.machine.DialContext(ctx, "tcp", net.JoinHostPort(host, port))
		cancel()
		if err == nil {
			return conn, nil
		}
		note(err)
	}
	return nil, failure
}

// proxy is rest.Config.Proxy. The SPDY and WebSocket clients behind exec, attach
// and port-forward ignore Dial, and take only a proxy. So each of their requests
// gets a relay: an HTTP proxy on loopback for one connection, with a password.
func (t *apiTunnel) proxy(request *http.Request) (*url.URL, error) {
	if request == nil || request.Header.Get("Upgrade") == "" {
		return nil, nil
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	relay := &url.URL{Scheme: "http", Host: listener.Addr().String(), User: url.UserPassword("gardenboot", rand.Text())}
	t.relays.Store(relay.Host, true)
	go func() {
		near := acceptConnect(listener, relay.User)
		t.relays.Delete(relay.Host)
		_ = listener.Close()
		if near != nil {
			t.relay(request.Context(), near)
		}
	}()
	return relay, nil
}

// acceptConnect returns the first connection whose request has the credentials, or nil.
func acceptConnect(listener *net.TCPListener, user *url.Userinfo) net.Conn {
	want := []byte("Basic " + base64.StdEncoding.EncodeToString([]byte(user.String())))
	deadline := time.Now().Add(relayTimeout)
	_ = listener.SetDeadline(deadline)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return nil
		}
		_ = conn.SetDeadline(deadline)
		request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(conn, http.DefaultMaxHeaderBytes)))
		if err == nil && subtle.ConstantTimeCompare([]byte(request.Header.Get("Proxy-Authorization")), want) == 1 {
			_ = conn.SetDeadline(time.Time{})
			return conn
		}
		_ = conn.Close()
	}
}

// relay answers a CONNECT, and copies until either side ends.
func (t *apiTunnel) relay(ctx context.Context, near net.Conn) {
	defer near.Close()
	far, err := t.dial(ctx, "tcp", "")
	if err != nil {
		_, _ = io.WriteString(near, "HTTP/1.1 502 The API server cannot be reached through SSH\r\n\r\n")
		return
	}
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
	_, _ = io.Copy(near, far)
}
