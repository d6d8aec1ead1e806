// Package keyfile tells which key a file stands for when only ssh-agent can sign
// with it: an encrypted key, a hardware key, or a public key.
package keyfile

import (
	"bytes"
	"encoding/pem"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/textfile"
)

// PublicKey returns the public key in the file at path, or else in path.pub, or
// nil. A private key in OpenSSH's format holds its public one unencrypted.
func PublicKey(path string) ssh.PublicKey {
	for _, path := range []string{path, path + ".pub"} {
		text, _ := textfile.Read(path)
		if key, _, _, _, err := ssh.ParseAuthorizedKey(text); err == nil {
			return key
		}
		block, _ := pem.Decode(text)
		var header struct {
			Cipher, KDF, KDFOptions string
			Keys                    uint32
			PublicKey               []byte
			Rest                    []byte `ssh:"rest"`
		}
		if block == nil || ssh.Unmarshal(bytes.TrimPrefix(block.Bytes, []byte("openssh-key-v1\x00")), &header) != nil {
			continue
		}
		if key, err := ssh.ParsePublicKey(header.PublicKey); err == nil {
			return key
		}
	}
	return nil
}

// Find returns the signer whose key is public, or nil.
func Find(signers []ssh.Signer, public ssh.PublicKey) ssh.Signer {
	for _, signer := range signers {
		if public != nil && bytes.Equal(signer.PublicKey().Marshal(), public.Marshal()) {
			return signer
		}
	}
	return nil
}

// IsHardware reports whether key, which may be nil, is that of a FIDO security key.
func IsHardware(key ssh.PublicKey) bool {
	return key != nil && (key.Type() == ssh.KeyAlgoSKED25519 || key.Type() == ssh.KeyAlgoSKECDSA256)
}
