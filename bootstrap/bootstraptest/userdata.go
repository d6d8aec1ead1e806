package bootstraptest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"regexp"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest/internal/sshfake"
	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
	"github.com/gardenboot/gardenboot/internal/sshserver"
)

var (
	base64Word = regexp.MustCompile(`[A-Za-z0-9+/]{40,}=*`)
	privateKey = regexp.MustCompile(`(?s)-----BEGIN OPENSSH PRIVATE KEY-----.*?-----END OPENSSH PRIVATE KEY-----`)
	userLine   = regexp.MustCompile(`(?m)^user='([^']+)'$`)
)

// authorizedKeys returns the public keys in user data, also those in files that
// it carries in base64.
func authorizedKeys(userData []byte) []ssh.PublicKey {
	var keys []ssh.PublicKey
	for _, word := range base64Word.FindAll(userData, -1) {
		decoded, err := base64.StdEncoding.DecodeString(string(word))
		if err != nil {
			continue
		}
		if key, err := ssh.ParsePublicKey(decoded); err == nil {
			keys = append(keys, key)
		} else {
			keys = append(keys, authorizedKeys(decoded)...)
		}
	}
	return keys
}

// proofSecret returns the secret that user data leaves for the proof of the host
// key, also from a script that it carries in base64, or "".
func proofSecret(userData []byte) hostproof.Secret {
	secret := hostproof.SecretIn(userData)
	for _, word := range base64Word.FindAll(userData, -1) {
		if decoded, err := base64.StdEncoding.DecodeString(string(word)); err == nil {
			secret = cmp.Or(secret, proofSecret(decoded))
		}
	}
	return secret
}

// proveHostKey answers the command by which a client checks the host key at its
// first login.
func (m *Machine) proveHostKey(ctx context.Context, p *Process) int {
	if m.proofSecret == "" {
		return Exit(1, "it has no secret from the user data")(ctx, p)
	}
	return Reply(m.proofSecret.Proof(m.host.HostKey()))(ctx, p)
}

// newBastionServer returns the server that a bastion's user data would set up.
func (e *Env) newBastionServer(userData []byte) *sshserver.Server {
	user := "gardener"
	if line := userLine.FindSubmatch(userData); line != nil {
		user = string(line[1])
	}
	hostKey, _ := ssh.ParsePrivateKey(privateKey.Find(userData)) // nil if there is none
	keys := slices.DeleteFunc(authorizedKeys(userData), func(key ssh.PublicKey) bool {
		return hostKey != nil && bytes.Equal(key.Marshal(), hostKey.PublicKey().Marshal())
	})
	return sshserver.New(sshserver.Options{HostKey: hostKey, Authorize: sshfake.Authorize(user, keys), Forward: e.dialInside})
}
