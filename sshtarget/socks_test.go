package sshtarget_test

import (
	"io"
	"net"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
)

var _ = Describe("SOCKS5", func() {
	It("reaches a name that only the far side of ssh -D knows", Label("real", "namespaces"), func(ctx SpecContext) {
		bastion, machine := startBehindBastion(ctx)
		Expect(bastion.Run(ctx, `echo "$1 machine-x7" >>/etc/hosts`, machine.Addresses[0].IPv4.String())).To(BeEmpty())
		free := onLoopback()
		Expect(free.Close()).To(Succeed())
		keepRunning("ssh", "-N", "-F", "none", "-D", free.Addr().String(), "-i", savedAs("key", string(bastion.PrivateKey)),
			"-o", "IdentityAgent=none", "-o", "UserKnownHostsFile="+savedAs("known_hosts", "* "+keyLine(bastion.HostKeys[0])),
			"ssh://"+bastion.User+"@"+bastion.Addr())

		proxy := orFail(sshtarget.SOCKS5("socks5://" + free.Addr().String()))
		Expect(hangUp(sshtarget.Wait(ctx, targetAt("machine-x7"), configFor(machine, via(proxy))))).To(Succeed())
	}, patience)

	It("stops Wait on a wrong password, and does not show it", func(ctx SpecContext) {
		addr := serveEach(onLoopback(), func(conn net.Conn) {
			_, _ = io.CopyN(io.Discard, conn, 4)
			_, _ = conn.Write([]byte{5, 2}) // asks for a password
			_, _ = conn.Read(make([]byte, 100))
			_, _ = conn.Write([]byte{1, 1}) // refuses it
		})
		_, config := scriptedLogin(nil)
		config.Via = orFail(sshtarget.SOCKS5("socks5h://me:sesame@" + addr))
		Expect(sshtarget.Wait(ctx, targetAt("cp-0"), config)).Error().To(And(saying("check the user and password"), Not(saying("sesame"))))
	}, patience)

	DescribeTable("refuses a URL without showing its password",
		func(url string) {
			Expect(sshtarget.SOCKS5(url)).Error().To(And(saying("must be socks5://"), Not(saying("sesame"))))
		},
		Entry(nil, "http://me:sesame@localhost"),
		Entry(nil, "socks5://me:sesame%@localhost"),
		Entry(nil, "socks5://me:1/sesame@localhost"),
	)
})
