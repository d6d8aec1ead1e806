// Package remote is the protocol between sshtarget and the POSIX sh on a
// machine. Nothing is installed there: each session carries its own program.
//
// A [Script] is a [Library] of shell functions (see the sh directory) and a
// list of [Call]s to them. It travels in the session's exec request, in an
// encoding that bash, fish and tcsh all pass on unchanged, because OpenSSH
// accepts no input until it has answered that request. Calls that are secret
// or too long follow on standard input, one to a line, and so do the later
// calls of a conversation. The first call that fails ends the script.
//
// The call "hello" marks where the output of the login's start-up files ends,
// and reports the [Process] that runs the script.
//
// [ParseCommand] and [ParseCall] are the other end, for servers that play a
// machine in tests.
package remote
