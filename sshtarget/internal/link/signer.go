package link

import (
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

// slowSignature is a time that only a person takes.
const slowSignature = time.Second

// loginSigner is a key during one login. x/crypto gives up all keys when one
// fails to sign, so this one tells the login with which to go on.
type loginSigner struct {
	ssh.Signer
	login *login
	next  []ssh.Signer
}

func (lg *login) offer(signers []ssh.Signer) ssh.AuthMethod {
	wrapped := make([]ssh.Signer, len(signers))
	for i, signer := range signers {
		wrapped[i] = loginSigner{signer, lg, signers[i+1:]}
	}
	return ssh.PublicKeys(wrapped...)
}

// Algorithms returns what x/crypto would assume of the key itself.
func (s loginSigner) Algorithms() []string {
	keyType := hostkey.Plain(s.PublicKey()).Type()
	switch signer := s.Signer.(type) {
	case ssh.MultiAlgorithmSigner:
		return signer.Algorithms()
	case ssh.AlgorithmSigner:
		if keyType == ssh.KeyAlgoRSA {
			return []string{ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSA}
		}
	}
	return []string{keyType}
}

func (s loginSigner) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (signature *ssh.Signature, err error) {
	lg, started := s.login, time.Now()
	lg.timer.pause()
	defer lg.timer.resume()
	if signer, ok := s.Signer.(ssh.AlgorithmSigner); ok {
		signature, err = signer.SignWithAlgorithm(rand, data, algorithm)
	} else {
		signature, err = s.Sign(rand, data)
	}
	lg.mu.Lock()
	defer lg.mu.Unlock()
	isHardwareKey := strings.HasPrefix(s.PublicKey().Type(), "sk-")
	lg.askedPerson = lg.askedPerson || isHardwareKey || time.Since(started) >= slowSignature
	if err != nil {
		lg.signErr = fmt.Errorf("the server would take %s, but it did not sign: %w", hostkey.Fingerprints(s.PublicKey()), err)
		lg.nextAuth = lg.offer(s.next)
	}
	return signature, err
}
