package sshtarget_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/sync/errgroup"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// far is a round trip from which the next session is opened ahead.
const far = 15 * time.Millisecond

var _ = Describe("Sessions", Label("real", "namespaces"), func() {
	DescribeTable("queue for 100 commands and some transfers", func(ctx context.Context, limit int, roundTrip time.Duration) {
		proxy := newProxy()
		proxy.SetRoundTrip(roundTrip)
		conn := connect(ctx, startHost(ctx, sandbox.HostOptions{Settings: []string{fmt.Sprint("MaxSessions ", limit)}}), via(proxy))
		var all errgroup.Group
		for i := range 100 {
			all.Go(func() error {
				defer GinkgoRecover()
				name := strconv.Itoa(i)
				Expect(conn.Command("echo", name).Output(ctx)).To(BeEquivalentTo(name + "\n"))
				if i%10 == 0 {
					Expect(conn.WriteFile(ctx, name, gbytes.BufferWithBytes([]byte(name)), 0o600)).To(Succeed())
					Expect(conn.ReadFile(ctx, name)).To(BeEquivalentTo(name))
				}
				return nil
			})
		}
		Expect(all.Wait()).To(Succeed())
		Expect(proxy.Connections()).To(Equal(1))
	},
		Entry("MaxSessions 10", patience, 10, time.Duration(0)),
		Entry("MaxSessions 2", patience, 2, time.Duration(0)),
		Entry("MaxSessions 1", patience, 1, time.Duration(0)),
		Entry("MaxSessions 3, far away", patience, 3, far),
		Entry("MaxSessions 1, far away", patience, 1, far),
	)

	It("stop queueing when the context ends, and cancel without another login", patience, func(ctx context.Context) {
		proxy := newProxy()
		conn := connect(ctx, startHost(ctx, sandbox.HostOptions{Settings: []string{"MaxSessions 2"}}), via(proxy))
		running, cancel := context.WithCancel(ctx)
		_, result := runUntilStarted(running, conn.Shell("echo started; sleep 600"))
		brief, stop := context.WithTimeout(ctx, 300*time.Millisecond)
		defer stop()
		Expect(conn.Command("true").Run(brief)).To(MatchError(context.DeadlineExceeded))
		cancel()
		Eventually(result).Should(Receive(MatchError(context.Canceled)))
		Expect(conn.Command("true").Run(ctx)).To(Succeed())
		Expect(proxy.Connections()).To(Equal(1))
	})

	It("answer the server's own keepalives", patience, func(ctx context.Context) {
		conn := connect(ctx, startHost(ctx, sandbox.HostOptions{Settings: []string{"ClientAliveInterval 1", "ClientAliveCountMax 2"}}))
		Expect(conn.Shell("sleep 5; echo done").Output(ctx)).To(BeEquivalentTo("done\n"))
	})

	It("leave the outcome unknown when the server closes a silent one", patience, func(ctx context.Context) {
		conn := connect(ctx, startHost(ctx, sandbox.HostOptions{Settings: []string{"ChannelTimeout session*=2s"}}))
		Expect(conn.Command("sleep", "600").Run(ctx)).To(And(MatchError(sshtarget.ErrConnectionLost), saying("ChannelTimeout")))
	})

	It("fail at once where there are none", patience, func(ctx context.Context) {
		conn := connect(ctx, startHost(ctx, sandbox.HostOptions{Settings: []string{"MaxSessions 0"}}))
		Expect(conn.Command("true").Run(ctx)).To(MatchError(ContainSubstring("MaxSessions 0")))
	})
})

// heldReplies hands out nothing that the server sends while hold is locked.
type heldReplies struct {
	net.Conn
	hold *sync.RWMutex
}

func (h heldReplies) Read(p []byte) (int, error) {
	n, err := h.Conn.Read(p)
	h.hold.RLock()
	defer h.hold.RUnlock()
	return n, err
}

var _ = Describe("The next session", Label("real", "namespaces"), func() {
	var (
		proxy *faultproxy.Proxy
		hold  sync.RWMutex
	)
	// inUse returns a connection on which a command has just ended.
	inUse := func(ctx context.Context, roundTrip time.Duration, settings ...string) (*sandbox.Host, *sshtarget.Conn) {
		proxy = newProxy()
		proxy.SetRoundTrip(roundTrip)
		host := startHost(ctx, sandbox.HostOptions{Settings: settings})
		conn := connect(ctx, host, via(dialerFunc(func(ctx context.Context, network, addr string) (net.Conn, error) {
			c, err := proxy.DialContext(ctx, network, addr)
			return heldReplies{c, &hold}, err
		})))
		Expect(conn.Command("sleep", "0.3").Run(ctx)).To(Succeed())
		return host, conn
	}

	It("starts a command without waiting for the server", patience, func(ctx context.Context) {
		host, conn := inUse(ctx, far)
		hold.Lock()
		release := sync.OnceFunc(hold.Unlock)
		defer release()
		result := inBackground(func() error { return conn.Command("touch", "ran").Run(ctx) })
		Eventually(func() string { return inspect(ctx, host, "ls") }).Should(Equal("ran\n"))
		release()
		Eventually(result).Should(Receive(Succeed()))
	})

	It("sees what the command before it has changed for the login", patience, func(ctx context.Context) {
		_, conn := inUse(ctx, far)
		Expect(conn.Shell("sleep 0.1; echo export V=new >.bashrc").Run(ctx)).To(Succeed())
		Expect(conn.Shell("echo $V").Output(ctx)).To(BeEquivalentTo("new\n"))
	})

	It("is not trusted on a link that has been quiet", patience, func(ctx context.Context) {
		_, conn := inUse(ctx, far)
		time.Sleep(1200 * time.Millisecond)
		proxy.CutAfter(faultproxy.Up, 1)
		Expect(conn.Command("echo", "again").Output(ctx)).To(BeEquivalentTo("again\n"))
		Expect(proxy.Connections()).To(Equal(2))
	})

	It("never repeats a command that went out on it", patience, func(ctx context.Context) {
		host, conn := inUse(ctx, far)
		proxy.CutAfter(faultproxy.Down, 1)
		Expect(conn.Shell("echo run >>runs").Run(ctx)).To(MatchError(sshtarget.ErrConnectionLost))
		Expect(conn.Command("true").Run(ctx)).To(Succeed())
		Expect(inspect(ctx, host, "touch runs; cat runs")).To(BeElementOf("", "run\n"))
	})

	It("outlasts the server's ChannelTimeout", patience, func(ctx context.Context) {
		_, conn := inUse(ctx, far, "ChannelTimeout *=2s")
		time.Sleep(3500 * time.Millisecond)
		Expect(conn.Command("true").Run(ctx)).To(Succeed())
		Expect(proxy.Connections()).To(Equal(1))
	})

	It("takes no place from a command, nor from cancelling", patience, func(ctx context.Context) {
		_, conn := inUse(ctx, far, "MaxSessions 4")
		running, cancel := context.WithCancel(ctx)
		var results []<-chan error
		out := gbytes.NewBuffer()
		for range 3 {
			cmd := conn.Shell("echo started; sleep 600")
			cmd.Stdout = out
			results = append(results, inBackground(func() error { return cmd.Run(running) }))
		}
		Eventually(out).Should(gbytes.Say("(started\n){3}"))
		cancel()
		for _, result := range results {
			Eventually(result).Should(Receive(MatchError("run a shell script on host: context canceled")))
		}
		Expect(proxy.Connections()).To(Equal(1))
	})
})
