package sshtarget_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing/iotest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// onlyOnce lets one connection through.
type onlyOnce struct {
	sshtarget.Dialer
	used atomic.Bool
}

func (d *onlyOnce) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	if d.used.Swap(true) {
		return nil, errors.New("no further connection is allowed")
	}
	return d.Dialer.DialContext(ctx, network, addr)
}

var _ = Describe("WriteFile", Label("real", "namespaces"), func() {
	var (
		host  *sandbox.Host
		proxy *faultproxy.Proxy
		conn  *sshtarget.Conn
	)
	BeforeEach(func(ctx context.Context) {
		host, proxy = startHost(ctx, sandbox.HostOptions{}), newProxy()
		conn = connect(ctx, host, via(proxy))
		inspect(ctx, host, "printf old >f; chown gardener f; chmod 644 f")
	})
	expectContent := func(ctx context.Context, name string, want []byte) {
		GinkgoHelper()
		Expect(inspect(ctx, host, `sha256sum <"$1"`, name)).To(HavePrefix(fmt.Sprintf("%x", sha256.Sum256(want))))
	}
	expectOld := func(ctx context.Context) {
		GinkgoHelper()
		expectContent(ctx, "f", []byte("old"))
		Eventually(stagesOn(ctx, host)).Should(BeEmpty())
	}
	// halfWritten starts a write, and returns its source once a chunk has arrived.
	halfWritten := func(ctx context.Context, conn *sshtarget.Conn) (*io.PipeWriter, <-chan error) {
		GinkgoHelper()
		r, w := io.Pipe()
		DeferCleanup(w.Close)
		result := inBackground(func() error { return conn.WriteFile(ctx, "f", r, 0o600) })
		Expect(w.Write(noise(1, 2<<20))).To(Equal(2 << 20))
		Eventually(func() string { return inspect(ctx, host, "find . -size 2048k") }).ShouldNot(BeEmpty())
		return w, result
	}

	DescribeTable("writes a source of unknown size", func(ctx context.Context, size int) {
		data := noise(2, size)
		Expect(conn.WriteFile(ctx, "f", iotest.DataErrReader(bytes.NewReader(data)), 0o640)).To(Succeed())
		expectContent(ctx, "f", data)
		Expect(inspect(ctx, host, "stat -c %a f")).To(Equal("640\n"))
		Expect(stagesOn(ctx, host)()).To(BeEmpty())
	},
		Entry("empty", patience, 0), Entry("one byte", patience, 1), Entry("a chunk", patience, 2<<20), Entry("chunks and a byte", patience, 4<<20+1),
		Entry("a chunk and whole blocks", patience, 3<<20),
	)

	It("makes missing parents, leaves others, and sets owner and mode", Label("root"), patience, func(ctx context.Context) {
		inspect(ctx, host, "mkdir -m 711 /opt/a")
		var done, total int64
		o := sshtarget.UploadOptions{Mode: 0o750 | fs.ModeSetuid, Owner: "gardener", Group: "0", Progress: func(d, t int64) { done, total = d, t }}
		Expect(conn.Sudo().Upload(ctx, "/opt/a/b/c", strings.NewReader("12345"), o)).To(Succeed())
		Expect(inspect(ctx, host, "stat -c '%a %U:%G' /opt/a /opt/a/b /opt/a/b/c")).To(Equal("711 root:root\n755 root:root\n4750 gardener:root\n"))
		Expect([]int64{done, total}).To(Equal([]int64{5, 5}))
	})

	It("replaces a running executable, and a link without following it", patience, func(ctx context.Context) {
		inspect(ctx, host, "cp /bin/sleep tool; ./tool 600 >/dev/null 2>&1 & mkdir d; ln -s d link")
		Eventually(commandLines(ctx, host)).Should(ContainElement("./tool 600"))
		for _, name := range []string{"tool", "link"} {
			Expect(conn.Sudo().WriteFile(ctx, name, strings.NewReader("new"), 0o755)).To(Succeed())
			expectContent(ctx, name, []byte("new"))
		}
	})

	It("never lets others read a private file", patience, func(ctx context.Context) {
		w, result := halfWritten(ctx, conn)
		Expect(inspect(ctx, host, "stat -c %a .gardenboot-* .gardenboot-*/f")).To(Equal("700\n600\n"))
		expectContent(ctx, "f", []byte("old"))
		Expect(w.Close()).To(Succeed())
		Eventually(result).Should(Receive(Succeed()))
		Expect(inspect(ctx, host, "stat -c %a f")).To(Equal("600\n"))
	})

	DescribeTable("refuses", func(ctx context.Context, path string, o sshtarget.UploadOptions, want OmegaMatcher) {
		err := conn.Upload(ctx, path, strings.NewReader("new"), o)
		Expect(err).To(And(BeAssignableToTypeOf(&fs.PathError{}), want))
		expectOld(ctx)
	},
		Entry("no path", patience, "", sshtarget.UploadOptions{}, MatchError(fs.ErrInvalid)),
		Entry("a directory", patience, "/etc", sshtarget.UploadOptions{}, MatchError(ContainSubstring("not a regular file"))),
		Entry("a device", patience, "/dev/null", sshtarget.UploadOptions{}, MatchError(ContainSubstring("not a regular file"))),
		Entry("root's directory", Label("root"), patience, "/etc/f", sshtarget.UploadOptions{},
			And(MatchError(fs.ErrPermission), MatchError(sshtarget.ErrRemotePermission))),
		Entry("an unknown owner", Label("root"), patience, "f", sshtarget.UploadOptions{Owner: "nobody-here"}, MatchError(ContainSubstring("nobody-here"))),
	)

	DescribeTable("keeps the old file when the source fails", func(ctx context.Context, size int, failure error) {
		source := io.MultiReader(bytes.NewReader(noise(3, size)), iotest.ErrReader(failure))
		Expect(conn.WriteFile(ctx, "f", source, 0o600)).To(MatchError(failure))
		expectOld(ctx)
	},
		Entry("at once", patience, 0, errors.New("broken")),
		Entry("as a truncated download does", patience, 2<<20+5, io.ErrUnexpectedEOF),
	)

	DescribeTable("keeps the old file when the disk fills", func(ctx context.Context, size int) {
		inspect(ctx, host, "mkdir small; mount -t tmpfs -o size=2052k small small; printf old >small/f")
		Expect(conn.WriteFile(ctx, "small/f", bytes.NewReader(noise(4, size)), 0o600)).To(MatchError(ContainSubstring("No space left")))
		Expect(inspect(ctx, host, "ls -A small; cat small/f")).To(Equal("f\nold"))
	},
		Entry("early", patience, 12<<20), Entry("with the last byte", patience, 2<<20+1),
	)

	DescribeTable("keeps the old file when the link is cut", func(ctx context.Context, after int) {
		proxy.CutAfter(faultproxy.Up, int64(after))
		Expect(conn.WriteFile(ctx, "f", bytes.NewReader(noise(5, 4<<20)), 0o600)).To(MatchError(sshtarget.ErrConnectionLost))
		expectOld(ctx)
	},
		Entry("early", patience, 100<<10), Entry("in the last chunk", patience, 4<<20-1000),
	)

	It("keeps the old file when cancelled while the source blocks", patience, func(ctx context.Context) {
		writing, cancel := context.WithCancel(ctx)
		_, result := halfWritten(writing, conn)
		cancel()
		Eventually(result).Should(Receive(MatchError(context.Canceled)))
		expectOld(ctx)
	})

	It("removes what a killed writer left", patience, func(ctx context.Context) {
		w, result := halfWritten(ctx, connect(ctx, host))
		inspect(ctx, host, `set -- .gardenboot-*; pid=${1#*-}; kill -KILL "${pid%%-*}"`)
		Expect(w.Close()).To(Succeed())
		Eventually(result).Should(Receive(MatchError(ContainSubstring("KILL"))))
		Expect(stagesOn(ctx, host)()).NotTo(BeEmpty())
		Expect(conn.WriteFile(ctx, "g", strings.NewReader("next"), 0o600)).To(Succeed())
		expectOld(ctx)
	})

	It("removes what its own writer holds behind a silent link", patience, func(ctx context.Context) {
		conn := connect(ctx, host, via(&switchable{first: proxy}), keepAlive(500*time.Millisecond))
		_, result := halfWritten(ctx, conn)
		proxy.Silence()
		Eventually(result).Should(Receive(MatchError(sshtarget.ErrConnectionLost)))
		Expect(conn.WriteFile(ctx, "g", strings.NewReader("next"), 0o600)).To(Succeed())
		expectOld(ctx)
	})

	It("lets writers of one file run side by side", patience, func(ctx context.Context) {
		var writers sync.WaitGroup
		for i := range 8 {
			writers.Go(func() {
				defer GinkgoRecover()
				Expect(conn.WriteFile(ctx, "f", bytes.NewReader(bytes.Repeat([]byte{byte(i)}, 2<<20)), 0o600)).To(Succeed())
			})
		}
		writers.Wait()
		got, err := host.ReadFile(home + "/f")
		Expect(err).NotTo(HaveOccurred())
		Expect(bytes.Count(got, got[:1])).To(Equal(2 << 20))
	})

	Context("far away", func() {
		const size = 48<<20 + 7
		BeforeEach(func() { proxy.SetRoundTrip(100 * time.Millisecond) })

		It("spreads a large stream over more logins, in bounded memory", patience, func(ctx context.Context) {
			data := noise(6, size)
			before, peak := heapInUse(), uint64(0)
			o := sshtarget.UploadOptions{Progress: func(done, _ int64) {
				if done%(8<<20) == 0 {
					peak = max(peak, heapInUse())
				}
			}}
			Expect(conn.Sudo().Upload(ctx, "f", plain(bytes.NewReader(data)), o)).To(Succeed())
			expectContent(ctx, "f", data)
			Expect(proxy.Connections()).To(Equal(4))
			Expect(peak).To(BeNumerically("<", before+32<<20))
			Expect(conn.Close()).To(Succeed())
			Eventually(proxy.Open).Should(BeZero())
		})

		It("does with one login if told so", patience, func(ctx context.Context) {
			data := noise(7, 17<<20)
			single := connect(ctx, host, via(proxy), func(c *sshtarget.Config) { c.NoExtraLogins = true })
			before := proxy.Connections()
			Expect(single.WriteFile(ctx, "f", bytes.NewReader(data), 0o600)).To(Succeed())
			expectContent(ctx, "f", data)
			Expect(proxy.Connections()).To(Equal(before))
		})

		It("is only slower where no further login is allowed", patience, func(ctx context.Context) {
			data := noise(7, 17<<20)
			Expect(connect(ctx, host, via(&onlyOnce{Dialer: proxy})).WriteFile(ctx, "f", bytes.NewReader(data), 0o600)).To(Succeed())
			expectContent(ctx, "f", data)
		})

		It("keeps the old file when only the further logins are cut", patience, func(ctx context.Context) {
			further := newProxy()
			conn := connect(ctx, host, via(&switchable{first: proxy, later: further}))
			further.CutAfter(faultproxy.Up, 3<<20)
			Expect(conn.WriteFile(ctx, "f", bytes.NewReader(noise(8, size)), 0o600)).To(MatchError(sshtarget.ErrConnectionLost))
			expectOld(ctx)
		})
	})
})

// switchable sends the first connection one way, and later ones another or directly.
type switchable struct {
	first, later sshtarget.Dialer
	used         atomic.Bool
}

func (d *switchable) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	dialer := d.first
	if d.used.Swap(true) {
		dialer = cmp.Or[sshtarget.Dialer](d.later, &net.Dialer{})
	}
	return dialer.DialContext(ctx, network, addr)
}
