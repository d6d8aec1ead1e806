package sshtarget_test

import (
	"context"
	"net"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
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

	It("does not wait for an agent that never answers", func(ctx SpecContext) {
		serveEach(orFail(net.Listen("unix", socket)), neverSpeak)
		short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		Expect(sshtarget.Agent(short, socket)).Error().To(MatchError(context.DeadlineExceeded))
	}, patience)
})
