package hostproof_test

import (
	"context"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
	"github.com/gardenboot/gardenboot/internal/sshserver"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) {
	sandbox.EnterTest()
	suite.Main(m)
}

func TestHostProof(t *testing.T) { suite.Run(t, "hostproof") }

var secret = hostproof.Secret(strings.Repeat("5e", 32))

var _ = It("The command is one string in a cloud-config", func() {
	var commands []string
	Expect(yaml.Unmarshal([]byte("- "+secret.Command()), &commands)).To(Succeed())
	Expect(commands).To(Equal([]string{secret.Command()}))
})

var _ = DescribeTable("A real host proves its own key, once the user data has run", Label("real", "namespaces"), func(ctx context.Context, o sandbox.HostOptions, change string) {
	host, err := sandbox.StartHost(ctx, o)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(host.Close)
	conn, err := sshtarget.Dial(ctx, sshtarget.Target{Name: "m", Addrs: []string{host.Addr()}},
		sshtarget.Config{User: host.User, Signers: []ssh.Signer{host.Signer}, HostKeys: sshtarget.Pinned(host.HostKeys...)})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(conn.Close)
	Expect(secret.Verify(ctx, conn, conn.HostKey())).To(MatchError(ContainSubstring("no secret from the user data")))

	Expect(host.Run(ctx, secret.Command()+"\n"+change+"\nstat -c %a "+hostproof.File)).To(Equal("600\n"))
	Expect(secret.Verify(ctx, conn, conn.HostKey())).To(Succeed())
	Expect(secret.Verify(ctx, conn, sshserver.NewKey().PublicKey())).To(MatchError(ContainSubstring("does not fit")))
	Expect(hostproof.Secret(strings.Repeat("0", 64)).Verify(ctx, conn, conn.HostKey())).To(MatchError(ContainSubstring("does not fit")))
},
	Entry("with OpenSSH", sandbox.HostOptions{}, ""),
	Entry("after a key whose file lacks the last newline", sandbox.HostOptions{}, "cd /etc/ssh; : >ssh_host_a_key; printf 'type key comment' >ssh_host_a_key.pub"),
	Entry("whose .pub file is left from an earlier key", sandbox.HostOptions{}, `for f in /etc/ssh/ssh_host_*_key; do echo 'type key' >"$f.pub"; done`),
	Entry("with Dropbear", Label("root"), sandbox.HostOptions{Dropbear: true}, ""),
	Entry("with BusyBox", Label("root"), sandbox.HostOptions{Userland: sandbox.BusyBox}, ""),
)
