package sshtarget_test

import (
	"context"
	"net"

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
		Eventually(awaitByte(dropped)).Should(Receive(HaveOccurred()))

		open := client()
		expectEcho(open)
		cancel()
		Eventually(result, soon).Should(Receive(MatchError(context.Canceled)))
		Eventually(awaitByte(open), soon).Should(Receive(HaveOccurred()))
		Expect(local.Accept()).Error().To(MatchError(net.ErrClosed))
	}, patience)

	It("stops when the server forbids it", func(ctx SpecContext) {
		conn := connect(ctx, startHost(ctx, sandbox.HostOptions{Settings: []string{"AllowTcpForwarding no"}}))
		result := inBackground(func() error { return conn.Forward(ctx, local, "127.0.0.1:6443") })
		client()
		Eventually(result).Should(Receive(saying("AllowTcpForwarding")))
	})
})
