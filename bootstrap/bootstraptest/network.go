package bootstraptest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/sshserver"
)

const sshPort = 22

var errNoRoute = errors.New("No route to host") //nolint:staticcheck // as OpenSSH words it

// newHost returns the number and the two IP addresses for a new VM. They are in
// 198.18.0.0/15, which is reserved for benchmarks and belongs to nobody.
func (e *Env) newHost() (number int, internal, external netip.Addr) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hosts++
	high, low := byte(e.hosts>>8), byte(e.hosts)
	return e.hosts, netip.AddrFrom4([4]byte{198, 18, high, low}), netip.AddrFrom4([4]byte{198, 19, high, low})
}

// internet is the network as the test sees it.
type internet struct{ env *Env }

func (n internet) DialContext(ctx context.Context, _, addr string) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	server, err := n.route(addr)
	if err != nil {
		return nil, flow.Permanent(fmt.Errorf("dial %s: %w", addr, err))
	}
	return server.Dial()
}

func (n internet) route(addr string) (*sshserver.Server, error) {
	host, port, _ := net.SplitHostPort(addr)
	if port != strconv.Itoa(sshPort) {
		return nil, errors.New("the fake network has only port 22")
	}
	e := n.env
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, b := range e.bastions {
		if b.gone || host != b.ingress.IP && host != b.ingress.Hostname {
			continue
		}
		if !slices.ContainsFunc(b.admits, func(p netip.Prefix) bool { return p.Contains(e.options.Caller) }) {
			return nil, fmt.Errorf("the bastion admits %s, and the test connects from %s (Options.Caller)", b.admits, e.options.Caller)
		}
		return b.server, nil
	}
	for _, m := range e.machines {
		if !m.gone && m.externalIP.IsValid() && host == m.externalIP.String() {
			return m.host.Server, nil
		}
	}
	return nil, errors.New("no route: only bastions and external addresses are reachable from outside")
}

// dialInside is the network as a bastion sees it.
func (e *Env) dialInside(_ context.Context, host string, port int) (net.Conn, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if port != sshPort || e.cutOff {
		return nil, errNoRoute
	}
	for _, m := range e.machines {
		if !m.gone && (host == m.hostname || host == m.internalIP.String() || m.externalIP.IsValid() && host == m.externalIP.String()) {
			return m.host.Dial()
		}
	}
	return nil, errNoRoute
}
