package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
)

const maxResponseHeader = 64 << 10

// HTTP dials with CONNECT requests to the proxy at an http or https URL.
type HTTP struct{ URL *url.URL }

// DialContext returns once the proxy has connected to addr.
func (p HTTP) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	to, err := destination(network, addr)
	if err != nil {
		return nil, err
	}
	dial, port := new(net.Dialer).DialContext, "80"
	if p.URL.Scheme == "https" {
		dial, port = new(tls.Dialer).DialContext, "443"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(p.URL.Hostname(), cmp.Or(p.URL.Port(), port)))
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		err = flow.Permanent(err)
	}
	if err != nil {
		return nil, fmt.Errorf("HTTP proxy %s: %w", p.URL.Host, err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	tunnel, err := p.connect(conn, to.String())
	interrupted := !stop()
	if interrupted {
		err = errs.FromContext(ctx)
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("HTTP proxy %s: %w", p.URL.Host, err)
	}
	return tunnel, nil
}

// connect sends the CONNECT request. Its errors never quote the proxy's answer,
// which may contain our password.
func (p HTTP) connect(conn net.Conn, addr string) (net.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: addr}, Host: addr, Header: http.Header{}}
	if user := p.URL.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	received := bufio.NewReader(io.LimitReader(conn, maxResponseHeader))
	response, err := http.ReadResponse(received, request) //nolint:bodyclose // the body is the tunnel, or is dropped with conn
	if err != nil {
		return nil, errors.New("it hung up, or its answer is not HTTP (check the scheme and port in its URL)")
	}
	if response.StatusCode/100 != 2 {
		return nil, refusal(response.StatusCode, addr)
	}
	// An SSH server speaks first, so its greeting may have come with the header.
	return readAheadConn{conn, io.MultiReader(io.LimitReader(received, int64(received.Buffered())), conn)}, nil
}

// refusal returns the error for an HTTP status. It is permanent unless a
// booting machine or a busy proxy could be the cause. That includes 404, which
// some proxies answer for a name that does not resolve yet.
func refusal(code int, addr string) error {
	err := fmt.Errorf("it answered %d %s", code, http.StatusText(code))
	switch code {
	case http.StatusNotFound, http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return err
	}
	isRedirect := code/100 == 3 // to a page for signing in
	switch {
	case isRedirect, code == http.StatusUnauthorized, code == http.StatusProxyAuthRequired, code == http.StatusNetworkAuthenticationRequired:
		return flow.Permanent(fmt.Errorf("%w (check the user and password in the proxy's URL; only Basic authentication is supported)", err))
	case code/100 == 4, code == http.StatusNotImplemented, code == http.StatusHTTPVersionNotSupported:
		return flow.Permanent(fmt.Errorf("%w (does it allow CONNECT to %s?)", err, addr))
	}
	return err
}

type readAheadConn struct {
	net.Conn
	reader io.Reader
}

func (c readAheadConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
