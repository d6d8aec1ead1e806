// Package remote is the protocol between sshtarget and the POSIX sh on a
// machine: the shell functions (in the sh directory), a Go function that builds
// the [Call] for each (calls.go), and the parsers of their replies. No other
// package knows the text that is sent. Nothing is installed on the machine: each
// session carries its own program.
//
// A [Script] is one [Library] of shell functions and a list of calls to them. It
// travels in the session's exec request, because OpenSSH accepts no input until
// it has answered that request. Calls that are secret or too long follow on
// standard input, one to a line, and so do calls that are made later. The first
// call that fails ends the script.
//
// The shell that runs a script is a session leader, as with setsid. To stop the
// script, we find its processes by that session ID. For a job, the leader is its
// supervisor (supervisor.sh).
//
// A new operation on a machine needs a shell function, a function in calls.go,
// and its counterpart in bootstrap/bootstraptest/internal/sshfake, the fake machine,
// which reads scripts with [ParseCommand] and [ParseCall].
package remote
