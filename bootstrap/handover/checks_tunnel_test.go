package handover

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
)

// OpenSSH gives only the first two of these answers, so the test has its own server.
var _ = DescribeTable("The check of the tunnel, when the server answers",
	func(ctx context.Context, answer ssh.RejectionReason, passes bool) {
		key, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
		Expect(err).NotTo(HaveOccurred())
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		var serving sync.WaitGroup
		defer serving.Wait()
		defer listener.Close()
		serving.Go(func() { rejectChannels(listener, key, answer) })

		conn, err := sshtarget.Dial(ctx, sshtarget.Target{Name: "machine", Addrs: []string{listener.Addr().String()}},
			sshtarget.Config{User: "root", Signers: []ssh.Signer{key}, HostKeys: sshtarget.Pinned(key.PublicKey())})
		Expect(err).NotTo(HaveOccurred())
		defer conn.Close()

		err = checkTunnel(ctx, conn)
		if passes {
			Expect(err).NotTo(HaveOccurred())
			return
		}
		refusal, _ := errors.AsType[*ssh.OpenChannelError](err)
		Expect(refusal).To(HaveField("Reason", answer))
	},
	Entry("that nothing listens yet, passes", ssh.ConnectionFailed, true),
	Entry("that forwarding is forbidden, fails", ssh.Prohibited, false),
	Entry("that it was built without forwarding, fails", ssh.UnknownChannelType, false),
	Entry("that it has no room for another channel, fails", ssh.ResourceShortage, false),
)

// rejectChannels lets one client log in, and refuses each of its channels.
func rejectChannels(listener net.Listener, hostKey ssh.Signer, reason ssh.RejectionReason) {
	conn, err := listener.Accept()
	if err != nil {
		return
	}
	defer conn.Close()
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(hostKey)
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for channel := range channels {
		_ = channel.Reject(reason, "no")
	}
}
