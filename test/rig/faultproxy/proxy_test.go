package faultproxy_test

import (
	"io"
	"net"
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
)

var _ = Describe("Proxy", func() {
	var (
		proxy    *faultproxy.Proxy
		upstream string
		conn     net.Conn
	)
	echo := func(conn net.Conn, size int, patience time.Duration) error {
		Expect(conn.SetDeadline(time.Now().Add(patience))).To(Succeed())
		if _, err := conn.Write(make([]byte, size)); err != nil {
			return err
		}
		_, err := io.ReadFull(conn, make([]byte, size))
		return err
	}

	BeforeEach(func(ctx SpecContext) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(listener.Close)
		go func() {
			for {
				c, err := listener.Accept()
				if err != nil {
					return
				}
				go func() {
					defer c.Close()
					_, _ = io.Copy(c, c)
				}()
			}
		}()
		upstream, proxy = listener.Addr().String(), faultproxy.New(nil)
		DeferCleanup(proxy.Close)
		conn, err = proxy.DialContext(ctx, "tcp", upstream)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Close)
	})

	It("carries data and a half-close, and counts", func() {
		Expect(io.WriteString(conn, "hello")).To(Equal(5))
		Expect(conn.(*net.TCPConn).CloseWrite()).To(Succeed())
		Expect(io.ReadAll(conn)).To(BeEquivalentTo("hello"))
		Expect(proxy.Bytes(faultproxy.Down)).To(BeEquivalentTo(5))
		Expect(proxy.Connections()).To(Equal(1))
		Eventually(proxy.Open, "10s").Should(BeZero())
	})

	It("delays by a round trip", func() {
		proxy.SetRoundTrip(100 * time.Millisecond)
		start := time.Now()
		Expect(echo(conn, 8<<20, time.Minute)).To(Succeed())
		Expect(time.Since(start)).To(BeNumerically(">=", 100*time.Millisecond))
	})

	It("limits the rate", func() {
		proxy.SetRate(100_000)
		start := time.Now()
		Expect(echo(conn, 10_000, time.Minute)).To(Succeed())
		Expect(time.Since(start)).To(BeNumerically(">=", 100*time.Millisecond))
	})

	It("cuts after the exact byte, and only once", func() {
		proxy.CutAfter(faultproxy.Down, 3)
		Expect(io.WriteString(conn, "hello")).To(Equal(5))
		Expect(io.ReadAll(conn)).To(BeEquivalentTo("hel"))

		addr, err := proxy.Listen(upstream)
		Expect(err).NotTo(HaveOccurred())
		next, err := net.Dial("tcp", addr)
		Expect(err).NotTo(HaveOccurred())
		defer next.Close()
		Expect(echo(next, 100, time.Minute)).To(Succeed())
	})

	It("holds data back while silent, and loses none", func() {
		proxy.Silence()
		Expect(echo(conn, 1, 100*time.Millisecond)).To(MatchError(os.ErrDeadlineExceeded))
		proxy.Resume()
		Expect(conn.SetDeadline(time.Now().Add(time.Minute))).To(Succeed())
		Expect(conn.Read(make([]byte, 9))).To(Equal(1))
	})

	It("forgets an idle connection without telling", func() {
		proxy.DropIdle(20 * time.Millisecond)
		time.Sleep(50 * time.Millisecond)
		Expect(echo(conn, 1, 100*time.Millisecond)).To(MatchError(os.ErrDeadlineExceeded))
	})
})
