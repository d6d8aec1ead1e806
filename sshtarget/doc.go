// Package sshtarget turns a machine's addresses into a live SSH connection, and
// runs commands, copies files and opens tunnels over it.
//
// Start with [FromAddresses] or a [Target] of your own, and a [Config]. [Wait]
// logs in as soon as the machine has booted, and returns a [Conn]:
//
//   - [Conn.Command] and [Conn.Shell] run commands, and [Cmd.Detach] one that
//     must outlive the link. [Conn.Sudo] does all that and what follows as root.
//   - [Conn.WriteFile] and [Conn.Sync] upload, so that each file appears whole.
//     [Conn.ReadFile], [Conn.Download], [Conn.DownloadTree] and [Conn.FS] read.
//   - [Conn.DialContext] opens a tunnel, which also makes a Conn the Via of
//     another.
//
// Every call returns promptly when its context ends. A connection that goes
// silent is noticed, and one that has dropped is made again for the next call.
// Nothing that may have had an effect is repeated.
//
// A machine runs Linux and has a POSIX sh, the core utilities, find and tar.
// The login shell may be any of sh, bash, fish and tcsh. Nothing is installed.
//
// This package holds the exported types and their documentation, and reads
// private keys. The work is done in the internal packages transfer (files),
// shell (commands and jobs), link (the SSH connection) and hostkey (verifying
// the server). Each of these uses only those after it in that list.
package sshtarget
