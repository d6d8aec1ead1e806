package sshtarget_test

import (
	"crypto/x509"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// waysToSave returns text as editors, shells and YAML leave it.
func waysToSave(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string]string{
		"clean":            text,
		"CRLF":             crlf,
		"BOM":              "\uFEFF" + text,
		"UTF-16":           orFail(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)),
		"no final newline": strings.TrimSpace(text),
		"indented":         "\n\t" + strings.ReplaceAll(text, "\n", " \n\t"),
	}
}

var _ = Describe("ParseKey", Label("real"), func() {
	const passphrase = "open sesame"
	keygen := func(ctx SpecContext, passphrase string, args ...string) (private, public string) {
		path := filepath.Join(GinkgoT().TempDir(), "key")
		Expect(openSSHCommand(ctx, "ssh-keygen", append(args, "-q", "-a", "1", "-N", passphrase, "-f", path)...).Run()).To(Succeed())
		return string(orFail(os.ReadFile(path))), string(orFail(os.ReadFile(path + ".pub")))
	}

	DescribeTable("reads a key however it was saved, and a server without SHA-1 takes it",
		func(ctx SpecContext, lock string, args ...string) {
			private, public := keygen(ctx, lock, args...)
			var signer ssh.Signer
			for way, saved := range waysToSave(private) {
				var err error
				signer, err = sshtarget.ParseKey([]byte(saved), []byte(passphrase))
				Expect(err).NotTo(HaveOccurred(), way)
				Expect(public).To(HavePrefix(keyLine(signer.PublicKey())), way)
			}
			host := startHost(ctx, sandbox.HostOptions{
				AuthorizedKeys: []ssh.PublicKey{signer.PublicKey()},
				Settings:       []string{"PubkeyAcceptedAlgorithms rsa-sha2-512,ssh-ed25519,ecdsa-sha2-nistp256"},
			})
			Expect(tryLogin(ctx, targetOf(host), configFor(host, offering(signer)))).To(Succeed())
		},
		Entry("RSA, PKCS#1", "", "-t", "rsa", "-b", "2048", "-m", "PEM"),
		Entry("RSA, PKCS#8", "", "-t", "rsa", "-b", "2048", "-m", "PKCS8"),
		Entry("RSA, OpenSSH", "", "-t", "rsa", "-b", "2048"),
		Entry("RSA, PKCS#1, encrypted", passphrase, "-t", "rsa", "-b", "2048", "-m", "PEM"),
		Entry("ECDSA, SEC 1", "", "-t", "ecdsa", "-m", "PEM"),
		Entry("Ed25519, encrypted", passphrase, "-t", "ed25519"),
	)

	DescribeTable("tells a missing passphrase from a wrong one",
		func(ctx SpecContext, args ...string) {
			private, _ := keygen(ctx, passphrase, args...)
			_, err := sshtarget.ParseKey([]byte(private), nil)
			Expect(errors.As(err, new(*ssh.PassphraseMissingError))).To(BeTrue())
			Expect(err).To(saying("give its passphrase"))
			_, err = sshtarget.ParseKey([]byte(private), []byte("open barley"))
			Expect(err).To(MatchError(x509.IncorrectPasswordError))
			Expect(err).To(And(saying("the passphrase is wrong"), Not(saying("barley"))))
		},
		Entry("OpenSSH", "-t", "ed25519"),
		Entry("PEM", "-t", "ecdsa", "-m", "PEM"),
	)

	It("says what it was given instead, without quoting it", func(ctx SpecContext) {
		private, public := keygen(ctx, "", "-t", "ed25519")
		pkcs8, _ := keygen(ctx, passphrase, "-t", "ecdsa", "-m", "PKCS8")
		lines := strings.Split(private, "\n")
		for given, want := range map[string]string{
			public:                               "this is a public key",
			"":                                   "it is empty",
			"~/.ssh/id_rsa":                      "not its path",
			"PuTTY-User-Key-File-3: ssh-ed25519": "puttygen",
			pkcs8:                                "encrypted PKCS#8",
			private[:200]:                        "cut short",
			strings.Join(lines, " "):             "line breaks were lost",
			strings.Replace(private, lines[3], "", 1): "damaged",
		} {
			Expect(sshtarget.ParseKey([]byte(given), nil)).Error().To(And(saying(want), Not(saying(lines[4][:12]))))
		}
	})
})

var _ = Describe("WithCertificate", func() {
	It("logs in where only the authority is known, and points out an expired certificate", Label("real", "namespaces"), func(ctx SpecContext) {
		ca, key := freshSigner(), freshSigner()
		host := startHost(ctx, sandbox.HostOptions{Settings: []string{"TrustedUserCAKeys /etc/ssh/ca.pub"}})
		Expect(host.WriteFile("/etc/ssh/ca.pub", []byte(keyLine(ca.PublicKey())), 0o644)).To(Succeed())
		loginUntil := func(validBefore uint64) error {
			cert := certify(ca, key.PublicKey(), ssh.UserCert, validBefore, host.User)
			return tryLogin(ctx, targetOf(host), configFor(host, offering(orFail(sshtarget.WithCertificate(key, []byte("\uFEFF"+keyLine(cert)+"\r\n"))))))
		}
		Expect(loginUntil(ssh.CertTimeInfinity)).To(Succeed())
		Expect(loginUntil(1)).To(And(MatchError(sshtarget.ErrAuth), saying("(expired)")))
	})

	It("refuses what cannot work", func() {
		ca, key := freshSigner(), freshSigner()
		for want, given := range map[string]ssh.PublicKey{
			"not an OpenSSH certificate": key.PublicKey(),
			"it is a host's":             certify(ca, key.PublicKey(), ssh.HostCert, 1),
			"it is for the key":          certify(ca, ca.PublicKey(), ssh.UserCert, 1),
		} {
			Expect(sshtarget.WithCertificate(key, []byte(keyLine(given)))).Error().To(saying(want))
		}
	})
})

func FuzzParseKey(f *testing.F) {
	f.Add([]byte("PRIVATE KEY-----\n-----BEGIN "))
	f.Add([]byte("\uFEFF -----BEGIN PUBLIC KEY-----\r\nAAAA\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if signer, err := sshtarget.ParseKey(data, nil); (signer == nil) == (err == nil) {
			t.Fatalf("got %v and %v", signer, err)
		}
	})
}
