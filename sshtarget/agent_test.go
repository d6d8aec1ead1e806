package sshtarget_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Agent", func() {
	var socket string
	BeforeEach(func() {
		socket = filepath.Join(GinkgoT().TempDir(), "agent")
		GinkgoT().Setenv("SSH_AUTH_SOCK", socket)
	})

	DescribeTable("logs in with a key that ssh-agent holds", Label("real"),
		func(ctx SpecContext, keyType ...string) {
			keepRunning("ssh-agent", "-D", "-a", socket)
			Eventually(func() error { _, err := sshtarget.Agent(ctx, ""); return err }).Should(saying("add one with ssh-add"))
			Expect(openSSHCommand(ctx, "ssh-keygen", append(keyType, "-N", "", "-f", socket+".key")...).Run()).To(Succeed())
			Expect(openSSHCommand(ctx, "ssh-add", socket+".key").Run()).To(Succeed())

			listing, cancel := context.WithCancel(ctx)
			signers := orFail(sshtarget.Agent(listing, ""))
			cancel()
			host := startHost(ctx, sandbox.HostOptions{AuthorizedKeys: []ssh.PublicKey{signers[0].PublicKey()}})
			Expect(tryLogin(ctx, targetOf(host), configFor(host, offering(signers...)))).To(Succeed())
		},
		Entry("Ed25519", "-t", "ed25519"),
		Entry("RSA", "-t", "rsa", "-b", "2048"),
	)

	It("goes on with the next key when the person says no, and waits for a yes", Label("real"), func(ctx SpecContext) {
		askpass := savedAs("askpass", "#!/bin/sh\ncase $1 in *slow*) sleep 2 ;; *) exit 1 ;; esac\n")
		Expect(os.Chmod(askpass, 0o700)).To(Succeed())
		GinkgoT().Setenv("SSH_ASKPASS", askpass)
		GinkgoT().Setenv("SSH_ASKPASS_REQUIRE", "force")
		keepRunning("ssh-agent", "-D", "-a", socket)
		Eventually(func() error { _, err := sshtarget.Agent(ctx, ""); return err }).Should(saying("add one with ssh-add"))
		for _, name := range []string{"refused", "slow"} {
			Expect(openSSHCommand(ctx, "ssh-keygen", "-t", "ed25519", "-N", "", "-C", name, "-f", socket+name).Run()).To(Succeed())
			Expect(openSSHCommand(ctx, "ssh-add", "-c", socket+name).Run()).To(Succeed())
		}
		signers := orFail(sshtarget.Agent(ctx, ""))
		host := startHost(ctx, sandbox.HostOptions{AuthorizedKeys: []ssh.PublicKey{signers[0].PublicKey(), signers[1].PublicKey()}})
		Expect(tryLogin(ctx, targetOf(host), configFor(host, offering(signers...)))).To(Succeed())
		Expect(tryLogin(ctx, targetOf(host), configFor(host, offering(signers[0])))).To(And(MatchError(sshtarget.ErrAuth),
			saying(ssh.FingerprintSHA256(signers[0].PublicKey()), "did not sign")))
	}, patience)

	It("logs in with a hardware key", Label("real"), func(ctx SpecContext) {
		token := newSecurityKey()
		serveEach(orFail(net.Listen("unix", socket)), func(conn net.Conn) { _ = agent.ServeAgent(token, conn) })
		host := startHost(ctx, sandbox.HostOptions{AuthorizedKeys: []ssh.PublicKey{token.public}})
		Expect(tryLogin(ctx, targetOf(host), configFor(host, offering(orFail(sshtarget.Agent(ctx, ""))...)))).To(Succeed())
	}, patience)

	It("asks a hardware key for no further touch in a large upload", Label("real"), func(ctx SpecContext) {
		token, proxy := newSecurityKey(), newProxy()
		serveEach(orFail(net.Listen("unix", socket)), func(conn net.Conn) { _ = agent.ServeAgent(token, conn) })
		host := startHost(ctx, sandbox.HostOptions{AuthorizedKeys: []ssh.PublicKey{token.public}})
		proxy.SetRoundTrip(far)
		conn := connect(ctx, host, via(proxy), offering(orFail(sshtarget.Agent(ctx, ""))...))
		Expect(conn.WriteFile(ctx, "f", bytes.NewReader(noise(1, 17<<20)), 0o600)).To(Succeed())
		Expect(proxy.Connections()).To(Equal(1))
	}, patience)

	It("stops waiting for a signature with the context, also under a certificate", func(ctx SpecContext) {
		dialling, cancel := context.WithCancel(ctx)
		token := newSecurityKey()
		token.touch = func() { cancel(); <-ctx.Done() }
		serveEach(orFail(net.Listen("unix", socket)), func(conn net.Conn) { _ = agent.ServeAgent(token, conn) })
		serve, config := scriptedLogin(nil)
		certificate := keyLine(certify(freshSigner(), token.public, ssh.UserCert, ssh.CertTimeInfinity, config.User))
		config.Signers = []ssh.Signer{orFail(sshtarget.WithCertificate(orFail(sshtarget.Agent(ctx, ""))[0], []byte(certificate)))}
		config.Via = inMemory{"cp-0": serve}
		Eventually(inBackground(func() error { return tryLogin(dialling, targetAt("cp-0"), config) }), soon).Should(Receive(MatchError(context.Canceled)))
	}, patience)

	It("does not wait for an agent that never answers", func(ctx SpecContext) {
		serveEach(orFail(net.Listen("unix", socket)), neverSpeak)
		short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		Expect(sshtarget.Agent(short, socket)).Error().To(MatchError(context.DeadlineExceeded))
	}, patience)
})

