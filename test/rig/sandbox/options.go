package sandbox

import (
	"cmp"
	"crypto"
	"crypto/ed25519"

	"golang.org/x/crypto/ssh"
)

// HostOptions describes a host. The zero value is a host that this process can
// reach, where "gardener" logs in with [Host.Signer] to bash, and has sudo
// without a password. sshd has OpenSSH's defaults, PerSourcePenalties among them,
// except that it takes keys only.
type HostOptions struct {
	// Name is the hostname; empty: "host".
	Name string
	// Networks become eth0, eth1 and so on; nil: a reachable one of the host's own.
	Networks []*Network

	// User is the login; empty: "gardener".
	User string
	// NoUser makes no login, as on an image before its user data has run.
	NoUser bool
	// Shell is the login shell, of root too: "sh", "bash", "fish" or "tcsh"; empty: "bash".
	Shell string
	// AuthorizedKeys may log in, beside [Host.Signer].
	AuthorizedKeys []ssh.PublicKey
	// RootLogin lets the same keys log in as root.
	RootLogin bool

	// Sudoers is the login's file in /etc/sudoers.d; empty: everything, without a password.
	Sudoers string
	// NoSudo leaves the host without a sudo program.
	NoSudo bool

	// HostKeys are private keys, at most one of each type; nil: a new Ed25519 key.
	HostKeys []crypto.Signer
	// Settings are lines of sshd_config, such as "MaxSessions 2". They win over ours.
	Settings []string
	// SFTPServer is the path of sftp-server; empty: /usr/lib/openssh/sftp-server.
	SFTPServer string
	// NoSFTP leaves the host with neither the subsystem nor that program.
	NoSFTP bool
	// Dropbear makes that the server, in place of OpenSSH's. It needs the mode
	// [Root], and ignores Settings.
	Dropbear bool
	// Stopped leaves sshd off, until [Host.StartSSH] or "systemctl start ssh".
	Stopped bool

	// Userland is whose basic programs the host has. Any but [GNU] needs the mode [Root].
	Userland Userland
	// Sh is the program behind "sh": "dash", "bash", or BusyBox's "ash", which needs
	// the mode [Root]; empty: the userland's own.
	Sh string
	// Programs are paths on this machine of further programs for the host's PATH.
	// They may need no library but the system's.
	Programs []string
}

func (o HostOptions) withDefaults() (HostOptions, error) {
	o.Name = cmp.Or(o.Name, "host")
	o.User = cmp.Or(o.User, "gardener")
	o.Shell = cmp.Or(o.Shell, "bash")
	o.SFTPServer = cmp.Or(o.SFTPServer, "/usr/lib/openssh/sftp-server")
	o.Sudoers = cmp.Or(o.Sudoers, o.User+" ALL=(ALL:ALL) NOPASSWD:ALL")
	if len(o.HostKeys) == 0 {
		_, key, err := ed25519.GenerateKey(nil)
		if err != nil {
			return o, err
		}
		o.HostKeys = []crypto.Signer{key}
	}
	return o, nil
}
