package sshtarget_test

import (
	"context"
	"io"
	"net"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// slowUplink takes its time over each write, as a full socket buffer does.
type slowUplink struct {
	net.Conn
	perByte time.Duration
}

func (c slowUplink) Write(p []byte) (int, error) {
	time.Sleep(time.Duration(len(p)) * c.perByte)
	return c.Conn.Write(p)
}

var _ = Describe("Keepalives", Label("real", "namespaces"), func() {
	const interval = 400 * time.Millisecond
	var (
		bastion, machine *sandbox.Host
		outer, inner     *faultproxy.Proxy // before and behind the bastion
		conn             *sshtarget.Conn
	)
	BeforeEach(func(ctx SpecContext) {
		bastion, machine = startBehindBastion(ctx)
		outer, inner = newProxy(), faultproxy.New(bastion)
		DeferCleanup(inner.Close)
		behind := orFail(bastion.Listen("127.0.0.1:0"))
		inner.Serve(behind, machine.Addr())
		gate := connect(ctx, bastion, via(outer), keepAlive(interval))
		conn = orFail(sshtarget.Dial(ctx, targetAt(behind.Addr().String()), configFor(machine, via(gate), keepAlive(interval))))
		DeferCleanup(conn.Close)
	})

	DescribeTable("end a silent link after three, and the next call redials",
		func(ctx SpecContext, hop func() *faultproxy.Proxy) {
			echo := serviceOn(machine, echoBack)
			idle, busy := tunnelTo(ctx, conn, echo), tunnelTo(ctx, conn, echo)
			expectEcho(idle)
			hop().Silence()
			start := time.Now()
			writing := inBackground(func() error { _, err := busy.Write(make([]byte, 32<<20)); return err })
			Eventually(awaitByte(idle), 3*interval+soon).Should(Receive(And(MatchError(sshtarget.ErrConnectionLost), saying("silent for 1.2s"))))
			Expect(time.Since(start)).To(BeNumerically(">", 2*interval))
			Eventually(writing, soon).Should(Receive(MatchError(sshtarget.ErrConnectionLost)))

			hop().Resume()
			expectEcho(tunnelTo(ctx, conn, echo))
		},
		Entry("before the bastion", func() *faultproxy.Proxy { return outer }, patience),
		Entry("behind it", func() *faultproxy.Proxy { return inner }, patience),
	)

	It("carry a silent command through a NAT on each hop", func(ctx SpecContext) {
		outer.DropIdle(4 * interval)
		inner.DropIdle(4 * interval)
		Expect(conn.Shell("sleep 3; echo done").Output(ctx)).To(BeEquivalentTo("done\n"))
		Expect(outer.Connections() + inner.Connections()).To(Equal(2))
	}, patience)

	It("spare a slow upload, behind which they queue", func(ctx SpecContext) {
		const size = 3 << 19
		tunnel := tunnelTo(ctx, conn, serviceOn(machine, func(c net.Conn) {
			_, _ = io.CopyN(io.Discard, c, size)
			_, _ = io.WriteString(c, "got it")
		}))
		outer.SetRate(size / 3)
		Expect(tunnel.Write(make([]byte, size))).To(Equal(size))
		Expect(io.ReadAll(tunnel)).To(BeEquivalentTo("got it"))
	}, patience)

	It("spare an upload that moves while nothing at all comes back", func(ctx SpecContext) {
		const size = 3 << 19 // within the channel's window
		direct := connect(ctx, bastion, keepAlive(interval), via(dialerFunc(func(ctx context.Context, network, addr string) (net.Conn, error) {
			c, err := outer.DialContext(ctx, network, addr)
			return slowUplink{c, 2 * time.Microsecond}, err
		})))
		tunnel := tunnelTo(ctx, direct, serviceOn(bastion, neverSpeak))
		outer.Silence()
		Expect(tunnel.Write(make([]byte, size))).To(Equal(size))
	}, patience)
})
