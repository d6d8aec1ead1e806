package sshtarget

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/localfile"
	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

// ParseKey reads a private key in OpenSSH, PKCS#1, PKCS#8 or SEC 1 format,
// whatever its line ends, indentation and Unicode encoding. The passphrase is
// ignored if the key needs none.
//
// If it needs one and passphrase is empty, the error wraps an
// [*ssh.PassphraseMissingError]; if passphrase is wrong, it wraps
// [x509.IncorrectPasswordError]. No error quotes the key or the passphrase.
func ParseKey(pem, passphrase []byte) (ssh.Signer, error) {
	signer, err := parsePrivateKey(pem, passphrase)
	if err != nil {
		return nil, fmt.Errorf("read private key: %w", err)
	}
	return signer, nil
}

func parsePrivateKey(data, passphrase []byte) (ssh.Signer, error) {
	var pem []byte
	for line := range bytes.Lines(localfile.DecodeText(data)) {
		if trimmed := bytes.TrimSpace(line); len(trimmed) > 0 {
			pem = append(append(pem, trimmed...), '\n')
		}
	}
	// OpenSSL puts EC parameters first, and bundles may start with a certificate.
	if label := bytes.Index(pem, []byte("PRIVATE KEY-----")); label >= 0 {
		pem = pem[max(0, bytes.LastIndex(pem[:label], []byte("-----BEGIN "))):]
	}

	signer, err := ssh.ParsePrivateKey(pem)
	if _, encrypted := errors.AsType[*ssh.PassphraseMissingError](err); !encrypted {
		if err != nil {
			return nil, diagnoseKey(pem)
		}
		return signer, nil
	}
	if len(passphrase) == 0 {
		return nil, fmt.Errorf("%w: give its passphrase, or load it into ssh-agent", err)
	}
	signer, err = ssh.ParsePrivateKeyWithPassphrase(pem, passphrase)
	switch {
	case err == nil:
		return signer, nil
	// The old PEM encryption has no checksum, so a wrong passphrase can look like
	// a damaged key.
	case errors.Is(err, x509.IncorrectPasswordError), bytes.Contains(pem, []byte("DEK-Info:")):
		return nil, fmt.Errorf("the passphrase is wrong: %w", x509.IncorrectPasswordError)
	}
	return nil, errors.New("it is damaged, or its cipher or type is not supported; load it into ssh-agent")
}

// diagnoseKey says why pem is not a usable private key. We do not pass on the
// parser's own errors, which may quote the key.
func diagnoseKey(pem []byte) error {
	has := func(s string) bool { return bytes.Contains(pem, []byte(s)) }
	_, _, _, _, notPublic := ssh.ParseAuthorizedKey(pem)
	switch {
	case len(pem) == 0:
		return errors.New("it is empty")
	case notPublic == nil, has("PUBLIC KEY--"), has("SSH2 PUBLIC KEY"):
		return errors.New("this is a public key; give the private one, usually the same file name without .pub")
	case has("PuTTY-User-Key-File"):
		return errors.New("it is in PuTTY's format; convert it with: puttygen KEY.ppk -O private-openssh -o KEY")
	case has("BEGIN ENCRYPTED PRIVATE KEY"):
		return errors.New("encrypted PKCS#8 is not supported; load it into ssh-agent, or convert a copy with: ssh-keygen -p -f KEY")
	case !has("PRIVATE KEY-----"):
		return errors.New(`it has no "BEGIN ... PRIVATE KEY" line; give the key's text, not its path or its base64 form`)
	case !has("-----END "):
		return errors.New("it is cut short: the END line is missing")
	case !has("PRIVATE KEY-----\n") || !has("\n-----END "):
		return errors.New("its line breaks were lost")
	}
	return errors.New("it is damaged, or of a type that only ssh-agent can use, such as a security key")
}

// WithCertificate returns a signer that logs in with a user certificate for
// key. The certificate is the text of a file such as id_ed25519-cert.pub.
func WithCertificate(key ssh.Signer, certificate []byte) (ssh.Signer, error) {
	parsed, _, _, _, _ := ssh.ParseAuthorizedKey(localfile.DecodeText(certificate))
	cert, ok := parsed.(*ssh.Certificate)
	switch {
	case key == nil:
		return nil, errors.New("read certificate: its key is nil")
	case !ok:
		return nil, errors.New("read certificate: not an OpenSSH certificate; its file name usually ends in -cert.pub")
	case cert.CertType != ssh.UserCert:
		return nil, errors.New("read certificate: it is a host's, not a user's")
	case !hostkey.Same(cert.Key, key.PublicKey()):
		return nil, fmt.Errorf("read certificate: it is for the key %s, not for %s", hostkey.Fingerprints(cert.Key), hostkey.Fingerprints(key.PublicKey()))
	}
	if held, ok := key.(agentSigner); ok { // so that bindSigners still knows it
		held.cert = cert
		return held, nil
	}
	return ssh.NewCertSigner(cert, key)
}
