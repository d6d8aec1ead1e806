package sshtarget_test

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("Reading", Label("real", "namespaces"), func() {
	var (
		host  *sandbox.Host
		proxy *faultproxy.Proxy
		conn  *sshtarget.Conn
	)
	data := noise(1, 3<<20+11)
	start := func(ctx context.Context, o sandbox.HostOptions) {
		GinkgoHelper()
		host, proxy = startHost(ctx, o), newProxy()
		conn = connect(ctx, host, via(proxy))
		Expect(host.WriteFile(home+"/large", data, 0o644)).To(Succeed())
		inspect(ctx, host, "mkdir -p d/sub d/empty; echo a >d/a; echo b >d/sub/b; ln -s a d/link; mkfifo pipe; echo secret >/root/f")
	}
	isData := WithTransform(func(got []byte) bool { return bytes.Equal(got, data) }, BeTrue())

	It("gives an FS that passes fstest", patience, func(ctx context.Context) {
		start(ctx, sandbox.HostOptions{})
		Expect(fstest.TestFS(conn.FS(ctx, "d"), "a", "sub/b", "empty", "link")).To(Succeed())
	})

	DescribeTable("works", func(ctx context.Context, o sandbox.HostOptions, sudo bool) {
		start(ctx, o)
		if sudo {
			conn = conn.Sudo()
		}
		Expect(fs.ReadFile(conn.FS(ctx, "."), "large")).To(isData)
		Expect(conn.ReadFile(ctx, "large")).To(isData)
	},
		Entry("with sftp-server in another directory", patience, sandbox.HostOptions{SFTPServer: "/usr/libexec/openssh/sftp-server"}, true),
		Entry("with only the built-in server", patience, sandbox.HostOptions{NoSFTP: true, Settings: []string{"Subsystem sftp internal-sftp"}}, false),
		Entry("with one session for all", patience, sandbox.HostOptions{Settings: []string{"MaxSessions 2"}}, false),
	)

	It("needs no subsystem, and no SFTP at all but for FS", patience, func(ctx context.Context) {
		start(ctx, sandbox.HostOptions{NoSFTP: true})
		Expect(conn.Sync(ctx, fstest.MapFS{"f": {Data: data}}, "e", sshtarget.SyncOptions{})).To(HaveField("Written", 1))
		Expect(conn.ReadFile(ctx, "e/f")).To(isData)
		Expect(fs.Stat(conn.FS(ctx, "e"), "f")).Error().To(MatchError(ContainSubstring("install OpenSSH's sftp-server")))

		start(ctx, sandbox.HostOptions{})
		inspect(ctx, host, `grep -rli '^Subsystem' /etc/ssh | xargs sed -i '/^Subsystem/d'`)
		Expect(host.RestartSSH(ctx)).To(Succeed())
		Expect(fs.ReadFile(connect(ctx, host).FS(ctx, "."), "large")).To(isData)
	})

	It("is exact when the server answers reads short", patience, func(ctx context.Context) {
		start(ctx, sandbox.HostOptions{})
		// This file system answers a page at a time, and reports no size.
		want := inspect(ctx, host, "cut -c17- /proc/kallsyms | head -c 200000")
		Expect(want).To(HaveLen(200000))
		file, err := conn.Sudo().FS(ctx, "/proc").Open("kallsyms")
		Expect(err).NotTo(HaveOccurred())
		defer file.Close()
		got, err := io.ReadAll(io.LimitReader(file, 100000))
		Expect(err).NotTo(HaveOccurred())
		var cut []byte
		for line := range bytes.Lines(got) {
			cut = append(cut, line[min(16, len(line)):]...)
		}
		Expect(got).To(HaveLen(100000))
		Expect(want).To(HavePrefix(string(cut)))
	})

	It("says why a file cannot be read", Label("root"), patience, func(ctx context.Context) {
		start(ctx, sandbox.HostOptions{})
		inspect(ctx, host, "truncate -s 65M huge")
		viaFS := func(ctx context.Context, name string) ([]byte, error) {
			return fs.ReadFile(conn.FS(ctx, "/"), name[1:])
		}
		for _, read := range []func(context.Context, string) ([]byte, error){conn.ReadFile, viaFS} {
			Expect(read(ctx, "/missing")).Error().To(MatchError(fs.ErrNotExist))
			Expect(read(ctx, "/root/f")).Error().To(MatchError(fs.ErrPermission))
			Expect(read(ctx, home+"/pipe")).Error().To(MatchError(ContainSubstring("not a regular file")))
			Expect(read(ctx, home+"/huge")).Error().To(And(MatchError(sshtarget.ErrTooLarge), MatchError(ContainSubstring("Download"))))
		}
		Expect(conn.Sudo().ReadFile(ctx, "/root/f")).To(BeEquivalentTo("secret\n"))
	})

	It("never passes a cut off as the end of a file", patience, func(ctx context.Context) {
		start(ctx, sandbox.HostOptions{})
		view, local := conn.FS(ctx, "."), GinkgoT().TempDir()
		inspect(ctx, host, "cp large d")
		for _, read := range []func() error{
			func() error { _, err := conn.ReadFile(ctx, "large"); return err },
			func() error { _, err := fs.ReadFile(view, "large"); return err },
			func() error { return conn.DownloadTree(ctx, "d", local, sshtarget.DownloadOptions{}) },
		} {
			proxy.CutAfter(faultproxy.Down, 3<<20)
			Expect(read()).To(MatchError(sshtarget.ErrConnectionLost))
		}
		Expect(describeTree(os.DirFS(local))).NotTo(ContainElement(Or(ContainSubstring("large"), ContainSubstring(".gardenboot"))))
		Expect(fs.ReadFile(view, "large")).To(isData)
	})

	It("ends a listing that never does", patience, func(ctx context.Context) {
		start(ctx, sandbox.HostOptions{})
		Expect(host.WriteFile("/usr/bin/stat", []byte("#!/bin/sh\nexec yes\n"), 0o755)).To(Succeed())
		Expect(conn.Sync(ctx, fstest.MapFS{}, "d", sshtarget.SyncOptions{})).Error().To(MatchError(sshtarget.ErrTooLarge))
	})

	It("refuses to hold a directory of any size", patience, func(ctx context.Context) {
		start(ctx, sandbox.HostOptions{})
		inspect(ctx, host, "mkdir many; mount -t tmpfs many many; cd many; seq -f %0255.0f 120000 | xargs touch")
		view := conn.FS(ctx, ".")
		Expect(fs.ReadDir(view, "many")).Error().To(And(MatchError(sshtarget.ErrTooLarge), MatchError(ContainSubstring("DownloadTree"))))
		Expect(fs.ReadDir(view, "d/sub")).To(HaveLen(1))
	})

	It("stops with the view's context, on a silent link too", patience, func(ctx context.Context) {
		start(ctx, sandbox.HostOptions{})
		viewing, cancel := context.WithCancel(ctx)
		file, err := conn.FS(viewing, ".").Open("large")
		Expect(err).NotTo(HaveOccurred())
		proxy.Silence()
		result := inBackground(func() error { _, err := io.ReadAll(file); return err })
		cancel()
		Eventually(result).Should(Receive(MatchError(context.Canceled)))
		Expect(file.Close()).To(Succeed())
	})

	Describe("a tree", func() {
		BeforeEach(func(ctx context.Context) { start(ctx, sandbox.HostOptions{}) })

		It("takes hard links, and leaves out what Filter rejects", patience, func(ctx context.Context) {
			inspect(ctx, host, "ln d/a d/hard; mkfifo d/sub/pipe")
			local, done := GinkgoT().TempDir()+"/new", int64(0)
			Expect(conn.DownloadTree(ctx, "d", local, sshtarget.DownloadOptions{
				Filter:   func(name string, _ fs.DirEntry) bool { return name != "sub" },
				Progress: func(d, _ int64) { done = d },
			})).To(Succeed())
			Expect(fs.Glob(os.DirFS(local), "*")).To(ConsistOf("a", "empty", "hard", "link"))
			Expect(os.ReadFile(local + "/hard")).To(BeEquivalentTo("a\n"))
			Expect(done).To(BeEquivalentTo(2))
		})

		It("takes a second name of a symbolic link", patience, func(ctx context.Context) {
			inspect(ctx, host, "ln -P d/link d/twin")
			local := GinkgoT().TempDir()
			Expect(conn.DownloadTree(ctx, "d", local, sshtarget.DownloadOptions{})).To(Succeed())
			Expect(os.Readlink(local + "/link")).To(Equal("a"))
			Expect(os.Readlink(local + "/twin")).To(Equal("a"))
		})

		It("does not pass a local file off as a hard link's rejected first name", patience, func(ctx context.Context) {
			inspect(ctx, host, "mkdir two; echo new >two/a; ln two/a two/b")
			local, seen := GinkgoT().TempDir(), 0
			for _, name := range []string{"/a", "/b"} {
				Expect(os.WriteFile(local+name, []byte("stale"), 0o600)).To(Succeed())
			}
			o := sshtarget.DownloadOptions{Filter: func(string, fs.DirEntry) bool { seen++; return seen > 1 }}
			Expect(conn.DownloadTree(ctx, "two", local, o)).To(MatchError(ContainSubstring("take both or neither")))
		})

		DescribeTable("writes nothing outside", func(ctx context.Context, preparation, text string) {
			inspect(ctx, host, preparation)
			outer := GinkgoT().TempDir()
			Expect(conn.DownloadTree(ctx, "d", outer+"/in", sshtarget.DownloadOptions{})).To(MatchError(ContainSubstring(text)))
			Expect(fs.Glob(os.DirFS(outer), "*")).To(Or(BeEmpty(), ConsistOf("in")))
			Expect(outer + "/in/out").NotTo(BeAnExistingFile())
		},
			Entry("for a missing directory", patience, "rm -r d", "on host"),
			Entry("for a link that leaves", patience, "ln -s .. d/out", "leads out of the tree"),
			Entry("for a name that leaves", patience,
				`tar -cPf /opt/evil.tar d/a --transform 's,.*,../escaped,'; rm /usr/bin/tar
				printf '#!/bin/sh\ncat /opt/evil.tar' >/usr/bin/tar; chmod 755 /usr/bin/tar`, "cannot be stored"),
		)
	})
})
