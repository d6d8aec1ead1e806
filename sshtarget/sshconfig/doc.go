// Package sshconfig reads a target and its login from OpenSSH's ssh_config, so
// that a tool reaches a machine the way "ssh NAME" does.
//
// It follows Host, Match, Tag and Include, and applies HostName, Port, User,
// ProxyJump, ProxyCommand, AddressFamily, IdentityFile, CertificateFile,
// IdentitiesOnly, IdentityAgent, HostKeyAlias, UserKnownHostsFile,
// GlobalKnownHostsFile, StrictHostKeyChecking, ConnectTimeout and
// ServerAliveInterval. OpenSSH's other keywords are ignored.
//
// A line is an error only for the hosts that it applies to. That goes for a
// broken line, a keyword that neither OpenSSH nor IgnoreUnknown knows, and an
// option that this package lacks and that would change the route or whom to
// trust: BindAddress, BindInterface, CanonicalizeHostname, KnownHostsCommand,
// ProxyUseFdpass, RevokedHostKeys and RefuseConnection. Match exec is never run,
// and is an error if its block would change the result. So are the tokens %C
// and %j.
//
// Nobody can be asked about an unknown host key, so the default,
// StrictHostKeyChecking ask, refuses it. The value no acts as accept-new: a
// changed key is always refused.
package sshconfig
