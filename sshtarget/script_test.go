package sshtarget_test

import (
	"context"
	"io/fs"
	"strings"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// expectEverythingWorks tries each kind of session.
func expectEverythingWorks(ctx context.Context, conn *sshtarget.Conn, dir string) {
	GinkgoHelper()
	Expect(conn.Command("echo", "only this").Output(ctx)).To(BeEquivalentTo("only this\n"))
	Expect(exitOf(conn.Shell("exit 1").Run(ctx)).Stderr).To(BeEmpty())
	Expect(conn.WriteFile(ctx, dir+"/a", strings.NewReader("written"), 0o600)).To(Succeed())
	Expect(conn.Sync(ctx, fstest.MapFS{"b": {Data: []byte("synced")}}, dir, sshtarget.SyncOptions{})).To(HaveField("Written", 1))
	Expect(conn.ReadFile(ctx, dir+"/b")).To(BeEquivalentTo("synced"))
	Expect(fs.ReadFile(conn.FS(ctx, dir), "a")).To(BeEquivalentTo("written"))
	job, err := conn.Shell("exit 5").Detach(ctx, "five")
	Expect(err).NotTo(HaveOccurred())
	Expect(exitOf(job.Wait(ctx)).Code).To(Equal(5))
}

// cutCharacters puts each byte that a shell treats apart behind the start of a
// character, where one that reads UTF-8 might take it for the rest.
func cutCharacters() (words []string) {
	for _, start := range []string{"\xc3", "\xe2\x82", "\xf0", "\xf0\x9f\x98"} {
		for _, next := range []string{"", "\x01", "\x7f", "\x01\x01", "\n", "'", `\`, " "} {
			words = append(words, start+next, start+next+"z")
		}
	}
	return words
}

var _ = Describe("Shells", Label("real", "namespaces"), func() {
	DescribeTableSubtree("return any arguments, Env and paths unchanged", func(shell, preparation string) {
		DescribeTable("run", func(ctx context.Context, sudo bool) {
			host := startHost(ctx, sandbox.HostOptions{Shell: shell})
			inspect(ctx, host, preparation)
			conn, r := connect(ctx, host), seeded()
			if sudo {
				conn = conn.Sudo()
			}
			for round := range 12 {
				args := make([]string, 1+r.IntN(30))
				for i := range args {
					args[i] = hostileWord(r)
				}
				if round < 2 {
					args = append(args, cutCharacters()...)
				}
				cmd := conn.Command("sh", append([]string{"-c", `printf '%s\0' "$V" "$@"`, "sh"}, args...)...)
				value := ""
				if round%2 == 1 { // with Env, the arguments travel on standard input
					value = hostileWord(r)
					cmd.Env = []string{"V=" + value}
				}
				Expect(cmd.Output(ctx)).To(BeEquivalentTo(value+"\x00"+strings.Join(args, "\x00")+"\x00"), "%q", args)

				name := args[0] + "d" + string(rune('A'+round)) + "/" + hostileWord(r) + "f" + hostileWord(r)
				Expect(conn.WriteFile(ctx, name, strings.NewReader(name), 0o644)).To(Succeed())
				Expect(host.ReadFile(home + "/" + name)).To(BeEquivalentTo(name))
			}
			Expect(inspect(ctx, host, "find . -name pwned")).To(BeEmpty())
			expectEverythingWorks(ctx, conn, "dir")
		},
			Entry("by the login", patience, false),
			Entry("under sudo", Label("root"), patience, true),
		)
	},
		Entry("bash", "bash", ""),
		Entry("fish", "fish", ""),
		Entry("tcsh", "tcsh", ""),
		Entry("with bash as sh, in a UTF-8 locale", "bash",
			`ln -sf bash /usr/bin/sh && ln -sf /usr/bin/bash /bin/sh; echo 'export LANG=C.UTF-8' >.bashrc`),
	)

	It("leave a greeting out", patience, func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{})
		inspect(ctx, host, `echo 'seq 3000; printf "no newline"; printf warning >&2' >.bashrc`)
		conn := connect(ctx, host)
		expectEverythingWorks(ctx, conn, "plain")
		expectEverythingWorks(ctx, conn.Sudo(), "/root/sudo")
	})

	It("run all of a script as root", Label("root"), patience, func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{})
		Expect(connect(ctx, host).Sudo().Shell("true && id -u >/root/f").Run(ctx)).To(Succeed())
		Expect(host.ReadFile("/root/f")).To(BeEquivalentTo("0\n"))
	})

	DescribeTable("name what keeps them from starting", func(ctx context.Context, o sandbox.HostOptions, text string) {
		root := connect(ctx, startHost(ctx, o)).Sudo()
		Expect(root.Command("true").Run(ctx)).To(MatchError(ContainSubstring(text)))
		Expect(root.WriteFile(ctx, "f", strings.NewReader("x"), 0o600)).To(MatchError(ContainSubstring(text)))
	},
		Entry("a password", Label("root"), patience, sandbox.HostOptions{Sudoers: "gardener ALL=(ALL) ALL\n"}, "sudo wants a password"),
		Entry("requiretty", Label("root"), patience, sandbox.HostOptions{Sudoers: "Defaults requiretty\ngardener ALL=(ALL) NOPASSWD:ALL\n"}, "turn requiretty off"),
		Entry("no sudo", patience, sandbox.HostOptions{NoSudo: true}, "sudo is missing"),
		Entry("a forced command", patience, sandbox.HostOptions{Settings: []string{"ForceCommand echo Log in as ubuntu"}}, "not started: Log in as ubuntu"),
	)

	It("quote a nologin file that sshd enforces only when a command starts", patience, func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{})
		inspect(ctx, host, "echo still booting >/run/nologin")
		Expect(connect(ctx, host).Command("true").Run(ctx)).To(MatchError(ContainSubstring("not started: still booting")))
	})

	It("need no sudo for a root login", Label("root"), patience, func(ctx context.Context) {
		expectEverythingWorks(ctx, connect(ctx, startHost(ctx, sandbox.HostOptions{NoSudo: true, RootLogin: true}), asUser("root")).Sudo(), "/root/d")
	})

	It("need no /tmp", patience, func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{})
		inspect(ctx, host, `mount -t tmpfs -o noexec,size=4k,nr_inodes=2 full /tmp && head -c 4096 /dev/zero >/tmp/filler && ! touch /tmp/more`)
		expectEverythingWorks(ctx, connect(ctx, host).Sudo(), "/root/d")
	})
})
