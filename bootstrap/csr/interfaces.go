package csr

import (
	"cmp"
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
	readingLifetime = 5 * time.Second
	readTimeout     = 15 * time.Second

	// The kernel's own lists need neither root nor the ip program. The second is
	// missing where IPv6 is off.
	listAddresses = `cat /proc/net/fib_trie && if [ -e /proc/net/if_inet6 ]; then cat /proc/net/if_inet6; fi`
)

// reading is what the machines said of their interfaces.
type reading struct {
	taken    time.Time
	ips      map[instance][]netip.Addr
	failures map[string]error // by machine
	err      error            // of the Connector as a whole
}

// instance tells a machine from an earlier one of its name.
type instance struct {
	name string
	uid  types.UID
}

func readInterfaces(ctx context.Context, connector *bootstrap.Connector) reading {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	r := reading{ips: map[instance][]netip.Addr{}, failures: map[string]error{}}
	var mu sync.Mutex
	err := connector.Each(ctx, func(ctx context.Context, m bootstrap.Machine, conn *sshtarget.Conn) error {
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
	errs := []error{err}
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		errs = joined.Unwrap()
	}
	for _, err := range errs {
		var failure *bootstrap.MachineError
		if errors.As(err, &failure) {
			r.failures[failure.Machine] = failure.Err
		} else {
			r.err = err
		}
	}
	r.taken = time.Now()
	return r
}

// doubt returns why ip is not on the interfaces of own alone; "" if it is. A
// machine that could not be read may have it, so that too is a doubt.
func (r reading) doubt(ip netip.Addr, own string, machines []bootstrap.Machine) string {
	for _, m := range machines {
		ips, read := r.ips[instance{m.Name, m.UID}]
		switch {
		case !read:
			cause := "the Connector has no login to it"
			if err := cmp.Or(r.failures[m.Name], r.err); err != nil {
				cause = fmt.Sprintf("%.300q", err) // it may hold the machine's output
			}
			return fmt.Sprintf("the IP %s cannot be checked, as the interfaces of machine %s could not be read: %s", ip, m.Name, cause)
		case m.Name == own && !slices.Contains(ips, ip):
			return fmt.Sprintf("the IP %s is neither an address of machine %s nor on its interfaces", ip, own)
		}
	}
	// Not only machines: the Connector may know one that the caller left out.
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

// parseInterfaces reads the output of listAddresses. fib_trie has a line
// "|-- 192.0.2.7" for each key, followed by its routes, of which that to an own
// address is "/32 host LOCAL". if_inet6 has six fields, the first in hex.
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
