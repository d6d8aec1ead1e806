// Package sshfake plays a Linux machine inside the test's process.
//
// It speaks real SSH over connections in memory, so it needs no port, program or
// privilege. A [Machine] has no shell: it carries out the calls of package remote
// in Go, on files in memory, and hands each program to the test. A call that it
// does not know fails the session and is reported.
package sshfake
