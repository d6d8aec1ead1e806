package bootstraptest

import (
	"encoding/base64"
	"regexp"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest/internal/sshfake"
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

// bastionLogin returns what a bastion's user data would set up.
func bastionLogin(userData []byte) sshfake.Login {
	login := sshfake.Login{User: "gardener"}
	if line := userLine.FindSubmatch(userData); line != nil {
		login.User = string(line[1])
	}
	if key, err := ssh.ParsePrivateKey(privateKey.Find(userData)); err == nil {
		login.HostKey = key
	}
	for _, key := range authorizedKeys(userData) {
		if login.HostKey == nil || ssh.FingerprintSHA256(key) != ssh.FingerprintSHA256(login.HostKey.PublicKey()) {
			login.Keys = append(login.Keys, key)
		}
	}
	return login
}
