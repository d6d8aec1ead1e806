// Package shell runs things on a machine: commands, detached jobs, an interactive
// shell, and the scripts that package transfer moves files with.
//
// Each takes one session of package link. All except the interactive shell run a
// script of package remote in it. Signals go through a second session, because
// many servers refuse SSH's own signal request.
package shell

import "github.com/gardenboot/gardenboot/sshtarget/internal/link"

// Machine is a connection, and the user that works on it.
type Machine struct {
	*link.Conn
	// Sudo makes everything run as root.
	Sudo bool

	control *controlShells
}

// New returns the Machine behind conn. Its copies may have Sudo set, or a Conn
// that was borrowed from conn.
func New(conn *link.Conn) Machine { return Machine{Conn: conn, control: &controlShells{}} }
