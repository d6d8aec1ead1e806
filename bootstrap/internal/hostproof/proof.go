// Package hostproof lets a machine prove, at our first login, that the host key
// which it shows is its own.
//
// The user data leaves a secret on the machine. We ask the machine to hash each
// of its public host keys together with that secret, and look for the key of our
// connection among the results. Neither the secret nor our connection's key is
// sent, so a server in between gains nothing by passing the question on.
//
// The secret is the same for all machines of a namespace, and stays readable in
// their metadata. So it is used only at the first login, and never lets a server
// replace a host key that we have stored.
package hostproof

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	// Placeholder stands in user data for the command that writes the secret.
	Placeholder = "<<HOST_KEY_PROOF>>"
	// File holds the secret on the machine, for root alone.
	File = "/var/lib/gardenboot-proof-secret"
)

// script prints one hash for each host key of OpenSSH and Dropbear. It reads the
// keys when it is asked, since cloud-init may have replaced them after the boot.
// The private key comes first, as it does for sshd: a .pub file may be an older key's.
const script = `PATH="$PATH:/usr/sbin:/sbin"
if ! [ -s ` + File + ` ]; then
	echo "it has no secret from the user data" >&2
	exit 1
fi
secret=$(cat ` + File + `)
{
	for file in /etc/ssh/ssh_host_*_key $(sshd -T | sed -n 's/^hostkey //p'); do
		ssh-keygen -y -P '' -f "$file" || cat "$file.pub"
		echo
	done
	for file in /etc/dropbear/*_host_key; do
		dropbearkey -y -f "$file"
	done
} 2>/dev/null | while read -r _ key _; do
	printf '%s %s' "$key" "$secret" | sha256sum
done`

// Secret is 64 hexadecimal digits.
type Secret string

var secretPattern = regexp.MustCompile(`\(umask 077 && echo ([0-9a-f]{64}) >` + File + `\)`)

// Command returns the shell command that writes s to [File]. It is one line, and
// needs no quotes in YAML.
func (s Secret) Command() string {
	return fmt.Sprintf("(umask 077 && echo %s >%s)", s, File)
}

// SecretIn returns the secret of the [Secret.Command] in text, or "".
func SecretIn(text []byte) Secret {
	if match := secretPattern.FindSubmatch(text); match != nil {
		return Secret(match[1])
	}
	return ""
}

// Proof returns what a machine that has s prints for one of its host keys.
func (s Secret) Proof(key ssh.PublicKey) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %s", base64.StdEncoding.EncodeToString(key.Marshal()), s)))
}

// Verify returns nil if the server behind conn has s, and key is one of its own.
func (s Secret) Verify(ctx context.Context, conn *sshtarget.Conn, key ssh.PublicKey) error {
	proofs, err := conn.Sudo().Shell(script).Output(ctx)
	if err != nil {
		return err
	}
	if !bytes.Contains(proofs, []byte(s.Proof(key))) {
		return errors.New("its answer does not fit that key and the secret in the user data")
	}
	return nil
}

// IsRequest reports whether a command line is that of [Secret.Verify].
func IsRequest(args []string) bool { return slices.Contains(args, script) }
