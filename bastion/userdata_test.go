package bastion_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("The user data, on real OpenSSH,", Label("real", "namespaces"), func() {
	var (
		w    *world
		host *sandbox.Host
	)
	BeforeEach(func() { w = newWorld() })

	start := func(ctx context.Context, o sandbox.HostOptions) {
		GinkgoHelper()
		var err error
		host, err = sandbox.StartHost(ctx, o)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(host.Close)
	}
	boot := func(ctx context.Context, userData []byte) {
		GinkgoHelper()
		Expect(host.WriteFile("/var/lib/user-data", userData, 0o700)).To(Succeed())
		Expect(host.Run(ctx, "/var/lib/user-data")).Error().NotTo(HaveOccurred())
	}
	open := func(ctx context.Context, changes ...change) *bastion.Bastion {
		GinkgoHelper()
		b := w.deploy(ctx, append(changes, func(o *bastion.Options) { o.Port, o.Via = 22, nil })...)
		boot(ctx, w.bastion().Spec.UserData)
		w.edit(func(obj *extensionsv1alpha1.Bastion) {
			succeeded(obj)
			obj.Status.Ingress.IP = host.Addresses[0].IPv4.String()
		})
		Expect(b.Wait(ctx)).To(Succeed())
		return b
	}
	expectForwarding := func(ctx context.Context, b *bastion.Bastion) {
		GinkgoHelper()
		conn, err := b.DialContext(ctx, "tcp", "127.0.0.1:22")
		Expect(err).NotTo(HaveOccurred())
		defer conn.Close()
		greeting := make([]byte, len("SSH-2.0"))
		Expect(conn.Read(greeting)).Error().NotTo(HaveOccurred())
		Expect(string(greeting)).To(Equal("SSH-2.0"))
	}
	ecdsaKey, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)

	DescribeTable("lets us in with our host key", func(ctx SpecContext, image sandbox.HostOptions, user string) {
		start(ctx, image)
		expectForwarding(ctx, open(ctx, func(o *bastion.Options) { o.User = user }))
	},
		Entry("on an image without the user", sandbox.HostOptions{NoUser: true}, "", patience),
		Entry("with another user", sandbox.HostOptions{NoUser: true}, "jump_host-1", patience),
		Entry("on an image whose sshd is off", sandbox.HostOptions{NoUser: true, Stopped: true}, "", patience),
		Entry("on an image that lists other host keys", sandbox.HostOptions{
			NoUser: true, HostKeys: []crypto.Signer{ecdsaKey}, Settings: []string{"HostKey /etc/ssh/ssh_host_ecdsa_key"},
		}, "", patience),
	)

	It("keeps an existing user's keys, and may run at every boot", func(ctx SpecContext) {
		start(ctx, sandbox.HostOptions{})
		before, err := host.ReadFile("/home/gardener/.ssh/authorized_keys")
		Expect(err).NotTo(HaveOccurred())
		b := open(ctx)
		boot(ctx, w.bastion().Spec.UserData)
		after, err := host.ReadFile("/home/gardener/.ssh/authorized_keys")
		Expect(err).NotTo(HaveOccurred())
		Expect(string(after)).To(HavePrefix(string(before)))
		Expect(strings.Count(string(after), "restrict,")).To(Equal(1))

		Expect(host.DropConnections(ctx)).To(Succeed())
		expectForwarding(ctx, b)
	}, patience)

	It("leaves the image's host key when HostKeys is set", func(ctx SpecContext) {
		start(ctx, sandbox.HostOptions{NoUser: true})
		expectForwarding(ctx, open(ctx, func(o *bastion.Options) { o.HostKeys = sshtarget.Pinned(host.HostKeys...) }))
	}, patience)

	It("gives the client key no command", func(ctx SpecContext) {
		start(ctx, sandbox.HostOptions{NoUser: true})
		open(ctx)
		access, err := bastion.ReadAccess(ctx, w.client, namespace, name)
		Expect(err).NotTo(HaveOccurred())
		signer, err := ssh.ParsePrivateKey(access.ClientKey)
		Expect(err).NotTo(HaveOccurred())
		conn, err := sshtarget.Dial(ctx, sshtarget.Target{Name: name, Addrs: []string{access.Host}},
			sshtarget.Config{User: access.User, Signers: []ssh.Signer{signer}, HostKeys: sshtarget.Pinned(access.HostKey)})
		Expect(err).NotTo(HaveOccurred())
		defer conn.Close()
		Expect(conn.Command("true").Run(ctx)).To(MatchError(ContainSubstring("forced command")))
	}, patience)

	It("fails at once on AllowTcpForwarding no, and names it", func(ctx SpecContext) {
		start(ctx, sandbox.HostOptions{NoUser: true, Settings: []string{"AllowTcpForwarding no"}})
		Expect(reach(ctx, open(ctx), "127.0.0.1")).Error().To(And(Satisfy(flow.IsPermanent), MatchError(ContainSubstring("AllowTcpForwarding"))))
	}, patience)

	It("keeps a user name text, even one that validation would refuse", func(ctx SpecContext) {
		start(ctx, sandbox.HostOptions{NoUser: true})
		const user = "a'b \"$(echo c)\" `echo d`\n$HOME\\"
		variables, _, _ := strings.Cut(bastion.UserDataFor(user), "set -eu")
		Expect(host.Run(ctx, variables+`printf %s "$user"`)).To(Equal(user))
	}, patience)
})
