// Package sshconfig reads a target and its login from OpenSSH's ssh_config, so
// that a tool reaches a machine the way "ssh NAME" does.
//
// It follows Host, Match and Include, and applies HostName, Port, User,
// ProxyJump, AddressFamily, IdentityFile, CertificateFile, IdentitiesOnly,
// IdentityAgent, HostKeyAlias, UserKnownHostsFile, GlobalKnownHostsFile,
// StrictHostKeyChecking, ConnectTimeout and ServerAliveInterval.
//
// An option that would change the route or whom to trust, and that this package
// lacks, is an error where it applies to the host: ProxyCommand, BindAddress,
// BindInterface, CanonicalizeHostname, KnownHostsCommand, RevokedHostKeys and
// RefuseConnection. So is a Match that it cannot decide, such as Match exec, if
// the block would change the result: it never runs a command. Other keywords are
// ignored, misspelt ones too; "ssh -G NAME" finds those. The tokens %C and %j
// are an error.
//
// Nobody can be asked about an unknown host key, so the default,
// StrictHostKeyChecking ask, refuses it. The value no acts as accept-new: a
// changed key is always refused.
package sshconfig
