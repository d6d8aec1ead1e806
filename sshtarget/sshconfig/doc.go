// Package sshconfig reads a target and its login from OpenSSH's ssh_config, so
// that a tool reaches a machine the way "ssh NAME" does.
//
// It follows Host, Match, Tag and Include, and applies HostName, Port, User,
// ProxyJump, ProxyCommand, AddressFamily, IdentityFile, CertificateFile,
// IdentitiesOnly, IdentityAgent, HostKeyAlias, UserKnownHostsFile,
// GlobalKnownHostsFile, StrictHostKeyChecking, ConnectTimeout and
// ServerAliveInterval. OpenSSH's other keywords are ignored.
//
// Some lines are errors, but only for the hosts that they apply to. These are a
// malformed line, and a keyword that OpenSSH does not know and IgnoreUnknown
// does not list. They are also the options that we do not support and cannot
// safely ignore, because they change the route or which host keys are trusted:
// BindAddress, BindInterface, CanonicalizeHostname, KnownHostsCommand,
// ProxyUseFdpass, RevokedHostKeys and RefuseConnection.
//
// Match exec is never run, and is an error if its block would change the
// result. The tokens %C and %j are errors too.
//
// This package cannot ask the user about an unknown host key. So with the
// default, StrictHostKeyChecking ask, it refuses one. The value no acts as
// accept-new: a changed key is always refused.
package sshconfig
