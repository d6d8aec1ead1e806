package link

import (
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

// If a signature takes slowSignature or longer, we assume that a person had to
// confirm it.
const slowSignature = time.Second

// loginSigner wraps a key during one login. When a key fails to sign, x/crypto
// gives up on all remaining keys. So the wrapper then tells the login to offer
// the keys in next.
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

// Algorithms returns the algorithms that x/crypto would use for the unwrapped
// key.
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
