package csr

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	interfacesLifetime = 5 * time.Second
	readTimeout        = 15 * time.Second

	// listAddresses prints a machine's IPs. It reads /proc, which needs neither
	// root nor the ip program. if_inet6 is missing where IPv6 is off.
	listAddresses = `cat /proc/net/fib_trie && if [ -e /proc/net/if_inet6 ]; then cat /proc/net/if_inet6; fi`
)

// interfaceIPs holds the IPs on the machines' network interfaces.
type interfaceIPs struct {
	readAt time.Time
	ips    map[instance][]netip.Addr
	err    error // of Connector.Each
}

// instance identifies a machine. The UID tells it from an earlier machine of
// the same name.
type instance struct {
	name string
	uid  types.UID
}

func readInterfaces(ctx context.Context, connector *bootstrap.Connector) interfaceIPs {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	r := interfaceIPs{ips: map[instance][]netip.Addr{}}
	var mu sync.Mutex
	r.err = connector.Each(ctx, func(ctx context.Context, m bootstrap.Machine, conn *sshtarget.Conn) error {
		out, err := conn.Shell(listAddresses).Output(ctx)
		if err != nil {
			return err
		}
		ips := parseInterfaces(string(out))
		if len(ips) == 0 {
			return errors.New("/proc/net lists no address")
		}
		mu.Lock()
		defer mu.Unlock()
		r.ips[instance{m.Name, m.UID}] = ips
		return nil
	})
	r.readAt = time.Now()
	return r
}

// failure says why a machine was not read.
func (r interfaceIPs) failure(machine string) string {
	errs := []error{r.err}
	if joined, ok := r.err.(interface{ Unwrap() []error }); ok {
		errs = joined.Unwrap()
	}
	for _, err := range errs {
		if failed, ok := errors.AsType[*bootstrap.MachineError](err); ok && failed.Machine == machine {
			return fmt.Sprintf("%.300q", failed.Err) // it may hold the machine's output
		} else if !ok && err != nil {
			return fmt.Sprintf("%.300q", err)
		}
	}
	return "the Connector has no login to it"
}

// check returns "" if ip is on an interface of the machine own and of no other,
// and otherwise the reason to refuse it. A machine that could not be read is
// such a reason, since it may have the IP too.
func (r interfaceIPs) check(ip netip.Addr, own string, machines []bootstrap.Machine) string {
	for _, m := range machines {
		ips, read := r.ips[instance{m.Name, m.UID}]
		switch {
		case !read:
			return fmt.Sprintf("the IP %s cannot be checked, as the interfaces of machine %s could not be read: %s", ip, m.Name, r.failure(m.Name))
		case m.Name == own && !slices.Contains(ips, ip):
			return fmt.Sprintf("the IP %s is neither an address of machine %s nor on its interfaces", ip, own)
		}
	}
	// The Connector may know a machine that is not among machines.
	var others []string
	for m, ips := range r.ips {
		if m.name != own && slices.Contains(ips, ip) {
			others = append(others, m.name)
		}
	}
	if len(others) > 0 {
		return fmt.Sprintf("the IP %s is also on an interface of machine %s", ip, slices.Min(others))
	}
	return ""
}

// parseInterfaces reads the output of listAddresses. fib_trie has a line such
// as "|-- 192.0.2.7" for each address, followed by its routes. The machine's
// own addresses have the route "/32 host LOCAL". Each line of if_inet6 has six
// fields, and the first is the address in hex.
func parseInterfaces(out string) []netip.Addr {
	var (
		ips []netip.Addr
		key netip.Addr
	)
	for line := range strings.Lines(out) {
		switch fields := strings.Fields(line); {
		case len(fields) == 2 && fields[0] == "|--":
			key, _ = netip.ParseAddr(fields[1])
		case slices.Equal(fields, []string{"/32", "host", "LOCAL"}) && key.Is4():
			ips = append(ips, key)
		case len(fields) == 6:
			if raw, err := hex.DecodeString(fields[0]); err == nil && len(raw) == 16 {
				ips = append(ips, netip.AddrFrom16([16]byte(raw)))
			}
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return slices.Compact(ips)
}
