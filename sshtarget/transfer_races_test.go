package sshtarget_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing/fstest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// meddledFile calls meddle after each read, which is of 1 KiB at most.
type meddledFile struct {
	*os.File
	meddle func()
}

func (f meddledFile) Read(p []byte) (int, error) {
	defer f.meddle()
	return f.File.Read(p[:min(len(p), 1<<10)])
}

// meddledFS is a directory whose file "f" is a meddledFile.
type meddledFS struct {
	dir    string
	meddle func()
}

func (m meddledFS) Open(name string) (fs.File, error) {
	file, err := os.Open(filepath.Join(m.dir, name))
	if name != "f" {
		return file, err
	}
	return meddledFile{file, m.meddle}, err
}

// lateSource calls before ahead of each read.
type lateSource struct {
	source io.Reader
	before func()
}

func (s lateSource) Read(p []byte) (int, error) {
	s.before()
	return s.source.Read(p)
}

// slowStream is a reader and writer that cancels its transfer and then takes its time.
type slowStream struct {
	cancel func()
	busy   atomic.Bool
	calls  atomic.Int32
}

func (s *slowStream) Read(p []byte) (int, error) { return s.Write(p[:1]) }

func (s *slowStream) Write(p []byte) (int, error) {
	s.calls.Add(1)
	s.busy.Store(true)
	defer s.busy.Store(false)
	s.cancel()
	time.Sleep(250 * time.Millisecond)
	return len(p), nil
}

