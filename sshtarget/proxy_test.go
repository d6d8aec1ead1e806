package sshtarget_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

var _ = Describe("SOCKS5", func() {
	It("reaches a name that only the far side of ssh -D knows", Label("real", "namespaces"), func(ctx SpecContext) {
		bastion, machine := startBehindBastion(ctx)
		Expect(bastion.Run(ctx, `echo "$1 machine-x7" >>/etc/hosts`, machine.Addresses[0].IPv4.String())).To(BeEmpty())
		free := onLoopback()
		Expect(free.Close()).To(Succeed())
		keepRunning("ssh", "-N", "-F", "none", "-D", free.Addr().String(), "-i", savedAs("key", string(bastion.PrivateKey)),
			"-o", "IdentityAgent=none", "-o", "UserKnownHostsFile="+savedAs("known_hosts", "* "+keyLine(bastion.HostKeys[0])),
			"ssh://"+bastion.User+"@"+bastion.Addr())

		proxy := orFail(sshtarget.SOCKS5("socks5://" + free.Addr().String()))
		Expect(hangUp(sshtarget.Wait(ctx, targetAt("machine-x7"), configFor(machine, via(proxy))))).To(Succeed())
	}, patience)

	It("stops Wait on a wrong password, and does not show it", func(ctx SpecContext) {
		addr := serveEach(onLoopback(), func(conn net.Conn) {
			_, _ = io.CopyN(io.Discard, conn, 4)
			_, _ = conn.Write([]byte{5, 2}) // asks for a password
			_, _ = conn.Read(make([]byte, 100))
			_, _ = conn.Write([]byte{1, 1}) // refuses it
		})
		_, config := scriptedLogin(nil)
		config.Via = orFail(sshtarget.SOCKS5("socks5h://me:sesame@" + addr))
		Expect(sshtarget.Wait(ctx, targetAt("cp-0"), config)).Error().To(And(saying("check the user and password"), Not(saying("sesame"))))
	}, patience)

	DescribeTable("tells a final refusal from one that may pass",
		func(ctx SpecContext, user string, answers []string, want string, final bool) {
			addr := serveEach(onLoopback(), func(conn net.Conn) {
				for _, answer := range answers {
					_, _ = conn.Read(make([]byte, 100))
					_, _ = io.WriteString(conn, answer)
				}
			})
			_, err := orFail(sshtarget.SOCKS5("socks5://"+user+addr)).DialContext(ctx, "tcp", "cp-0:22")
			Expect(err).To(saying(want))
			Expect(flow.IsPermanent(err)).To(Equal(final))
		},
		Entry("no password", "", []string{"\x05\xff"}, "check the user and password", true),
		Entry("a password refused with the version of SOCKS", "me:sesame@", []string{"\x05\x02", "\x05\x01"}, "check the user and password", true),
		Entry("an empty user", ":sesame@", []string{"\x05\x02"}, "check the user and password", true),
		Entry("a demand for Kerberos", "me:sesame@", []string{"\x05\x01"}, "check the user and password", true),
		Entry("a rule against it", "", []string{"\x05\x00", "\x05\x02\x00\x01"}, "allow connections to cp-0:22", true),
		Entry("a machine that is not up", "", []string{"\x05\x00", "\x05\x05\x00\x01"}, "connection refused", false),
	)

	DescribeTable("refuses a URL without showing its password",
		func(url string) {
			Expect(sshtarget.SOCKS5(url)).Error().To(And(saying("must be socks5://"), Not(saying("sesame"))))
		},
		Entry(nil, "http://me:sesame@localhost"),
		Entry(nil, "socks5://me:sesame%@localhost"),
		Entry(nil, "socks5://me:1/sesame@localhost"),
	)
})

// httpProxy hands each request to answer, and returns its URL with a password.
func httpProxy(answer func(net.Conn, *http.Request)) string {
	return "http://me:open%20sesame@" + serveEach(onLoopback(), func(conn net.Conn) {
		if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			answer(conn, request)
		}
	})
}

