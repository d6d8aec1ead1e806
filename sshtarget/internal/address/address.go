// Package address checks a machine's addresses and puts them in canonical form.
package address

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// DefaultPort is the port of SSH.
const DefaultPort = 22

// Address is a host name in lower case or an IP address, with or without a port.
type Address struct {
	Host string
	Port int // zero if the address has none
}

// hostName allows more than DNS does, as /etc/hosts does, but no character that
// is special to a shell, an option parser or a configuration file.
var hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,253}$`)

// Parse reads a host, host:port, or an IPv6 literal with or without brackets.
func Parse(addr string) (Address, error) {
	e := Address{Host: addr}
	if host, port, err := net.SplitHostPort(addr); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return Address{}, fmt.Errorf("address %q: the port must be a number from 1 to 65535", addr)
		}
		e = Address{Host: host, Port: int(number)}
	} else if strings.HasPrefix(addr, "[") && strings.HasSuffix(addr, "]") {
		e.Host = addr[1 : len(addr)-1]
	}

	ip, err := netip.ParseAddr(e.Host)
	switch {
	case err == nil && (ip.Zone() == "" || hostName.MatchString(ip.Zone())):
		e.Host = ip.Unmap().String()
	case hostName.MatchString(e.Host):
		e.Host = strings.ToLower(e.Host)
	default:
		return Address{}, fmt.Errorf("address %q is neither a host name nor an IP address", addr)
	}
	return e, nil
}

// String returns the address in a form that [Parse] reads.
func (e Address) String() string {
	if e.Port == 0 {
		return e.Host
	}
	return net.JoinHostPort(e.Host, strconv.Itoa(e.Port))
}

// Compare orders names before IPv4 addresses, and those before IPv6 addresses.
func (e Address) Compare(other Address) int {
	a, _ := netip.ParseAddr(e.Host) // names are equal here, and differ below
	b, _ := netip.ParseAddr(other.Host)
	return cmp.Or(a.Compare(b), cmp.Compare(e.Host, other.Host), cmp.Compare(e.Port, other.Port))
}

// HostOf strips the port and brackets from a name that is an address.
func HostOf(name string) string {
	if e, err := Parse(name); err == nil {
		return e.Host
	}
	return name
}

// KnownHostsName returns the form in which OpenSSH stores a name or an address.
func KnownHostsName(name string) string {
	switch e, err := Parse(name); {
	case err != nil:
		return strings.ToLower(name)
	case e.Port == 0 || e.Port == DefaultPort:
		return e.Host
	default:
		return fmt.Sprintf("[%s]:%d", e.Host, e.Port)
	}
}
