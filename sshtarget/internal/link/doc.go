// Package link gets from a machine's addresses to a live SSH connection, and
// keeps it. It knows SSH, and nothing of what runs on the machine.
//
// A [Link] is one TCP connection that has logged in. It sends keepalives, and
// opens sessions and tunnels. A [Conn] holds the current Link to a machine, and
// dials a new one when that has dropped.
//
// A dial tries all addresses in parallel (dial.go), each with one SSH handshake
// (login.go), at a pace that sshd does not punish (penalties.go).
package link