var _ = Describe("HTTPProxy", func() {
	const credentials = "bWU6b3BlbiBzZXNhbWU="

	It("logs in through a proxy that asks for a password, and passes the greeting on with its header", Label("real"), func(ctx SpecContext) {
		host := startHost(ctx, sandbox.HostOptions{})
		url := httpProxy(func(conn net.Conn, r *http.Request) {
			if r.Method != http.MethodConnect || r.RequestURI != "machine-x7:22" || r.Header.Get("Proxy-Authorization") != "Basic "+credentials {
				return
			}
			far, err := net.Dial("tcp", host.Addr())
			if err != nil {
				return
			}
			defer far.Close()
			fmt.Fprintf(conn, "HTTP/1.0 200 OK\r\n\r\n%s", orFail(io.ReadAll(io.LimitReader(far, 4))))
			go func() { _, _ = io.Copy(conn, far) }()
			_, _ = io.Copy(far, conn)
		})
		Expect(tryLogin(ctx, targetAt("machine-x7"), configFor(host, via(orFail(sshtarget.HTTPProxy(url)))))).To(Succeed())
	}, patience)

	DescribeTable("explains a refusal without the password, which the proxy may repeat",
		func(ctx SpecContext, answer, want string, final bool) {
			url := httpProxy(func(conn net.Conn, _ *http.Request) {
				fmt.Fprintf(conn, "%s open sesame %s\r\n\r\n", answer, credentials)
			})
			_, err := orFail(sshtarget.HTTPProxy(url)).DialContext(ctx, "tcp", "cp-0:22")
			Expect(err).To(And(saying("HTTP proxy 127.0.0.1:", want), Not(saying("sesame")), Not(saying(credentials))))
			Expect(flow.IsPermanent(err)).To(Equal(final))
		},
		Entry(nil, "HTTP/1.1 407", "check the user and password", true),
		Entry(nil, "HTTP/1.1 401", "check the user and password", true),
		Entry(nil, "HTTP/1.1 511", "check the user and password", true),
		Entry(nil, "HTTP/1.1 302", "check the user and password", true),
		Entry(nil, "HTTP/1.1 403", "allow CONNECT to cp-0:22", true),
		Entry(nil, "HTTP/1.1 400", "allow CONNECT to cp-0:22", true),
		Entry(nil, "HTTP/1.1 501", "allow CONNECT to cp-0:22", true),
		Entry(nil, "HTTP/1.1 404", "404 Not Found", false),
		Entry(nil, "HTTP/1.1 429", "429 Too Many Requests", false),
		Entry(nil, "HTTP/1.1 503", "503 Service Unavailable", false),
		Entry(nil, "SSH-2.0-OpenSSH", "not HTTP", false),
	)

	It("stops Wait if the proxy's certificate is not trusted", func(ctx SpecContext) {
		server := httptest.NewUnstartedServer(nil)
		server.Config.ErrorLog = log.New(GinkgoWriter, "", 0)
		server.StartTLS()
		DeferCleanup(server.Close)
		_, err := orFail(sshtarget.HTTPProxy(server.URL)).DialContext(ctx, "tcp", "cp-0:22")
		Expect(err).To(And(saying("certificate"), Satisfy(flow.IsPermanent)))
	})

	It("does not wait for a proxy that never answers", func(ctx SpecContext) {
		_, config := scriptedLogin(nil)
		config.Via, config.DialTimeout = orFail(sshtarget.HTTPProxy("http://"+serveEach(onLoopback(), neverSpeak))), 50*time.Millisecond
		Expect(tryLogin(ctx, targetAt("cp-0"), config)).To(And(MatchError(context.DeadlineExceeded), Not(MatchError(context.Canceled)), saying("HTTP proxy")))
	}, patience)

	It("refuses a URL without showing its password", func() {
		Expect(sshtarget.HTTPProxy("me:sesame@localhost")).Error().To(And(saying("must be http://"), Not(saying("sesame"))))
	})
})