var _ = Describe("A key that waits for a person", suite.FakeClock, func() {
	It("is no timeout, and is asked once for all addresses", func(ctx context.Context) {
		serve, config := scriptedLogin(nil)
		key := &confirmedKey{Signer: freshSigner()}
		config.Signers, config.Via = []ssh.Signer{key}, inMemory{"a": serve, "b": serve, "late": func(conn net.Conn) { time.Sleep(time.Second); serve(conn) }}
		Expect(tryLogin(ctx, targetAt("late", "a", "b"), config)).To(Succeed())
		Expect(key.asked.Load()).To(BeEquivalentTo(1))
	})

	It("is no timeout for the machine behind a jump host either", func(ctx context.Context) {
		serve, jump := scriptedLogin(nil)
		jump.Signers = []ssh.Signer{&confirmedKey{Signer: freshSigner()}}
		_, config := scriptedLogin(nil)
		config.Via, config.Jumps = inMemory{"jump": serve}, []sshtarget.Jump{{Target: targetAt("jump"), Config: jump}}
		started := time.Now()
		// This jump host never answers the request for a tunnel.
		Expect(tryLogin(ctx, targetAt("cp-0"), config)).To(And(MatchError(context.DeadlineExceeded), Not(MatchError(context.Canceled))))
		Expect(time.Since(started)).To(Equal(time.Minute + 20*time.Second))
	})
})

// confirmedKey takes a minute to sign.
type confirmedKey struct {
	ssh.Signer
	asked atomic.Int32
}

func (k *confirmedKey) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	k.asked.Add(1)
	time.Sleep(time.Minute)
	return k.Signer.Sign(rand, data)
}

// securityKey is an agent that signs as a FIDO token does (OpenSSH's PROTOCOL.u2f).
type securityKey struct {
	agent.Agent
	public  ssh.PublicKey
	private ed25519.PrivateKey
	touch   func()
}

func newSecurityKey() *securityKey {
	public, private, _ := ed25519.GenerateKey(nil)
	blob := ssh.Marshal(struct{ Type, Key, Application string }{ssh.KeyAlgoSKED25519, string(public), "ssh:"})
	return &securityKey{public: orFail(ssh.ParsePublicKey(blob)), private: private, touch: func() {}}
}

func (k *securityKey) List() ([]*agent.Key, error) {
	return []*agent.Key{{Format: k.public.Type(), Blob: k.public.Marshal()}}, nil
}

func (k *securityKey) Sign(_ ssh.PublicKey, data []byte) (*ssh.Signature, error) {
	k.touch()
	application, message, flagsAndCounter := sha256.Sum256([]byte("ssh:")), sha256.Sum256(data), []byte{1, 0, 0, 0, 1}
	blob := ed25519.Sign(k.private, slices.Concat(application[:], flagsAndCounter, message[:]))
	return &ssh.Signature{Format: k.public.Type(), Blob: blob, Rest: flagsAndCounter}, nil
}
