package sshtarget_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// slowWrites delays each write.
type slowWrites struct {
	net.Conn
	delay time.Duration
}

func (c slowWrites) Write(p []byte) (int, error) {
	time.Sleep(c.delay)
	return c.Conn.Write(p)
}

var _ = Describe("Dial", func() {
	It("names every wrong field, and Wait does not wait for them", func(ctx SpecContext) {
		Expect(sshtarget.Wait(ctx, sshtarget.Target{}, sshtarget.Config{Port: 1 << 16, KeepAlive: -1})).Error().
			To(saying("Target.Addrs", "Config.User", "Config.Port", "Config.Signers", "Config.HostKeys", "Config.KeepAlive"))
	}, patience)

	DescribeTableSubtree("with a server that never speaks", Label("real", "namespaces"),
		func(secondHop bool) {
			var (
				mute   string
				hungUp chan struct{}
				host   *sandbox.Host
				config sshtarget.Config
			)
			BeforeEach(func(ctx SpecContext) {
				ended := make(chan struct{}, 1)
				handle := func(conn net.Conn) { neverSpeak(conn); ended <- struct{}{} }
				hungUp = ended
				if secondHop {
					var bastion *sandbox.Host
					bastion, host = startBehindBastion(ctx)
					mute, config = serviceOn(bastion, handle), configFor(host, via(connect(ctx, bastion)))
				} else {
					host = startHost(ctx, sandbox.HostOptions{})
					mute, config = serveEach(onLoopback(), handle), configFor(host)
				}
			})

			It("returns when the context ends, and hangs up", func(ctx SpecContext) {
				short, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
				defer cancel()
				Eventually(inBackground(func() error { return tryLogin(short, targetAt(mute), config) }), soon).
					Should(Receive(And(MatchError(context.DeadlineExceeded), saying(mute+": no answer"))))
				Eventually(hungUp, soon).Should(Receive())
			})

			It("returns after DialTimeout", func(ctx SpecContext) {
				config.DialTimeout = 200 * time.Millisecond
				Eventually(inBackground(func() error { return tryLogin(ctx, targetAt(mute), config) }), soon).Should(Receive(saying("no login within 200ms")))
			})

			It("goes on to a later address", func(ctx SpecContext) {
				config.DialTimeout = time.Hour
				Eventually(inBackground(func() error { return tryLogin(ctx, targetAt(mute, host.Addr()), config) })).Should(Receive(Succeed()))
				Eventually(hungUp, soon).Should(Receive())
			})
		},
		Entry("on the first hop", false),
		Entry("on the second hop", true),
	)

	It("does not wait for a Dialer that ignores its context", suite.FakeClock, func(ctx context.Context) {
		release := make(chan struct{})
		defer close(release)
		_, config := scriptedLogin(nil)
		config.Via = dialerFunc(func(context.Context, string, string) (net.Conn, error) { <-release; return nil, io.EOF })
		short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		Eventually(inBackground(func() error { return tryLogin(short, targetAt("cp-0"), config) }), soon).Should(Receive(MatchError(context.DeadlineExceeded)))
	})

	It("opens no second connection while the first address is logging in over a long link", suite.FakeClock, func(ctx context.Context) {
		serve, config := scriptedLogin(nil)
		var connections atomic.Int32
		farAway := func(conn net.Conn) { connections.Add(1); serve(slowWrites{conn, 100 * time.Millisecond}) }
		config.Via = inMemory{"a": farAway, "b": farAway}
		start := time.Now()
		Expect(tryLogin(ctx, targetAt("a", "b"), config)).To(Succeed())
		Expect(time.Since(start)).To(BeNumerically(">", 500*time.Millisecond), "twice the head start of a silent address")
		Expect(connections.Load()).To(BeEquivalentTo(1))
	})

	It("lists each address with its cause", func(ctx SpecContext) {
		_, config := scriptedLogin(nil)
		closed := onLoopback()
		web := serveEach(onLoopback(), func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 100))
			_, _ = io.WriteString(conn, "HTTP/1.1 400 \x1b[2J\r\n")
		})
		Expect(closed.Close()).To(Succeed())
		Expect(tryLogin(ctx, targetAt(closed.Addr().String(), web), config)).To(saying(
			"connect to cp-0: "+closed.Addr().String()+": ", "refused", web+`: the server hung up before the login; the server said "HTTP/1.1 400 \x1b[2J"`))
	})

	DescribeTable("is beyond a retry only if every address is",
		func(ctx SpecContext, second error, permanent bool) {
			_, config := scriptedLogin(nil)
			config.Via = dialerFunc(func(_ context.Context, _, addr string) (net.Conn, error) {
				return nil, map[string]error{"a:22": flow.Permanent(os.ErrPermission), "b:22": second}[addr]
			})
			err := tryLogin(ctx, targetAt("a", "b"), config)
			Expect(err).To(And(MatchError(os.ErrPermission), MatchError("connect to cp-0: a:22: permission denied; b:22: EOF")))
			Expect(flow.IsPermanent(err)).To(Equal(permanent))
		},
		Entry("not while one may come up", io.EOF, false),
		Entry("when none will", flow.Permanent(io.EOF), true),
	)

	It("does not take a hang-up after an ordinary banner for a refusal", func(ctx SpecContext) {
		accepted := make(chan net.Conn, 1)
		serve, config := scriptedLogin(func(s *ssh.ServerConfig) {
			s.BannerCallback = func(ssh.ConnMetadata) string { return "Welcome" }
			s.PublicKeyCallback = func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return nil, (<-accepted).Close() }
		})
		addr := serveEach(onLoopback(), func(conn net.Conn) { accepted <- conn; serve(conn) })
		Expect(tryLogin(ctx, targetAt(addr), config)).To(And(saying("hung up before the login"), Not(MatchError(sshtarget.ErrAuth))))
	}, patience)

	It("stops reading a banner that never ends, and keeps little of it", func(ctx SpecContext) {
		serve, config := scriptedLogin(func(s *ssh.ServerConfig) {
			s.PreAuthConnCallback = func(conn ssh.ServerPreAuthConn) {
				for conn.SendAuthBanner(strings.Repeat("x", 30_000)) == nil {
					continue
				}
			}
		})
		err := tryLogin(ctx, targetAt(serveEach(onLoopback(), serve)), config)
		Expect(err).To(saying("more than 1 MiB before the login"))
		Expect(len(err.Error())).To(BeNumerically("<", 1000))
	}, patience)

	Describe("on OpenSSH", Label("real"), func() {
		It("takes AES-GCM, and outlives the context of the dial", func(ctx SpecContext) {
			host := startHost(ctx, sandbox.HostOptions{Settings: []string{"LogLevel DEBUG1"}})
			dialling, cancel := context.WithCancel(ctx)
			conn := connect(dialling, host)
			cancel()
			expectEcho(tunnelTo(ctx, conn, serviceOn(host, echoBack)))
			Expect(conn.Addr()).To(Equal(host.Addr()))
			Expect(host.Log()).To(ContainSubstring("client->server cipher: aes128-gcm@openssh.com"))
			Expect(timesLogged(host, "Accepted publickey")).To(Equal(1))
		})

		DescribeTable("agrees with a server that allows one algorithm",
			func(ctx SpecContext, settings ...string) {
				host := startHost(ctx, sandbox.HostOptions{Settings: settings})
				Expect(tryLogin(ctx, targetOf(host), configFor(host))).To(Succeed())
			},
			Entry("a 4096-bit group", "KexAlgorithms diffie-hellman-group16-sha512"),
			Entry("a group of its choice", "KexAlgorithms diffie-hellman-group-exchange-sha256"),
			Entry("Curve25519 by its old name", "KexAlgorithms curve25519-sha256@libssh.org"),
			Entry("a cipher that needs a MAC", "Ciphers aes256-ctr", "MACs hmac-sha2-512-etm@openssh.com"),
		)

		It("refuses a key exchange with SHA-1, and says what each side offers", func(ctx SpecContext) {
			host := startHost(ctx, sandbox.HostOptions{Settings: []string{"KexAlgorithms diffie-hellman-group14-sha1"}})
			Expect(tryLogin(ctx, targetOf(host), configFor(host))).To(saying(
				`no key exchange algorithm in common: the server offers "diffie-hellman-group14-sha1`, "sshd_config", "curve25519-sha256"))
		})

		It("names the user and the key that were refused", func(ctx SpecContext) {
			host, key := startHost(ctx, sandbox.HostOptions{}), freshSigner()
			Expect(tryLogin(ctx, targetOf(host), configFor(host, offering(key)))).
				To(And(MatchError(sshtarget.ErrAuth), saying(`"`+host.User+`"`, ssh.FingerprintSHA256(key.PublicKey()))))
		})

		It("says when the server takes no keys", func(ctx SpecContext) {
			host := startHost(ctx, sandbox.HostOptions{Settings: []string{"PubkeyAuthentication no", "PasswordAuthentication yes"}})
			Expect(tryLogin(ctx, targetOf(host), configFor(host))).To(And(MatchError(sshtarget.ErrAuth), saying(`asks for "password"`)))
		})

		It("explains MaxAuthTries, and how to choose the key", func(ctx SpecContext) {
			host := startHost(ctx, sandbox.HostOptions{Settings: []string{"MaxAuthTries 3"}})
			Expect(tryLogin(ctx, targetOf(host), configFor(host, offering(freshSigner(), freshSigner(), freshSigner(), freshSigner(), host.Signer)))).
				To(And(MatchError(sshtarget.ErrAuth), saying("MaxAuthTries", "we have 5", "IdentitiesOnly")))
		})

		It("fails one login on a machine with several addresses, not one for each", func(ctx SpecContext) {
			host, proxy := startHost(ctx, sandbox.HostOptions{}), newProxy()
			target := targetAt(host.Addr(), orFail(proxy.Listen(host.Addr())), orFail(proxy.Listen(host.Addr())))
			Expect(tryLogin(ctx, target, configFor(host, offering(freshSigner())))).To(And(MatchError(sshtarget.ErrAuth), MatchError(refusedOnceOfThree())))
			Eventually(func() int { return timesLogged(host, "authenticating user") }).Should(Equal(1))
		})

	})

	Describe("across networks", Label("real", "namespaces"), func() {
		It("reaches a host name that only the bastion knows", func(ctx SpecContext) {
			bastion, machine := startBehindBastion(ctx)
			Expect(bastion.Run(ctx, `echo "$1 machine-x7" >>/etc/hosts`, machine.Addresses[0].IPv4.String())).To(BeEmpty())
			Expect(tryLogin(ctx, targetAt("machine-x7"), configFor(machine, via(connect(ctx, bastion))))).To(Succeed())
		})

		It("reaches IPv6 bare, in brackets and with a zone", func(ctx SpecContext) {
			bastion, machine := startBehindBastion(ctx)
			config, ip := configFor(machine, via(connect(ctx, bastion))), machine.Addresses[0].IPv6.String()
			for _, addr := range []string{ip, "[" + ip + "]", "[" + ip + "]:22", ip + "%3"} {
				Expect(tryLogin(ctx, targetAt(addr), config)).To(Succeed())
			}
		})

		It("does not wait out a dead address family", func(ctx SpecContext) {
			host := startHost(ctx, sandbox.HostOptions{})
			config := configFor(host, via(dialerFunc(func(ctx context.Context, network, addr string) (net.Conn, error) {
				if addr == host.Addr() {
					<-ctx.Done() // as when a firewall drops the SYN
				}
				return new(net.Dialer).DialContext(ctx, network, addr)
			})))
			config.DialTimeout = time.Hour
			conn := orFail(sshtarget.Dial(ctx, targetAt(host.Addr(), host.Addresses[0].IPv6.String()), config))
			defer conn.Close()
			Expect(conn.Addr()).To(Equal(fmt.Sprintf("[%s]:22", host.Addresses[0].IPv6)))
		}, patience)

		It("passes three jump hosts, rebuilds the chain after a drop, and closes it", func(ctx SpecContext) {
			var hosts []*sandbox.Host
			near := orFail(sandbox.NewNetwork())
			DeferCleanup(near.Close)
			for i := range 4 {
				far := orFail(sandbox.NewPrivateNetwork())
				DeferCleanup(far.Close)
				hosts, near = append(hosts, startHost(ctx, sandbox.HostOptions{Name: fmt.Sprint("hop", i), Networks: []*sandbox.Network{near, far}})), far
			}
			proxy, echo := newProxy(), serviceOn(hosts[3], echoBack)
			conn := connect(ctx, hosts[3], via(proxy), func(c *sshtarget.Config) {
				for _, hop := range hosts[:3] {
					c.Jumps = append(c.Jumps, sshtarget.Jump{Target: targetOf(hop), Config: configFor(hop)})
				}
			})
			expectEcho(tunnelTo(ctx, conn, echo))
			proxy.Cut()
			expectEcho(tunnelTo(ctx, conn, echo))
			Expect(conn.Close()).To(Succeed())
			Eventually(proxy.Open).Should(BeZero())
			Expect(proxy.Connections()).To(Equal(2))
		}, patience)
	})
})
