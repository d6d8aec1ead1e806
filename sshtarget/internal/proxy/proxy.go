// Package proxy opens connections through an HTTP proxy or through a local
// program. The constructors in sshtarget's proxy.go state the contracts.
package proxy

import (
	"fmt"
	"strings"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget/internal/address"
)

// destination checks an address before it goes into a command line or a request.
// Only letters, digits and _ . - : pass, and no leading dash.
func destination(network, addr string) (address.Address, error) {
	to, err := address.Parse(addr)
	if err == nil && (!strings.HasPrefix(network, "tcp") || to.Port == 0 || strings.Contains(to.Host, "%")) {
		err = fmt.Errorf("a proxy takes a TCP host and port without an IPv6 zone, not %s %q", network, addr)
	}
	if err != nil {
		return to, flow.Permanent(err)
	}
	return to, nil
}
