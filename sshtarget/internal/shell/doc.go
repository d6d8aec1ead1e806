// Package shell runs things on a machine: commands, detached jobs, an interactive
// shell, and the scripts that package transfer moves files with.
//
// Each uses one SSH session from package link. All except the interactive shell
// run a script from package remote in it. Signals go through a second session;
// see controlShell for why.
package shell

import "github.com/gardenboot/gardenboot/sshtarget/internal/link"

// Machine is a connection, and the user that works on it.
type Machine struct {
	*link.Conn
	// Sudo makes everything run as root.
	Sudo bool

	control *controlShells
}

// New returns a Machine for conn. A copy of it may have Sudo set, or a Conn
// that was borrowed from conn.
func New(conn *link.Conn) Machine { return Machine{Conn: conn, control: &controlShells{}} }
