package sshtarget_test

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// faultyConn has the faults that a proxy cannot cause at a chosen moment.
type faultyConn struct {
	net.Conn
	brokenPipe atomic.Bool // writes fail, and reads only a while after
	garbled    atomic.Bool // each read has a wrong bit
	stalled    atomic.Bool // writes block until Close
	life       context.Context
	end        context.CancelFunc
}

func (c *faultyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && c.garbled.Load() {
		p[n-1] ^= 1
	}
	return n, err
}

func (c *faultyConn) Write(p []byte) (int, error) {
	if c.brokenPipe.Load() {
		time.AfterFunc(200*time.Millisecond, func() { _ = c.Close() })
		return 0, syscall.EPIPE
	}
	if c.stalled.Load() {
		<-c.life.Done()
	}
	return c.Conn.Write(p)
}

func (c *faultyConn) Close() error {
	c.end()
	return c.Conn.Close()
}

var _ = Describe("The end of a tunnel's stream", Label("real"), func() {
	var (
		host  *sandbox.Host
		proxy *faultproxy.Proxy
		conn  *sshtarget.Conn
		link  atomic.Pointer[faultyConn] // the latest
	)
	BeforeEach(func(ctx SpecContext) {
		host, proxy = startHost(ctx, sandbox.HostOptions{}), newProxy()
		conn = connect(ctx, host, via(dialerFunc(func(ctx context.Context, network, addr string) (net.Conn, error) {
			plain, err := proxy.DialContext(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			faulty := &faultyConn{Conn: plain}
			faulty.life, faulty.end = context.WithCancel(context.Background())
			link.Store(faulty)
			return faulty, nil
		})))
	})

	// readAfter causes a fault on an open tunnel, and only then lets the service speak:
	// a fault during the dial would merely cause a second dial.
	readAfter := func(ctx context.Context, fault func(), speak func(net.Conn)) ([]byte, error) {
		caused := make(chan struct{})
		tunnel := tunnelTo(ctx, conn, serviceOn(host, func(c net.Conn) {
			select {
			case <-caused:
				speak(c)
			case <-ctx.Done():
			}
		}))
		fault()
		close(caused)
		defer context.AfterFunc(ctx, func() { _ = tunnel.Close() })()
		return io.ReadAll(tunnel)
	}
	sending := func(size int) func(net.Conn) {
		return func(c net.Conn) { _, _ = c.Write(make([]byte, size)) }
	}
	expectLoss := func(data []byte, err error) {
		GinkgoHelper()
		Expect(err).To(MatchError(sshtarget.ErrConnectionLost), "after %d bytes", len(data))
	}

	It("is not feigned by a cut", func(ctx SpecContext) {
		for range 5 {
			expectLoss(readAfter(ctx, func() { proxy.CutAfter(faultproxy.Down, 100_000) }, sending(1<<20)))
		}
	}, patience)

	It("is not feigned by a cut that a write meets first", func(ctx SpecContext) {
		// Reading makes the tunnel write window updates.
		expectLoss(readAfter(ctx, func() { link.Load().brokenPipe.Store(true) }, sending(8<<20)))
	}, patience)

	It("is not feigned by a garbled packet", func(ctx SpecContext) {
		for range 40 { // the SSH library's report of it is a race
			expectLoss(readAfter(ctx, func() { link.Load().garbled.Store(true) }, func(c net.Conn) {
				sending(1)(c)
				_, _ = io.Copy(io.Discard, c)
			}))
		}
	}, patience)

	It("arrives while the link's writes are stalled", func(ctx SpecContext) {
		Expect(readAfter(ctx, func() { link.Load().stalled.Store(true) }, sending(5))).To(HaveLen(5))
	}, patience)
})
