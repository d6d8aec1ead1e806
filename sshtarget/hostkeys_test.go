package sshtarget_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"io"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// watchedKeys counts the checks of a HostKeys, and can fail its Remember.
type watchedKeys struct {
	sshtarget.HostKeys
	checks   atomic.Int32
	remember func() error
}

func (w *watchedKeys) Check(ctx context.Context, target, addr string, key ssh.PublicKey) error {
	w.checks.Add(1)
	return w.HostKeys.Check(ctx, target, addr, key)
}

func (w *watchedKeys) Remember(context.Context, string, ssh.PublicKey) error {
	if w.remember == nil {
		return nil
	}
	return w.remember()
}

var _ = Describe("Host keys", Label("real"), func() {
	It("connect when we know any one of the server's three", func(ctx SpecContext) {
		_, edKey, _ := ed25519.GenerateKey(nil)
		host := startHost(ctx, sandbox.HostOptions{HostKeys: []crypto.Signer{
			edKey, orFail(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), orFail(rsa.GenerateKey(rand.Reader, 2048)),
		}})
		for _, key := range host.HostKeys {
			Expect(keyLine(connect(ctx, host, trusting(sshtarget.Pinned(key))).HostKey())).To(Equal(keyLine(key)))
			file := savedAs("known_hosts", host.Name+" "+keyLine(key))
			Expect(keyLine(connect(ctx, host, trusting(sshtarget.KnownHostsFile(file))).HostKey())).To(Equal(keyLine(key)))
		}
	})

	It("give a mismatch, and no login, when the server lacks even the pinned type", func(ctx SpecContext) {
		host := startHost(ctx, sandbox.HostOptions{})
		pin := orFail(ssh.NewPublicKey(orFail(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)).Public()))
		Expect(tryLogin(ctx, targetOf(host), configFor(host, trusting(sshtarget.Pinned(pin))))).To(And(
			MatchError(sshtarget.ErrHostKeyMismatch), saying(ssh.FingerprintSHA256(pin), ssh.FingerprintSHA256(host.HostKeys[0]))))
		Expect(timesLogged(host, "Accepted")).To(BeZero())
	})

	It("are checked once, however often the server renews the session keys", func(ctx SpecContext) {
		host := startHost(ctx, sandbox.HostOptions{Settings: []string{"RekeyLimit 64K"}})
		keys := &watchedKeys{HostKeys: sshtarget.Pinned(host.HostKeys...)}
		tunnel := tunnelTo(ctx, connect(ctx, host, trusting(keys)), serviceOn(host, echoBack))
		Expect(tunnel.Write(make([]byte, 1<<20))).To(Equal(1 << 20))
		Expect(io.CopyN(io.Discard, tunnel, 1<<20)).To(BeEquivalentTo(1 << 20))
		Expect(keys.checks.Load()).To(BeEquivalentTo(1))
	}, patience)

	It("may be vouched for by an authority", Label("namespaces"), func(ctx SpecContext) {
		ca := freshSigner()
		host := startHost(ctx, sandbox.HostOptions{Name: "cp-0", Stopped: true, Settings: []string{"HostCertificate /etc/ssh/cert.pub"}})
		cert := certify(ca, host.HostKeys[0], ssh.HostCert, ssh.CertTimeInfinity, "cp-0")
		Expect(host.WriteFile("/etc/ssh/cert.pub", []byte(keyLine(cert)), 0o644)).To(Succeed())
		Expect(host.StartSSH(ctx)).To(Succeed())

		for _, keys := range []sshtarget.HostKeys{
			sshtarget.Authority(ca.PublicKey()),
			sshtarget.KnownHosts{Files: []string{savedAs("known_hosts", "@cert-authority cp-* "+keyLine(ca.PublicKey()))}, Strict: true},
			sshtarget.Pinned(host.HostKeys...),
		} {
			Expect(tryLogin(ctx, targetOf(host), configFor(host, trusting(keys)))).To(Succeed())
		}
	})
})

var _ = It("Authority says why it does not trust a server", func(ctx SpecContext) {
	ca, key := freshSigner(), freshSigner().PublicKey()
	check := func(shown ssh.PublicKey) error {
		return sshtarget.Authority(ca.PublicKey()).Check(ctx, "cp-0", "a.example:22", shown)
	}
	const forever = ssh.CertTimeInfinity
	Expect(check(certify(ca, key, ssh.HostCert, forever, "*.example"))).To(Succeed())

	altered := certify(ca, key, ssh.HostCert, forever, "cp-1")
	altered.ValidPrincipals = []string{"cp-0"}
	for want, shown := range map[string]ssh.PublicKey{
		"no host certificate":       key,
		"and no host certificate":   certify(ca, key, ssh.UserCert, forever, "cp-0"),
		"is signed by":              certify(freshSigner(), key, ssh.HostCert, forever, "cp-0"),
		`is for "cp-1", not for`:    certify(ca, key, ssh.HostCert, forever, "cp-1"),
		`is for "", not for`:        certify(ca, key, ssh.HostCert, forever),
		"expired":                   certify(ca, key, ssh.HostCert, 1, "cp-0"),
		"signature does not verify": altered,
	} {
		Expect(check(shown)).To(And(MatchError(sshtarget.ErrHostKeyMismatch), saying(want)))
	}
})
