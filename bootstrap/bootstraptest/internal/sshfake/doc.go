// Package sshfake plays a Linux machine inside the test's process.
//
// It speaks real SSH over connections in memory, so it needs no port, program
// or privilege. sshtarget normally calls the shell functions of package remote
// on a machine. A [Machine] has no shell: it implements those functions in Go,
// on files in memory, and lets the test stand in for each program. A function
// that it does not know fails the session and is reported.
package sshfake
