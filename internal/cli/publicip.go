package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gardenboot/gardenboot/sshtarget"
)

const lookupTimeout = 10 * time.Second

func ipify() []string { return []string{"https://api4.ipify.org/", "https://api6.ipify.org/"} }

// publicAddresses asks each service. One answer is enough, since a client often
// has only one address family. route is the way that SSH takes; nil is direct.
func publicAddresses(ctx context.Context, route sshtarget.Dialer, urls []string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, errs := make([]netip.Addr, len(urls)), make([]error, len(urls))
	var lookups sync.WaitGroup
	for i, url := range urls {
		lookups.Go(func() {
			addresses[i], errs[i] = publicAddress(ctx, route, url)
			if errs[i] != nil {
				errs[i] = fmt.Errorf("%s: %w", url, errs[i])
			}
		})
	}
	lookups.Wait()
	addresses = slices.DeleteFunc(addresses, func(a netip.Addr) bool { return !a.IsValid() })
	if len(addresses) > 0 {
		return addresses, nil
	}
	failure := errors.New("cannot find your public address, which the bastion must admit: set --bastion-ingress-cidr")
	return nil, errors.Join(append([]error{failure}, errs...)...)
}

func publicAddress(ctx context.Context, route sshtarget.Dialer, url string) (netip.Addr, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return netip.Addr{}, err
	}
	// The request takes the same route as our SSH connections. On another route, the
	// service could see another address.
	transport := &http.Transport{DisableKeepAlives: true}
	defer transport.CloseIdleConnections() // which also ends a dial that is under way
	if route != nil {
		transport.DialContext = route.DialContext
	}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return netip.Addr{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 100))
	if err != nil {
		return netip.Addr{}, err
	}
	address, err := netip.ParseAddr(strings.TrimSpace(string(body)))
	if response.StatusCode != http.StatusOK || err != nil || !address.IsGlobalUnicast() || address.Zone() != "" {
		return netip.Addr{}, fmt.Errorf("the answer is %d %q, and not an address", response.StatusCode, body)
	}
	return address.Unmap(), nil
}
