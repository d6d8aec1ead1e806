package sshconfig_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/sshtarget/sshconfig"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

func load(ctx context.Context, config, destination string) (sshtarget.Target, sshtarget.Config, error) {
	return sshconfig.Load(ctx, destination, sshconfig.Options{File: save("config", config)})
}

// routeTo lists the hops as user@host:port.
func routeTo(ctx context.Context, config, destination string) (string, error) {
	target, c, err := load(ctx, config, destination)
	if err != nil {
		return "", err
	}
	var hops []string
	for _, hop := range append(c.Jumps, sshtarget.Jump{Target: target, Config: c}) {
		hops = append(hops, hop.Config.User+"@"+hop.Target.Addrs[0])
	}
	return strings.Join(hops, " "), nil
}

var _ = Describe("Load", func() {
	const fallback = "\nHost *\n User me\n"
	BeforeEach(func() { saveKey("id_ed25519", "") })

	lookUps := []TableEntry{
		Entry("nothing set", "", "web", "me@web:22"),
		Entry("the first value wins", "Host web\n Port 1\n Port 2\nHost w*\n Port 3\n User ops", "web", "ops@web:1"),
		Entry("the destination wins", "Host web\n Port 1\n User ops", "ssh://root@web:7", "root@web:7"),
		Entry("a negated pattern", "Host * !web\n Port 1", "web", "me@web:22"),
		Entry("? is exactly one letter", "Host web?\n Port 1", "web", "me@web:22"),
		Entry("Host minds the case", "Host web\n Port 1", "WEB", "me@web:22"),
		Entry("%h in HostName", "Host web\n HostName %h.Example", "web", "me@web.example:22"),
		Entry("an IPv6 address", "Host web\n HostName 2001:db8::1", "web", "me@[2001:db8::1]:22"),
		Entry("tabs, = and other case", "HOST\tdb\tweb\n\tport=1\n\tUSER = ops\n\thostNAME\t\th", "web", "ops@h:1"),
		Entry("quotes and comments", "Host \"web\" # db\n User \"o#ps\" # why\n HostName 'h'", "web", "o#ps@h:22"),
		Entry("options that do not concern us", "Host web\n ForwardX11 no\n RemoteCommand echo 'a  b'\n HostKeyAlgorithms +ssh-rsa", "web", "me@web:22"),
		Entry("another host's ProxyCommand", "Host db\n ProxyCommand nc %h %p", "web", "me@web:22"),
		Entry("ProxyCommand after ProxyJump none", "Host web\n ProxyJump none\nHost *\n ProxyCommand nc %h %p", "web", "me@web:22"),
		Entry("Match host sees HostName", "Host web\n HostName h\nMatch host g,h !user no-such-login\n Port 1", "web", "me@h:1"),
		Entry("Match originalhost", "Host web\n HostName h\nMatch originalhost h\n Port 1\nMatch all\n Port 2", "web", "me@h:2"),
		Entry("Match final reads again", "Host web\n HostName h\nHost h\n Port 1\nMatch final all\n Compression no", "web", "me@h:1"),
		Entry("Match exec for another host", "Match host db exec true\n Port 1", "web", "me@web:22"),
		Entry("Match exec that changes nothing", "Match exec true\n Compression yes", "web", "me@web:22"),
		Entry("Match tagged", "Host web\n Tag prod\nMatch tagged dev\n Port 1\nMatch tagged pr*\n Port 2", "web", "me@web:2"),
		Entry("Match tagged without a tag", "Match tagged *\n Port 1\nMatch tagged \"\"\n Port 2", "web", "me@web:2"),
		Entry("Match localnetwork", "Match localnetwork 203.0.113.0/24\n Port 1\nMatch localnetwork 127.0.0.0/8\n Port 2", "web", "me@web:2"),
		Entry("IgnoreUnknown", "IgnoreUnknown Later*,other\nLaterOn yes", "web", "me@web:22"),
		Entry("Include of a directory", "Include ${HOME}/.ssh/conf.d ${HOME}/[", "web", "me@web:22"),
		Entry("Include with a wildcard, in order", "Include ${HOME}/.ssh/conf.d/*", "web", "first@included:22"),
		Entry("a block goes on after Include", "Host web\n Include ${HOME}/.ssh/conf.d/1 ${HOME}/absent\n Port 1", "web", "first@web:1"),
		Entry("Include in another host's block", "Host db\n Include ${HOME}/.ssh/conf.d/*", "web", "me@web:22"),
	}
	saveIncluded := func() {
		save("conf.d/1", "Host web\n User first\nHost db\n")
		save("conf.d/2", "Host web\n User second\n HostName included\n")
		save("conf.d/.2.swp", "\x00")
	}

	DescribeTable("finds the login",
		func(ctx SpecContext, config, destination, want string) {
			saveIncluded()
			Expect(routeTo(ctx, config+fallback, destination)).To(Equal(want))
		}, lookUps)

	DescribeTable("agrees with ssh -G", Label("real"),
		func(ctx SpecContext, config, destination, want string) {
			saveIncluded()
			got := map[string]string{}
			for line := range strings.Lines(openSSH(ctx, "ssh", "-G", "-F", save("config", config+fallback), destination)) {
				keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
				got[keyword] = value
			}
			Expect(got["user"] + "@" + net.JoinHostPort(got["hostname"], got["port"])).To(Equal(want))
		}, lookUps)

	DescribeTable("is not blocked by another host's line", func(ctx SpecContext, line string) {
		config := "Host db\n" + line + fallback
		Expect(routeTo(ctx, config, "web")).To(Equal("me@web:22"))
		Expect(routeTo(ctx, config, "db")).Error().To(MatchError(ContainSubstring("config:2: ")))
	},
		Entry(nil, "ProxyJmp j"), Entry(nil, "Port"), Entry(nil, `User "me`), Entry(nil, "<<<<<<< HEAD"), Entry(nil, "= 1"), Entry(nil, "\x00\x00"),
	)

	It("runs a ProxyCommand with its tokens, and refuses a name that a shell would act on", func(ctx SpecContext) {
		GinkgoT().Setenv("SHELL", "/bin/sh")
		const config = "HostName h\nProxyCommand=echo '%n  %r' %h:%p %%n a#b"
		target, c, err := load(ctx, config, "ops@web:7")
		Expect(err).NotTo(HaveOccurred())
		conn, err := c.Via.DialContext(ctx, "tcp", target.Addrs[0])
		Expect(err).NotTo(HaveOccurred())
		defer conn.Close()
		Expect(io.ReadAll(conn)).To(BeEquivalentTo("web  ops h:7 %n a#b\n"))

		for _, destination := range []string{"ops@$(id)", "ops@a';id'", "ops@%h", "`id`@web", "-oops@web"} {
			Expect(load(ctx, config, destination)).Error().To(MatchError(ContainSubstring("not safe in a command")), destination)
		}
	})

	DescribeTable("follows ProxyJump",
		func(ctx SpecContext, config, want string) {
			Expect(routeTo(ctx, config+fallback, "web")).To(Equal(want))
		},
		Entry("a list", "Host web\n ProxyJump a,ops@b:2,ssh://[::1]:3\nHost a\n HostName h", "me@h:22 ops@b:2 me@[::1]:3 me@web:22"),
		Entry("the first hop's own", "Host web\n ProxyJump b\nHost b\n ProxyJump a", "me@a:22 me@b:22 me@web:22"),
		Entry("not a later hop's own", "Host web\n ProxyJump a,b\nHost b\n ProxyCommand false", "me@a:22 me@b:22 me@web:22"),
	)

	DescribeTable("reads a file however it was saved",
		func(ctx SpecContext, resave func(string) string) {
			save("more", resave("Host j\n  Port 2\n"))
			Expect(routeTo(ctx, resave("Include more ~/.ssh/absent\nUser me\n\n# café\nHost web\n  ProxyJump j\n  Port 1\n"), "web")).To(Equal("me@j:2 me@web:1"))
		},
		Entry("CRLF", func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }),
		Entry("a byte order mark", func(s string) string { return "\uFEFF" + s }),
		Entry("no final newline", strings.TrimSpace),
		Entry("Latin-1", func(s string) string { return strings.ReplaceAll(s, "é", "\xe9") }),
		Entry("UTF-16", func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		}),
	)

	DescribeTable("refuses what it would get wrong",
		func(ctx SpecContext, config, want string) {
			Expect(routeTo(ctx, "# first line\n\nHost web # third\n"+config+fallback, "web")).Error().To(MatchError(ContainSubstring(want)))
		},
		Entry(nil, "ProxyCommand nc %z", "config:4: ProxyCommand: the proxy command has a token other than"),
		Entry(nil, "ProxyCommand nc -F %h %p\nProxyUseFdpass yes", "config:4: ProxyCommand: ProxyUseFdpass is not supported"),
		Entry(nil, "ProxyJmp j", "config:4: ProxyJmp: OpenSSH has no such keyword"),
		Entry(nil, "Later yes\nIgnoreUnknown Later", "config:4: Later: OpenSSH has no such keyword"),
		Entry(nil, "Host \"db\nPort 1", "config:4: Host: a quote is not closed"),
		Entry(nil, "Match host\nPort 1", "config:4: Match: host needs a value"),
		Entry(nil, "BindInterface eth1", "config:4: BindInterface: not supported"),
		Entry(nil, "CanonicalizeHostname yes", "config:4: CanonicalizeHostname: not supported"),
		Entry(nil, "RevokedHostKeys /r", "config:4: RevokedHostKeys: not supported"),
		Entry(nil, "Match exec true\nProxyJump j", "config:5: ProxyJump: it depends on the Match at"),
		Entry(nil, "P\x00o\x00r\x00t\x00", "config:4: the line does not start with a keyword"),
		Entry(nil, "ProxyJump: j", "config:4: the line does not start with a keyword"),
		Entry(nil, "ProxyJump", "config:4: ProxyJump: the value is missing"),
		Entry(nil, "ProxyJump a,,b", `config:4: ProxyJump: "" is not [user@]host[:port]`),
		Entry(nil, "Host *\nProxyJump j", "loop at j"),
		Entry(nil, "Port 70000", `config:4: Port: "70000" is not a number`),
		Entry(nil, "IdentityFile my key", "config:4: IdentityFile: takes one value"),
		Entry(nil, `IdentityFile "key`, "config:4: IdentityFile: a quote is not closed"),
		Entry(nil, "IdentityFile %z", "config:4: IdentityFile: %z is not set or not supported"),
		Entry(nil, "Include config", "does a file include itself?"),
		Entry(nil, "StrictHostKeyChecking maybe", `"maybe" is not one of`),
	)

	It("needs a file that was named", func(ctx SpecContext) {
		Expect(sshconfig.Load(ctx, "web", sshconfig.Options{File: "absent"})).Error().To(MatchError(os.ErrNotExist))
	})

	It("carries over trust and times", func(ctx SpecContext) {
		target, config, err := load(ctx, "Port 2\nUserKnownHostsFile ~/%h-%p /b\nGlobalKnownHostsFile none\nConnectTimeout 7\nServerAliveInterval 1m30", "web")
		Expect(err).NotTo(HaveOccurred())
		Expect(target.Name).To(Equal("[web]:2"))
		Expect(config.HostKeys).To(Equal(sshtarget.KnownHosts{Files: []string{filepath.Join(os.Getenv("HOME"), "web-2"), "/b"}, Strict: true}))
		Expect(config.DialTimeout).To(Equal(7 * time.Second))
		Expect(config.KeepAlive).To(Equal(90 * time.Second))
	})

	It("keeps to the AddressFamily", func(ctx SpecContext) {
		target, config, err := load(ctx, "User me\nAddressFamily inet6", "127.0.0.1")
		Expect(err).NotTo(HaveOccurred())
		Expect(sshtarget.Dial(ctx, target, config)).Error().To(MatchError(ContainSubstring("no suitable address")))
	})

	It("logs in through a jump host, and leaves known_hosts fit for ssh", Label("real", "namespaces"), func(ctx SpecContext) {
		network, err := sandbox.NewNetwork()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(network.Close)
		var config string
		for _, name := range []string{"jump", "web"} {
			host, err := sandbox.StartHost(ctx, sandbox.HostOptions{Name: name, Networks: []*sandbox.Network{network}})
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(host.Close)
			ip, port, _ := net.SplitHostPort(host.Addr())
			config += fmt.Sprintf("Host %s\n HostName %s\n Port %s\n User %s\n IdentityFile %s\n", name, ip, port, host.User, save(name, string(host.PrivateKey)))
		}
		config += " ProxyJump jump\nHost *\n BatchMode yes\n UserKnownHostsFile " + save("known_hosts", "") + "\n"

		target, c, err := load(ctx, config, "web")
		Expect(err).NotTo(HaveOccurred())
		Expect(sshtarget.Dial(ctx, target, c)).Error().To(MatchError(sshtarget.ErrHostKeyMismatch))

		target, c, err = load(ctx, config+" StrictHostKeyChecking accept-new", "web")
		Expect(err).NotTo(HaveOccurred())
		conn, err := sshtarget.Dial(ctx, target, c)
		Expect(err).NotTo(HaveOccurred())
		Expect(conn.HostKey().Type()).To(Equal(ssh.KeyAlgoED25519))
		Expect(conn.Close()).To(Succeed())

		Expect(openSSH(ctx, "ssh", "-F", save("config", config+" StrictHostKeyChecking yes"), "web", "echo in")).To(Equal("in\n"))
	})
})
