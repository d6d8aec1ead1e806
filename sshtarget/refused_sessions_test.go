package sshtarget_test

import (
	"context"
	"net"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("Refused sessions", func() {
	It("are asked for again by the next command, if the server had none at first", patience, func(ctx context.Context) {
		var server *ssh.ServerConfig
		_, config := scriptedLogin(func(s *ssh.ServerConfig) { server = s })
		addr := serveEach(onLoopback(), func(conn net.Conn) {
			_, channels, requests, err := ssh.NewServerConn(conn, server)
			if err != nil {
				return
			}
			go ssh.DiscardRequests(requests)
			asked := 0
			for channel := range channels {
				if asked++; asked <= 2 {
					_ = channel.Reject(ssh.ResourceShortage, "open failed")
				} else if _, requests, err := channel.Accept(); err == nil {
					go ssh.DiscardRequests(requests)
				}
			}
		})
		conn := orFail(sshtarget.Dial(ctx, targetAt(addr), config))
		DeferCleanup(conn.Close)
		Expect(conn.Command("true").Run(ctx)).To(saying("allows no session"))
		Expect(conn.Command("true").Run(ctx)).To(saying(`refused the "exec" request`), "it has got a session, in which this server runs nothing")
	})

	It("do not fill sshd's log while forty Waits take turns", Label("real", "namespaces"), patience, func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{})
		conn := connect(ctx, host)
		orFail(conn.Shell("sleep 8").Detach(ctx, "long"))
		var waits errgroup.Group
		for range 40 {
			waits.Go(func() error { return conn.Job("long").Wait(ctx) })
		}
		Expect(waits.Wait()).To(Succeed())
		// Only a refusal shows the limit, so those who come at once get one each.
		refusals := strings.Count(orFail(host.Log()), "no more sessions")
		AddReportEntry("refusals", refusals)
		Expect(refusals).To(BeNumerically("~", 30, 29))
	})
})
