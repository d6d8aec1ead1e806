package sandbox

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
)

// Network is an Ethernet segment with an IPv4 and an IPv6 range. Nothing is
// routed between networks. Its methods are safe for concurrent use.
type Network struct {
	// IPv4 and IPv6 are the ranges that its addresses come from.
	IPv4, IPv6 netip.Prefix

	bridge int // the link's index
	mu     sync.Mutex
	used   [256]bool
	last   byte
}

// Address is one member's place on a [Network].
type Address struct{ IPv4, IPv6 netip.Addr }

// Egress permits traffic to a range; see [Host.LimitEgress].
type Egress struct {
	To netip.Prefix
	// Port limits it to one TCP port; zero: any protocol and port.
	Port uint16
	// LastPort makes Port the first of a range; zero: that port alone.
	LastPort uint16
	// Replies makes those ports the host's own: it may answer the connections to
	// them that come from the range.
	Replies bool
}

const (
	clientNumber = 1
	firstHost    = 2
	lastHost     = 253
	unusedNumber = 254
)

// NewNetwork makes a network that this process is on, at [Network.Client].
func NewNetwork() (*Network, error) { return newNetwork(true) }

// NewPrivateNetwork makes a network that only its hosts can reach. From this
// process, a dial fails at once with "network is unreachable".
func NewPrivateNetwork() (*Network, error) { return newNetwork(false) }

func newNetwork(reachable bool) (*Network, error) {
	switch Current() {
	case Outside:
		return nil, errOutside
	case Loopback:
		return nil, errNoNamespaces
	}
	for id := range 256 {
		n := &Network{
			IPv4: netip.MustParsePrefix(fmt.Sprintf("198.19.%d.0/24", id)),
			IPv6: netip.MustParsePrefix(fmt.Sprintf("2001:db8:1:%x::/64", id)),
		}
		name := fmt.Sprint("private", id)
		if reachable {
			n.IPv4 = netip.MustParsePrefix(fmt.Sprintf("198.18.%d.0/24", id))
			n.IPv6 = netip.MustParsePrefix(fmt.Sprintf("2001:db8:0:%x::/64", id))
			name = fmt.Sprint("public", id)
		}
		// The kernel hands each name out once, so it is the allocator.
		if taken, err := n.create(name, reachable); err != nil {
			return nil, fmt.Errorf("create network %s: %w", name, err)
		} else if !taken {
			return n, nil
		}
	}
	return nil, errors.New("create network: all 256 are in use; close some")
}

// Client returns this process's address, if the network is not private.
func (n *Network) Client() Address { return n.address(clientNumber) }

// Unused returns an address that nobody has, so that nobody answers.
func (n *Network) Unused() Address { return n.address(unusedNumber) }

func (n *Network) address(number byte) Address {
	v4, v6 := n.IPv4.Addr().As4(), n.IPv6.Addr().As16()
	v4[3], v6[15] = number, number
	return Address{netip.AddrFrom4(v4), netip.AddrFrom16(v6)}
}

// claim goes round, so that an address is reused as late as possible.
func (n *Network) claim() (byte, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for range n.used {
		if n.last++; n.last >= firstHost && n.last <= lastHost && !n.used[n.last] {
			n.used[n.last] = true
			return n.last, nil
		}
	}
	return 0, fmt.Errorf("network %s is full", n.IPv4)
}

func (n *Network) release(number byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.used[number] = false
}
