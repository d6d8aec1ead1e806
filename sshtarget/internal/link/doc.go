// Package link opens an SSH connection to one of a machine's addresses, and
// keeps it up. It knows nothing of what runs on the machine.
//
// A [Link] is one TCP connection that has logged in. It sends keepalives, and
// opens sessions and tunnels. A [Conn] holds the current Link to a machine, and
// dials a new one when that has dropped.
//
// A dial tries the addresses with overlapping starts (dial.go), each with one
// SSH handshake (login.go). It spaces its logins so that sshd does not block us
// (penalties.go).
package link
