package sshtarget_test

import (
	"context"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("Forward", Label("real"), func() {
	var local net.Listener
	BeforeEach(func() { local = onLoopback() })
	client := func() net.Conn {
		conn := orFail(net.Dial("tcp", local.Addr().String()))
		DeferCleanup(conn.Close)
		return conn
	}
	// An early reset may already meet the dial.
	firstByte := func() error {
		conn, err := net.Dial("tcp", local.Addr().String())
		if err != nil {
			return err
		}
		defer conn.Close()
		return <-awaitByte(conn)
	}

	It("carries connections, outlives a drop, and ends them all with its context", func(ctx SpecContext) {
		host, proxy := startHost(ctx, sandbox.HostOptions{}), newProxy()
		conn, echo := connect(ctx, host, via(proxy)), serviceOn(host, echoBack)
		forwarding, cancel := context.WithCancel(ctx)
		defer cancel()
		result := inBackground(func() error { return conn.Forward(forwarding, local, echo) })
		expectHalfClose(client())

		dropped := client()
		expectEcho(dropped)
		proxy.Cut()
		Eventually(awaitByte(dropped)).Should(Receive(MatchError(syscall.ECONNRESET)))

		open := client()
		expectEcho(open)
		cancel()
		Eventually(result, soon).Should(Receive(MatchError(context.Canceled)))
		Eventually(awaitByte(open), soon).Should(Receive(MatchError(syscall.ECONNRESET)))
		Expect(local.Accept()).Error().To(MatchError(net.ErrClosed))
	}, patience)

	It("delivers the rest of a whole stream to a client that reads late", func(ctx SpecContext) {
		const size = 256 << 10 // more than the client's buffer takes, and less than both
		host := startHost(ctx, sandbox.HostOptions{})
		conn, source := connect(ctx, host), serviceOn(host, func(c net.Conn) { _, _ = c.Write(make([]byte, size)) })
		watched := &closeWatcher{Listener: local, closed: make(chan struct{})}
		inBackground(func() error { return conn.Forward(ctx, watched, source) })
		reader := client()
		Expect(reader.(*net.TCPConn).CloseWrite()).To(Succeed())
		select {
		case <-watched.closed:
		case <-time.After(5 * time.Second): // a kernel with smaller buffers
		}
		Expect(io.Copy(io.Discard, reader)).To(BeEquivalentTo(size))
	}, patience)

	It("resets a client whose tunnel cannot be opened", func(ctx SpecContext) {
		host := startHost(ctx, sandbox.HostOptions{})
		conn, closed := connect(ctx, host), orFail(host.Listen("127.0.0.1:0"))
		Expect(closed.Close()).To(Succeed())
		inBackground(func() error { return conn.Forward(ctx, local, closed.Addr().String()) })
		Expect(firstByte()).To(MatchError(syscall.ECONNRESET))
	}, patience)

	It("stops when the server forbids it", func(ctx SpecContext) {
		conn := connect(ctx, startHost(ctx, sandbox.HostOptions{Settings: []string{"AllowTcpForwarding no"}}))
		result := inBackground(func() error { return conn.Forward(ctx, local, "127.0.0.1:6443") })
		Expect(firstByte()).To(MatchError(syscall.ECONNRESET))
		Eventually(result).Should(Receive(saying("AllowTcpForwarding")))
	})
})

// closeWatcher tells when the one connection that it accepts is closed.
type closeWatcher struct {
	net.Listener
	closed chan struct{}
}

func (l *closeWatcher) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return watchedConn{conn.(*net.TCPConn), sync.OnceFunc(func() { close(l.closed) })}, nil
}

type watchedConn struct {
	*net.TCPConn
	closed func()
}

func (c watchedConn) Close() error {
	defer c.closed()
	return c.TCPConn.Close()
}