var _ = Describe("A transfer", Label("real", "namespaces"), func() {
	var (
		host *sandbox.Host
		conn *sshtarget.Conn
	)
	BeforeEach(func(ctx context.Context) {
		host = startHost(ctx, sandbox.HostOptions{})
		conn = connect(ctx, host)
		inspect(ctx, host, "mkdir -m 777 d; printf old >d/f")
	})
	changed := MatchError(ContainSubstring("changed while it was read"))
	// replace puts a script in the place of one of the machine's programs.
	replace := func(program, script string) {
		GinkgoHelper()
		Expect(host.WriteFile("/usr/local/bin/"+program, []byte("#!/bin/sh\n"+script+"\n"), 0o755)).To(Succeed())
	}

	DescribeTable("of a local file that changes", func(ctx context.Context, age time.Duration, change func(name string, size int) error, fails bool) {
		for _, size := range []int{5 << 10, 300 << 10} { // in an archive, and alone
			dir := GinkgoT().TempDir()
			name, modified := dir+"/f", time.Now().Add(-age)
			source := func() meddledFS {
				Expect(os.WriteFile(name, noise(1, size), 0o600)).To(Succeed())
				Expect(os.Chtimes(name, modified, modified)).To(Succeed())
				return meddledFS{dir, sync.OnceFunc(func() {
					defer GinkgoRecover()
					Expect(change(name, size)).To(Succeed())
					if age == 0 { // as within one tick of the clock
						Expect(os.Chtimes(name, modified, modified)).To(Succeed())
					}
				})}
			}
			want, outcome := noise(1, size), Succeed()
			if fails {
				want, outcome = []byte("old"), changed
			}
			modified = time.Now().Add(-age)
			_, err := conn.Sync(ctx, source(), "d", sshtarget.SyncOptions{})
			Expect(err).To(outcome)
			Expect(host.ReadFile(home + "/d/f")).To(Equal(want))

			modified = time.Now().Add(-age)
			file, err := source().Open("f")
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(file.Close)
			Expect(conn.WriteFile(ctx, "d/f", file, 0o600)).To(outcome)
			Expect(host.ReadFile(home + "/d/f")).To(Equal(want))
		}
	},
		Entry("fails if it is rewritten", patience, time.Hour, func(name string, size int) error { return os.WriteFile(name, noise(2, size), 0o600) }, true),
		Entry("fails if that leaves its time", patience, time.Duration(0), func(name string, size int) error { return os.WriteFile(name, noise(2, size), 0o600) }, true),
		Entry("fails if it shrinks", patience, time.Hour, func(name string, _ int) error { return os.Truncate(name, 2000) }, true),
		Entry("fails if it grows", patience, time.Hour, func(name string, size int) error { return os.Truncate(name, int64(size)+1) }, true),
		Entry("goes on if it is only touched", patience, time.Hour, func(name string, _ int) error { return os.Chtimes(name, time.Now(), time.Now()) }, false),
		Entry("sends the old version if it is unlinked", patience, time.Hour, func(name string, _ int) error { return os.Remove(name) }, false),
	)

	It("takes a file whose content is made as it is read", patience, func(ctx context.Context) {
		file, err := os.Open("/proc/sys/kernel/random/uuid")
		Expect(err).NotTo(HaveOccurred())
		defer file.Close()
		Expect(conn.WriteFile(ctx, "f", file, 0o600)).To(Succeed())
		Expect(conn.ReadFile(ctx, "/proc/sys/kernel/random/uuid")).To(HaveLen(37))
	})

	Context("of a remote file that changes", func() {
		data := noise(1, 12<<20) // more than can be on its way
		BeforeEach(func() { Expect(host.WriteFile(home+"/d/f", data, 0o644)).To(Succeed()) })
		const rewrite = "dd if=/dev/zero of=d/f bs=1M count=12 conv=notrunc"

		DescribeTable("in Download", func(ctx context.Context, change string, outcome OmegaMatcher) {
			var got bytes.Buffer
			meddle := sync.OnceFunc(func() { _, _ = host.Run(ctx, "cd "+home+"; "+change) })
			err := conn.Download(ctx, "d/f", writerFunc(func(p []byte) (int, error) {
				meddle()
				return got.Write(p)
			}))
			Expect(err).To(outcome)
			Expect(bytes.HasPrefix(got.Bytes(), data)).To(Equal(err == nil))
		},
			Entry("fails if it is rewritten", patience, rewrite, changed),
			Entry("fails if it is emptied", patience, ": >d/f", changed),
			Entry("goes on if it is appended to", patience, "echo more >>d/f", Succeed()),
			Entry("gives the old version if it is replaced", patience, "echo new >g; mv g d/f", Succeed()),
		)

		It("leaves the local file in DownloadTree", patience, func(ctx context.Context) {
			local := GinkgoT().TempDir()
			Expect(os.WriteFile(local+"/f", []byte("old"), 0o600)).To(Succeed())
			meddle := sync.OnceFunc(func() { inspect(ctx, host, rewrite) })
			o := sshtarget.DownloadOptions{Progress: func(int64, int64) { meddle() }}
			Expect(conn.DownloadTree(ctx, "d", local, o)).To(changed)
			Expect(fs.Glob(os.DirFS(local), "*")).To(ConsistOf("f"))
			Expect(os.ReadFile(local + "/f")).To(HaveLen(3))
		})

		DescribeTable("goes on in DownloadTree if it is a log that grows", func(ctx context.Context, name string) {
			local := GinkgoT().TempDir()
			inspect(ctx, host, `mv d/f "d/$1"`, name)
			meddle := sync.OnceFunc(func() { inspect(ctx, host, `echo more >>"d/$1"; touch d/next.log`, name) })
			o := sshtarget.DownloadOptions{Progress: func(int64, int64) { meddle() }}
			Expect(conn.DownloadTree(ctx, "d", local, o)).To(Succeed())
			got, err := os.ReadFile(local + "/" + name)
			Expect(err).NotTo(HaveOccurred())
			Expect(bytes.Equal(got, data)).To(BeTrue())
		},
			Entry("with a plain name", patience, "kubelet.log"),
			Entry("with a name that tar escapes", patience, "12:00 \\ \"ü\"\n.log"),
		)
	})

	It("fails if its stream ends early and the exit status is 0", patience, func(ctx context.Context) {
		replace("cat", "/bin/cat | head -c 2")
		Expect(conn.ReadFile(ctx, "d/f")).Error().To(MatchError(io.ErrUnexpectedEOF))
		for _, length := range []int{0, 512, 1025, 1536} {
			replace("tar", fmt.Sprintf(`/bin/tar "$@" | head -c %d`, length))
			Expect(conn.DownloadTree(ctx, "d", GinkgoT().TempDir(), sshtarget.DownloadOptions{})).To(MatchError(io.ErrUnexpectedEOF))
		}
		replace("dd", `/bin/dd "$@"; timeout 0.5 /bin/cat >/dev/null; exit 0`) // the calls after the data are lost
		Expect(conn.WriteFile(ctx, "d/f", strings.NewReader("new"), 0o600)).To(MatchError(ContainSubstring("ended early")))
	})

	It("fails if the SFTP server ends in a file", patience, func(ctx context.Context) {
		file, err := conn.FS(ctx, "d").Open("f")
		Expect(err).NotTo(HaveOccurred())
		defer file.Close()
		inspect(ctx, host, `kill $(grep -lx sftp-server /proc/[0-9]*/comm | cut -d/ -f3)`)
		Eventually(commandLines(ctx, host)).ShouldNot(ContainElement(ContainSubstring("sftp-server")))
		_, err = io.ReadAll(file)
		Expect(err).To(And(MatchError(sshtarget.ErrConnectionLost), Not(MatchError(io.EOF))))
	})

	DescribeTable("that is cancelled has let go of", func(ctx context.Context, transfer func(context.Context, *slowStream) error) {
		Expect(host.WriteFile(home+"/d/f", noise(1, 8<<20), 0o644)).To(Succeed())
		ctx, cancel := context.WithCancel(ctx)
		stream := &slowStream{cancel: cancel}
		Expect(transfer(ctx, stream)).To(MatchError(context.Canceled))
		Expect(stream.busy.Load()).To(BeFalse())
		Consistently(stream.calls.Load).Should(Equal(stream.calls.Load()))
	},
		Entry("the reader", patience, func(ctx context.Context, s *slowStream) error { return conn.WriteFile(ctx, "f", s, 0o600) }),
		Entry("the writer", patience, func(ctx context.Context, s *slowStream) error { return conn.Download(ctx, "d/f", s) }),
		Entry("Progress", patience, func(ctx context.Context, s *slowStream) error {
			return conn.Upload(ctx, "f", bytes.NewReader(noise(1, 8<<20)), sshtarget.UploadOptions{Progress: func(int64, int64) { _, _ = s.Write(nil) }})
		}),
		Entry("OnChange", patience, func(ctx context.Context, s *slowStream) error {
			_, err := conn.Sync(ctx, fstest.MapFS{"a": textFile("1")}, "e", sshtarget.SyncOptions{OnChange: func(sshtarget.Change) { _, _ = s.Write(nil) }})
			return err
		}),
	)

	DescribeTable("that has failed on a stalled link does not undo the next write when its data arrives", func(ctx context.Context, write func(ctx context.Context, conn *sshtarget.Conn, stall func()) error) {
		proxy := newProxy()
		conn := connect(ctx, host, via(&switchable{first: proxy}), keepAlive(500*time.Millisecond))
		Expect(write(ctx, conn, proxy.Silence)).To(MatchError(sshtarget.ErrConnectionLost))
		Expect(conn.WriteFile(ctx, "d/f", strings.NewReader("new"), 0o600)).To(Succeed())
		proxy.Resume()
		Eventually(commandLines(ctx, host)).ShouldNot(ContainElement(ContainSubstring("#files")))
		Expect(host.ReadFile(home + "/d/f")).To(BeEquivalentTo("new"))
	},
		Entry("WriteFile", patience, func(ctx context.Context, conn *sshtarget.Conn, stall func()) error {
			return conn.WriteFile(ctx, "d/f", lateSource{strings.NewReader("outdated"), stall}, 0o600)
		}),
		Entry("Sync", patience, func(ctx context.Context, conn *sshtarget.Conn, stall func()) error {
			_, err := conn.Sync(ctx, fstest.MapFS{"f": textFile("outdated")}, "d", sshtarget.SyncOptions{OnChange: func(sshtarget.Change) { stall() }})
			return err
		}),
	)

	It("removes another machine's unfinished upload in a shared directory only when it is a day old", patience, func(ctx context.Context) {
		const live, old, notOurs = ".gardenboot-99999-7-b0123abcd5", ".gardenboot-99998-7-b0123abcd5", ".gardenboot-my-notes"
		const ofLastRelease = ".gardenboot-99997-7"
		inspect(ctx, host, `cd d; mkdir -m 777 "$@"; touch -d '25 hours ago' "$1" "$2"`, old, notOurs, live, ofLastRelease)
		Expect(conn.Sync(ctx, fstest.MapFS{"f": textFile("new"), notOurs: {Mode: fs.ModeDir}}, "d", sshtarget.SyncOptions{})).To(HaveField("Written", 1))
		Expect(strings.Fields(inspect(ctx, host, "ls -A d"))).To(ConsistOf("f", live, notOurs, ofLastRelease))
		Expect(conn.Sync(ctx, fstest.MapFS{}, "d", sshtarget.SyncOptions{Delete: true, DryRun: true})).To(HaveField("Deleted", 1))
	})

	It("accepts that a surplus directory has gone meanwhile, but not that it was filled", patience, func(ctx context.Context) {
		mirrorAfter := func(script string) error {
			inspect(ctx, host, "mkdir -p d/a d/b")
			meddle := sync.OnceFunc(func() { inspect(ctx, host, script) })
			_, err := conn.Sync(ctx, fstest.MapFS{}, "d", sshtarget.SyncOptions{Delete: true, OnChange: func(sshtarget.Change) { meddle() }})
			return err
		}
		inspect(ctx, host, "chown gardener d")
		Expect(mirrorAfter("rmdir d/b")).To(Succeed())
		Expect(inspect(ctx, host, "ls -A d")).To(BeEmpty())
		Expect(mirrorAfter("touch d/b/new")).To(MatchError(ContainSubstring("not empty")))
	})

	Context("beside another Sync", func() {
		first := fstest.MapFS{"both": textFile("1"), "first": textFile("1")}
		second := fstest.MapFS{"both": textFile("2"), "second": textFile("2")}
		mirror := sshtarget.SyncOptions{Delete: true}
		// paused starts a Sync of first, and returns when that has compared the trees.
		paused := func(ctx context.Context, dir string, o sshtarget.SyncOptions) (resume func() error) {
			compared, resumed := make(chan struct{}), make(chan struct{})
			pause := sync.OnceFunc(func() { close(compared); <-resumed })
			o.OnChange = func(sshtarget.Change) { pause() }
			result := inBackground(func() error { _, err := conn.Sync(ctx, first, dir, o); return err })
			Eventually(compared).Should(BeClosed())
			return func() error { close(resumed); return <-result }
		}

		It("waits for its turn, unless it is a dry run", patience, func(ctx context.Context) {
			resume, other := paused(ctx, "d", mirror), connect(ctx, host)
			Expect(other.Sync(ctx, second, "d", sshtarget.SyncOptions{DryRun: true})).To(HaveField("Written", 2))
			result := inBackground(func() error { _, err := other.Sync(ctx, second, home+"/d", mirror); return err })
			Eventually(commandLines(ctx, host)).Should(ContainElement("sleep 0.05"))
			Expect(resume()).To(Succeed())
			Eventually(result).Should(Receive(Succeed()))
			Expect(inspect(ctx, host, "cd d; grep -r . | sort")).To(Equal("both:2\nsecond:2\n"))
		})

		DescribeTable("leaves nothing waiting when it is cancelled", func(ctx context.Context, o sandbox.HostOptions) {
			host = startHost(ctx, o)
			conn = connect(ctx, host)
			inspect(ctx, host, "mkdir -m 777 d")
			resume, other := paused(ctx, "d", mirror), connect(ctx, host).Sudo()
			waiting, cancel := context.WithCancel(ctx)
			result := inBackground(func() error { _, err := other.Sync(waiting, second, "d", mirror); return err })
			Eventually(commandLines(ctx, host)).Should(ContainElement("sleep 0.05"))
			cancel()
			Eventually(result).Should(Receive(MatchError(context.Canceled)))
			Eventually(commandLines(ctx, host), "10s").Should(WithTransform(func(lines []string) int {
				return len(slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, "#files") }))
			}, Equal(1)))
			Expect(other.Command("true").Run(ctx)).To(Succeed())
			Expect(resume()).To(Succeed())
		},
			Entry("on OpenSSH", patience, sandbox.HostOptions{Settings: []string{"MaxSessions 2"}}),
			Entry("on Dropbear", Label("root"), patience, sandbox.HostOptions{Dropbear: true}),
		)

		It("waits for one that has made the directory meanwhile, and tells each change once", patience, func(ctx context.Context) {
			var told []string
			other := connect(ctx, host)
			compared, proceed := make(chan struct{}), make(chan struct{})
			pause := sync.OnceFunc(func() { close(compared); <-proceed })
			o := sshtarget.SyncOptions{OnChange: func(c sshtarget.Change) { told = append(told, string(c.Kind)+" "+c.Path); pause() }}
			result := inBackground(func() error { _, err := other.Sync(ctx, second, "new", o); return err })
			Eventually(compared).Should(BeClosed())
			inspect(ctx, host, "mkdir -m 777 new")
			resume := paused(ctx, "new", sshtarget.SyncOptions{})
			close(proceed)
			Eventually(commandLines(ctx, host)).Should(ContainElement("sleep 0.05"))
			Expect(resume()).To(Succeed())
			Eventually(result).Should(Receive(Succeed()))
			Expect(inspect(ctx, host, "cd new; grep -r . | sort")).To(Equal("both:2\nfirst:1\nsecond:2\n"))
			Expect(told).To(Equal([]string{"create .", "create both", "create second", "update both"}))
		})

		It("takes over from one that is stuck in the middle of a file", patience, func(ctx context.Context) {
			proxy := newProxy()
			stuck := connect(ctx, host, via(proxy))
			inspect(ctx, host, "ln -s /bin/true /usr/local/bin/sleep")
			proxy.SetRate(1 << 20)
			inBackground(func() error {
				_, err := stuck.Sync(ctx, fstest.MapFS{"large": {Data: noise(1, 16<<20)}}, "d", sshtarget.SyncOptions{})
				return err
			})
			Eventually(func() string { return inspect(ctx, host, "find d -name large") }).ShouldNot(BeEmpty())
			proxy.Silence()
			waiting, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			Expect(conn.Sync(waiting, second, "d", mirror)).To(HaveField("Written", 2))
		})

		It("comes after one that makes the directory first, or fails if it would delete", patience, func(ctx context.Context) {
			resume, resumeMirror := paused(ctx, "new", sshtarget.SyncOptions{}), paused(ctx, "new", mirror)
			Expect(conn.Sync(ctx, second, "new", mirror)).To(HaveField("Written", 2))
			Expect(resumeMirror()).To(MatchError(ContainSubstring("made it meanwhile")))
			Expect(inspect(ctx, host, "cd new; grep -r . | sort")).To(Equal("both:2\nsecond:2\n"))
			Expect(resume()).To(Succeed())
			Expect(inspect(ctx, host, "cd new; grep -r . | sort")).To(Equal("both:1\nfirst:1\nsecond:2\n"))
		})

		DescribeTable("takes over from one that stays idle", func(ctx context.Context, sudo bool) {
			if sudo {
				conn = conn.Sudo()
			}
			inspect(ctx, host, "ln -s /bin/true /usr/local/bin/sleep")
			resume := paused(ctx, "d", mirror)
			Expect(conn.Sync(ctx, second, "d", mirror)).To(HaveField("Written", 2))
			Expect(resume()).To(MatchError(ContainSubstring("took the directory over")))
			Expect(inspect(ctx, host, "cd d; grep -r . | sort")).To(Equal("both:2\nsecond:2\n"))
		},
			Entry("as the login", patience, false), Entry("under sudo", Label("root"), patience, true),
		)

		It("leaves another program's lock alone, and works without flock", patience, func(ctx context.Context) {
			inspect(ctx, host, "exec 9<d; flock 9; /bin/sleep 602 >/dev/null 2>&1 & ln -s /bin/true /usr/local/bin/sleep")
			Expect(conn.Sudo().Sync(ctx, second, "d", mirror)).Error().To(MatchError(ContainSubstring("keeps it locked")))
			Expect(commandLines(ctx, host)()).To(ContainElement("/bin/sleep 602"))
			inspect(ctx, host, "rm /usr/bin/flock")
			Expect(conn.Sync(ctx, second, "d", mirror)).To(HaveField("Written", 2))
		})
	})
})
