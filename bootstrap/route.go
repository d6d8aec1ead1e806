package bootstrap

import (
	"fmt"
	"net"
	"slices"

	"github.com/gardenboot/gardenboot/sshtarget"
)

// route is the way to one machine. A connection starts with via, passes the
// jump hosts in order, and ends at one of the target's addresses.
type route struct {
	via    sshtarget.Dialer // nil: straight from this computer
	jumps  []sshtarget.Jump
	target sshtarget.Target
}

// routeTo decides how m is reached. The table under "Routes" in docs/bootstrap.md
// shows the rule, and route_test.go checks each of its rows.
//
// Internal addresses are tried only if the last hop is in the machine's network.
// From anywhere else, such an address may belong to some other computer.
func (c Config) routeTo(m Machine) (route, error) {
	r, endsInside := route{via: c.SSH.Via, jumps: c.SSH.Jumps}, false
	switch {
	case m.Via != nil:
		r, endsInside = route{via: m.Via}, !m.Direct()
	case c.Bastion != nil, len(c.SSH.Jumps) > 0:
		endsInside = true
	case c.SSH.Via != nil:
		endsInside = !c.ViaOutside
	}

	// This also refuses a malformed address that the route would not use.
	target, err := sshtarget.FromAddresses(c.identity(m), m.Addresses, sshtarget.ViaBastion)
	if err == nil && !endsInside && !c.Internal {
		target, err = sshtarget.FromAddresses(c.identity(m), m.Addresses, sshtarget.Direct)
		if err != nil && m.Via != nil {
			err = fmt.Errorf("machine %s is dialled directly, and has no ExternalIP or ExternalDNS: list the address that can be reached from here as one", m.Name)
		} else if err != nil {
			err = fmt.Errorf("%w (%w)", err, ErrNeedsBastion)
		}
	}
	target.Label = m.Name
	r.target = target
	return r, err
}

// Direct reports whether m is dialled straight from this computer, whatever the way to
// the other machines is. See [Machine.Via].
func (m Machine) Direct() bool {
	_, direct := m.Via.(*net.Dialer)
	return direct
}

// needsBastion reports whether the route to any of machines passes the bastion.
func (c Config) needsBastion(machines ...Machine) bool {
	return c.Bastion != nil && slices.ContainsFunc(machines, func(m Machine) bool { return m.Via == nil })
}

// through returns the Config for the logins behind an open bastion. The bastion
// takes the place of SSH.Via, which was only needed to reach the bastion itself.
func (c Config) through(bastion sshtarget.Dialer) Config {
	c.SSH.Via = bastion
	return c
}
