package localfile

import (
	"bytes"
	"encoding/pem"
	"errors"

	"golang.org/x/crypto/ssh"
)

// This file formats public keys as in OpenSSH's files. It also finds the
// key in ssh-agent that belongs to a file with which we cannot sign ourselves:
// an encrypted key, a hardware key, or a public key.

// KeyInAgent returns the agent's key that belongs to the key file at path, or nil
// if the agent does not have it. If the missing key is a hardware key, which
// works only through the agent, it returns an error.
func KeyInAgent(agent []ssh.Signer, path string) (ssh.Signer, error) {
	public := publicKey(path)
	if public == nil {
		return nil, nil
	}
	held := FindKey(agent, public)
	if held == nil && (public.Type() == ssh.KeyAlgoSKED25519 || public.Type() == ssh.KeyAlgoSKECDSA256) {
		return nil, errors.New("a hardware key works only through ssh-agent; add it with ssh-add")
	}
	return held, nil
}

// publicKey returns the public key in the file at path, or else in path.pub, or
// nil. It needs no passphrase: in OpenSSH's format, an encrypted private key
// has its public key in the clear.
func publicKey(path string) ssh.PublicKey {
	for _, path := range []string{path, path + ".pub"} {
		text, _ := ReadText(path)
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

// FindKey returns the signer whose key is public, or nil.
func FindKey(signers []ssh.Signer, public ssh.PublicKey) ssh.Signer {
	for _, signer := range signers {
		if bytes.Equal(signer.PublicKey().Marshal(), public.Marshal()) {
			return signer
		}
	}
	return nil
}

// KeyLine returns a key, or the key in a certificate, as its type and its base64:
// the form that it has in a .pub file, in authorized_keys and in known_hosts.
func KeyLine(key ssh.PublicKey) string {
	if certificate, ok := key.(*ssh.Certificate); ok {
		key = certificate.Key
	}
	return string(bytes.TrimSpace(ssh.MarshalAuthorizedKey(key)))
}
