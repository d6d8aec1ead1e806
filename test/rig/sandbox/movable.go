package sandbox

// MovableAddress is an address that a running host can be given, as a cloud's
// floating IP is. It is not safe for concurrent use.
type MovableAddress struct {
	Address

	network *Network
	number  byte
}

// NewMovableAddress reserves an address that no host has yet. The caller closes it.
func (n *Network) NewMovableAddress() (*MovableAddress, error) {
	number, err := n.claim()
	if err != nil {
		return nil, err
	}
	return &MovableAddress{n.address(number), n, number}, nil
}

// MoveTo takes the address from the host that has it, and gives it to h unless h
// is nil. A host can have one such address, which [Host.Addresses] does not list.
func (m *MovableAddress) MoveTo(h *Host) error {
	if err := unplug(m.Address); err != nil || h == nil {
		return err
	}
	return h.plug(len(h.Addresses), m.network, m.Address)
}

// Close gives the address back to its network.
func (m *MovableAddress) Close() error {
	defer m.network.release(m.number)
	return m.MoveTo(nil)
}