var _ = Describe("ProxyCommand", func() {
	BeforeEach(func() { GinkgoT().Setenv("SHELL", "/bin/sh") })
	command := func(line string) sshtarget.Dialer { return orFail(sshtarget.ProxyCommand(line)) }

	It("reaches a machine behind a bastion with ssh -W", Label("real", "namespaces"), func(ctx SpecContext) {
		bastion, machine := startBehindBastion(ctx)
		conn := connect(ctx, machine, via(command(fmt.Sprintf("%s -F none -o IdentityAgent=none -i %s -o UserKnownHostsFile=%s -W '[%%h]:%%p' ssh://%s@%s",
			orFail(tools.Find(tools.SSH, "ssh")), savedAs("key", string(bastion.PrivateKey)),
			savedAs("known_hosts", "* "+keyLine(bastion.HostKeys[0])), bastion.User, bastion.Addr()))))
		data := noise(1, 1<<20)
		tunnel := tunnelTo(ctx, conn, serviceOn(machine, echoBack))
		go func() { _, _ = tunnel.Write(data) }()
		Expect(io.ReadAll(io.LimitReader(tunnel, int64(len(data))))).To(Equal(data))
	}, patience)

	It("fills in the tokens", func(ctx SpecContext) {
		conn := orFail(command("echo %h %p 100%% %%h").DialContext(ctx, "tcp", "[2001:db8::1]:2222"))
		defer conn.Close()
		Expect(io.ReadAll(conn)).To(BeEquivalentTo("2001:db8::1 2222 100% %h\n"))
		Expect(sshtarget.ProxyCommand("nc --token sesame %z")).Error().To(And(saying("write %% for a percent sign"), Not(saying("sesame"))))
		Expect(sshtarget.ProxyCommand(" ")).Error().To(saying("empty"))
	})

	It("runs nothing for an address that is more than a name", func(ctx SpecContext) {
		ran := filepath.Join(GinkgoT().TempDir(), "ran")
		addrs := []string{"cp-0:22;id", "cp-0:$(id)", "cp-0:-1", "cp-0"}
		for _, host := range []string{"a;id", "$(id)", "`id`", "a b", "a\nid", "a\r\nX: y", "-oProxyCommand=id", "a'b", `a"b`, "a|b", "a>b", "*", "~", "%p", "", "::1%$(id)", "::1%PATH"} {
			addrs = append(addrs, net.JoinHostPort(host, "22"))
		}
		for _, dialer := range []sshtarget.Dialer{command("echo %h %p >" + ran), orFail(sshtarget.HTTPProxy(httpProxy(func(net.Conn, *http.Request) {})))} {
			for _, addr := range addrs {
				Expect(dialer.DialContext(ctx, "tcp", addr)).Error().To(Satisfy(flow.IsPermanent), addr)
			}
		}
		Expect(ran).NotTo(BeAnExistingFile())
	})

	It("passes any address that it accepts as one unchanged word", func(ctx SpecContext) {
		random := seeded()
		for range 200 {
			host := "a" + hostileWord(random)
			if conn, err := command(`printf '<%%s>' %h`).DialContext(ctx, "tcp", net.JoinHostPort(host, "22")); err == nil {
				Expect(io.ReadAll(conn)).To(BeEquivalentTo("<" + host + ">"))
				Expect(conn.Close()).To(Succeed())
			}
		}
	})

	It("says why the command failed, and stops Wait if there is no such program", func(ctx SpecContext) {
		_, config := scriptedLogin(nil)
		config.Via = command(`sh -c 'echo "token expired" >&2; exit 3'`)
		Expect(tryLogin(ctx, targetAt("cp-0"), config)).To(saying("exit status 3", `the proxy command said "token expired"`))
		config.Via = command("no-such-program %h")
		Expect(sshtarget.Wait(ctx, targetAt("cp-0"), config)).Error().To(saying("no-such-program"))
	}, patience)

	DescribeTable("leaves no process behind", func(ctx SpecContext, script string) {
		conn := orFail(command("sh -c '"+script+"'").DialContext(ctx, "tcp", "cp-0:22"))
		pids := strings.Fields(orFail(bufio.NewReader(conn).ReadString('\n')))
		reading := awaitByte(conn)
		Expect(conn.Close()).To(Succeed())
		Eventually(reading).Should(Receive(MatchError(net.ErrClosed)))
		Expect(pids).To(HaveLen(2))
		for _, pid := range pids {
			Eventually(func() string { stat, _ := os.ReadFile("/proc/" + pid + "/stat"); return string(stat) }, soon).Should(Or(BeEmpty(), ContainSubstring(") Z ")))
		}
	},
		Entry("with a child", "sleep 600 & echo $$ $!; wait"),
		Entry("with a child that outlives it", `trap "" TERM; sleep 600 2>&- & echo $$ $!`),
		Entry("that ignores SIGTERM", Label("slow"), `trap "" TERM; sleep 600 & echo $$ $!; wait`),
	)
})
