package sshconfig_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/gardenboot/gardenboot/sshtarget/sshconfig"
)

func saveKey(name, passphrase string) ed25519.PrivateKey {
	GinkgoHelper()
	_, key, err := ed25519.GenerateKey(nil)
	Expect(err).NotTo(HaveOccurred())
	block, err := ssh.MarshalPrivateKey(key, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	}
	Expect(err).NotTo(HaveOccurred())
	save(name, string(pem.EncodeToMemory(block)))
	return key
}

func signerOf(key ed25519.PrivateKey) ssh.Signer {
	GinkgoHelper()
	signer, err := ssh.NewSignerFromKey(key)
	Expect(err).NotTo(HaveOccurred())
	return signer
}

func publicText(key ed25519.PrivateKey) string {
	return string(ssh.MarshalAuthorizedKey(signerOf(key).PublicKey()))
}

func serveAgent(keys ...ed25519.PrivateKey) {
	ring := agent.NewKeyring()
	for _, key := range keys {
		Expect(ring.Add(agent.AddedKey{PrivateKey: key})).To(Succeed())
	}
	socket := filepath.Join(os.Getenv("HOME"), "agent")
	listener, err := net.Listen("unix", socket)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(listener.Close)
	GinkgoT().Setenv("SSH_AUTH_SOCK", socket)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = agent.ServeAgent(ring, conn)
			_ = conn.Close()
		}
	}()
}

var _ = Describe("The keys to offer", func() {
	offered := func(ctx context.Context, config string) []string {
		GinkgoHelper()
		_, c, err := load(ctx, config, "web")
		Expect(err).NotTo(HaveOccurred())
		var keys []string
		for _, signer := range c.Signers {
			keys = append(keys, string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
		}
		return keys
	}

	It("are the named ones first, then the agent's unless IdentitiesOnly", func(ctx SpecContext) {
		held, named := saveKey("held", ""), saveKey("a key#1", "")
		saveKey("id_ed25519", "")
		serveAgent(held, named)
		const config = "IdentityFile ~/.ssh/absent\nIdentityFile \"%d/.ssh/a key#1\"\n"
		Expect(offered(ctx, config)).To(HaveExactElements(publicText(named), publicText(held)))
		Expect(offered(ctx, config+"IdentitiesOnly yes")).To(HaveExactElements(publicText(named)))
		Expect(offered(ctx, config+"IdentityAgent none")).To(HaveExactElements(publicText(named)))
	})

	It("come from the agent for an encrypted or a public file", func(ctx SpecContext) {
		locked, public := saveKey("locked", "open sesame"), saveKey("other", "")
		save("public.pub", publicText(public))
		serveAgent(public, locked)
		Expect(offered(ctx, "IdentitiesOnly yes\nIdentityFile ~/.ssh/locked\nIdentityFile ~/.ssh/public.pub")).
			To(HaveExactElements(publicText(locked), publicText(public)))
	})

	It("pass over a hardware key that the agent lacks, and a damaged file, without a question", func(ctx SpecContext) {
		public := ssh.Marshal(struct{ Type, Key, Application string }{ssh.KeyAlgoSKED25519, string(make([]byte, 32)), "ssh:"})
		header := ssh.Marshal(struct {
			Cipher, KDF, KDFOptions string
			Keys                    uint32
			Public, Private         []byte
		}{"aes256-ctr", "bcrypt", "", 1, public, nil})
		save("sk", string(pem.EncodeToMemory(&pem.Block{Type: "OPENSSH PRIVATE KEY", Bytes: append([]byte("openssh-key-v1\x00"), header...)})))
		save("damaged", "?")
		o := sshconfig.Options{
			File:       save("config", "IdentityFile ~/.ssh/sk\nIdentityFile ~/.ssh/damaged\nIdentityFile ~/.ssh/good"),
			Passphrase: func(context.Context, string) ([]byte, error) { return nil, os.ErrInvalid },
		}
		Expect(sshconfig.Load(ctx, "web", o)).Error().To(MatchError(ContainSubstring("sk: a hardware key works only through ssh-agent")))
		good := saveKey("good", "")
		_, c, err := sshconfig.Load(ctx, "web", o)
		Expect(err).NotTo(HaveOccurred())
		Expect(c.Signers).To(HaveExactElements(HaveField("PublicKey()", signerOf(good).PublicKey())))
	})

	It("include the certificate beside a key", func(ctx SpecContext) {
		key := saveKey("id_ed25519", "")
		cert := &ssh.Certificate{Key: signerOf(key).PublicKey(), CertType: ssh.UserCert}
		Expect(cert.SignCert(rand.Reader, signerOf(saveKey("ca", "")))).To(Succeed())
		save("id_ed25519-cert.pub", string(ssh.MarshalAuthorizedKey(cert)))
		Expect(offered(ctx, "")).To(HaveExactElements(string(ssh.MarshalAuthorizedKey(cert)), publicText(key)))
	})

	It("cost one question for a key that serves two hops", func(ctx SpecContext) {
		saveKey("id_ed25519", "open sesame")
		const config = "Host web\nProxyJump j"
		Expect(load(ctx, config, "web")).Error().To(MatchError(ContainSubstring("id_ed25519: read private key: ssh: this private key is passphrase protected")))

		var asked []string
		_, c, err := sshconfig.Load(ctx, "web", sshconfig.Options{
			File: save("config", config),
			Passphrase: func(_ context.Context, keyFile string) ([]byte, error) {
				asked = append(asked, filepath.Base(keyFile))
				return []byte("open sesame"), nil
			},
		})
		Expect(err).NotTo(HaveOccurred())
		Expect(asked).To(HaveExactElements("id_ed25519"))
		Expect(c.Signers).To(HaveLen(1))
		Expect(c.Jumps[0].Config.Signers).To(HaveLen(1))
	})
})
