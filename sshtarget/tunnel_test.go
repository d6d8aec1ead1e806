package sshtarget_test

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// expectHalfClose sends much to an echo, ends the stream, and reads it all back.
func expectHalfClose(conn net.Conn) {
	GinkgoHelper()
	data := make([]byte, 5<<20)
	_, _ = rand.Read(data)
	sent := inBackground(func() error {
		if _, err := conn.Write(data); err != nil {
			return err
		}
		return conn.(interface{ CloseWrite() error }).CloseWrite()
	})
	Expect(bytes.Equal(orFail(io.ReadAll(conn)), data)).To(BeTrue())
	Expect(<-sent).To(Succeed())
}

var _ = Describe("A tunnel", Label("real"), func() {
	var (
		host  *sandbox.Host
		proxy *faultproxy.Proxy
		conn  *sshtarget.Conn
	)
	BeforeEach(func(ctx SpecContext) {
		host, proxy = startHost(ctx, sandbox.HostOptions{}), newProxy()
		conn = connect(ctx, host, via(proxy))
	})

	It("can be half closed", func(ctx SpecContext) {
		expectHalfClose(tunnelTo(ctx, conn, serviceOn(host, echoBack)))
	}, patience)

	It("delivers what was written just before Close", func(ctx SpecContext) {
		got := make(chan int64, 1)
		tunnel := tunnelTo(ctx, conn, serviceOn(host, func(c net.Conn) { n, _ := io.Copy(io.Discard, c); got <- n }))
		Expect(tunnel.Write(make([]byte, 3<<20))).To(Equal(3 << 20))
		Expect(tunnel.Close()).To(Succeed())
		Eventually(got).Should(Receive(BeEquivalentTo(3 << 20)))
		Expect(tunnel.Write([]byte("x"))).Error().To(MatchError(net.ErrClosed))
	}, patience)

	It("times out on a silent link, and loses nothing by it", func(ctx SpecContext) {
		tunnel := tunnelTo(ctx, conn, serviceOn(host, echoBack))
		proxy.Silence()
		reading := awaitByte(tunnel)
		Expect(tunnel.SetDeadline(time.Now().Add(200 * time.Millisecond))).To(Succeed())
		written, err := tunnel.Write(make([]byte, 32<<20))
		Expect(err).To(MatchError(os.ErrDeadlineExceeded))
		Expect(os.IsTimeout(err)).To(BeTrue())
		Eventually(reading, soon).Should(Receive(MatchError(os.ErrDeadlineExceeded)))

		proxy.Resume()
		Expect(tunnel.SetDeadline(time.Time{})).To(Succeed())
		Expect(tunnel.(interface{ CloseWrite() error }).CloseWrite()).To(Succeed())
		Expect(io.Copy(io.Discard, tunnel)).To(BeEquivalentTo(written))
	}, patience)

	It("reaches a Unix socket", Label("namespaces"), func(ctx SpecContext) {
		Expect(conn.Command("/.tools/ssh/bin/ssh-agent", "-a", "/tmp/agent").Run(ctx)).To(Succeed())
		tunnel := orFail(conn.DialContext(ctx, "unix", "/tmp/agent"))
		defer tunnel.Close()
		Expect(tunnel.Write([]byte{0, 0, 0, 1, 11})).To(Equal(5)) // list the keys
		Expect(io.ReadAll(io.LimitReader(tunnel, 9))).To(Equal([]byte{0, 0, 0, 5, 12, 0, 0, 0, 0}))
	}, patience)

	It("names the causes of a refused Unix socket, which sshd does not tell apart", func(ctx SpecContext) {
		strict := connect(ctx, startHost(ctx, sandbox.HostOptions{Settings: []string{"AllowStreamLocalForwarding no"}}))
		for _, conn := range []*sshtarget.Conn{conn, strict} {
			Expect(conn.DialContext(ctx, "unix", "/nonexistent")).Error().To(And(
				saying("nothing listens", "AllowStreamLocalForwarding", "connect failed"), Not(Satisfy(flow.IsPermanent))))
		}
	}, patience)

	It("reports a refusal or a bad address, and keeps the link", func(ctx SpecContext) {
		closed := orFail(host.Listen("127.0.0.1:0"))
		Expect(closed.Close()).To(Succeed())
		_, err := conn.DialContext(ctx, "tcp", closed.Addr().String())
		Expect(err).To(saying("dial "+closed.Addr().String()+" through host", "Connection refused"))
		Expect(flow.IsPermanent(err)).To(BeFalse())
		Expect(conn.DialContext(ctx, "udp", "localhost:53")).Error().To(saying(`not "udp"`))
		Expect(conn.DialContext(ctx, "tcp", "local\x00host:22")).Error().To(saying("want host:port"))
		expectEcho(tunnelTo(ctx, conn, serviceOn(host, echoBack)))
		Expect(proxy.Connections()).To(Equal(1))
	})
})

var _ = DescribeTable("A prohibited tunnel is final only where the server means it",
	func(ctx SpecContext, version string, permanent bool) {
		var server *ssh.ServerConfig
		_, config := scriptedLogin(func(s *ssh.ServerConfig) { s.ServerVersion, server = version, s })
		conn := orFail(sshtarget.Dial(ctx, targetAt(serveEach(onLoopback(), func(conn net.Conn) {
			if _, offers, _, err := ssh.NewServerConn(conn, server); err == nil {
				for offer := range offers {
					_ = offer.Reject(ssh.Prohibited, "open failed")
				}
			}
		})), config))
		defer conn.Close()
		for network, addr := range map[string]string{"tcp": "machine-x7:22", "unix": "/run/socket"} {
			_, err := conn.DialContext(ctx, network, addr)
			Expect(err).To(saying("forbids it", "AllowTcpForwarding"))
			Expect(flow.IsPermanent(err)).To(Equal(permanent), network)
		}
	},
	Entry(nil, "SSH-2.0-OpenSSH_7.4", false),
	Entry(nil, "SSH-2.0-OpenSSH_7.6p1 Ubuntu-4", true),
	Entry(nil, "SSH-2.0-OpenSSH_10.0p2", true),
)
