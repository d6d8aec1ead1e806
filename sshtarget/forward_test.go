package sshtarget_test

import (
	"context"
	"io"
	"net"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/sandbox"
)

var _ = Describe("Forward", Label("real"), func() {
	var local net.Listener
	BeforeEach(func() { local = onLoopback() })
	client := func() net.Conn {
		conn := orFail(net.Dial("tcp", local.Addr().String()))
		DeferCleanup(conn.Close)
		return conn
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

	It("delivers a whole stream to a client that has finished writing", func(ctx SpecContext) {
		const size = 8 << 20
		host := startHost(ctx, sandbox.HostOptions{})
		conn, source := connect(ctx, host), serviceOn(host, func(c net.Conn) { _, _ = c.Write(make([]byte, size)) })
		inBackground(func() error { return conn.Forward(ctx, local, source) })
		reader := client()
		Expect(reader.(*net.TCPConn).CloseWrite()).To(Succeed())
		Expect(io.Copy(io.Discard, reader)).To(BeEquivalentTo(size))
	}, patience)

	It("stops when the server forbids it", func(ctx SpecContext) {
		conn := connect(ctx, startHost(ctx, sandbox.HostOptions{Settings: []string{"AllowTcpForwarding no"}}))
		result := inBackground(func() error { return conn.Forward(ctx, local, "127.0.0.1:6443") })
		client()
		Eventually(result).Should(Receive(saying("AllowTcpForwarding")))
	})
})
