package sshtarget_test

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Wait", suite.FakeClock, func() {
	DescribeTable("retries a server that is not up yet",
		func(ctx context.Context, overTCP bool, early func(net.Conn)) {
			serve, config := scriptedLogin(nil)
			var tries atomic.Int32
			config.Via = inMemory{"cp-0": func(conn net.Conn) {
				if tries.Add(1) < 3 {
					early(conn)
				} else {
					serve(conn)
				}
			}}
			target := targetAt("cp-0")
			if overTCP {
				target, config.Via = targetAt(serveEach(onLoopback(), config.Via.(inMemory)["cp-0"])), nil
			}
			Expect(hangUp(sshtarget.Wait(ctx, target, config))).To(Succeed())
		},
		Entry("a reset", suite.RealClock, true, func(conn net.Conn) { _ = conn.(*net.TCPConn).SetLinger(0) }, patience),
		Entry("EOF in the handshake", false, func(conn net.Conn) {
			_, _ = fmt.Fprint(conn, "SSH-2.0-OpenSSH_9.2\r\n")
			_, _ = conn.Read(make([]byte, 100))
		}, patience),
	)

	It("retries while pam_nologin turns us away, and shows its words", func(ctx context.Context) {
		var booting atomic.Bool
		booting.Store(true)
		serve, config := scriptedPAM(booting.Load)
		config.Via = inMemory{"cp-0": serve}
		result, status := startWait(ctx, targetAt("cp-0"), config)
		Eventually(status).Should(And(ContainSubstring("login refused"), ContainSubstring(`the server said "System is booting up."`)))
		booting.Store(false)
		Eventually(result).Should(Receive(Succeed()))
	})

	It("gives the last cause for each address when time is up", func(ctx context.Context) {
		_, config := scriptedLogin(nil)
		waiting, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		var tries atomic.Int32
		config.Via = dialerFunc(func(ctx context.Context, _, addr string) (net.Conn, error) {
			if addr == "b:22" {
				return nil, errors.New("no route")
			}
			if try := tries.Add(1); try < 4 {
				return nil, fmt.Errorf("cause %d", try)
			}
			cancel(context.DeadlineExceeded)
			return nil, ctx.Err()
		})
		Expect(sshtarget.Wait(waiting, targetAt("a", "b"), config)).Error().To(And(
			MatchError(context.DeadlineExceeded), MatchError("connect to cp-0: context deadline exceeded; a:22: cause 3; b:22: no route")))
	}, patience)

	It("stops when every address is hopeless, and not before", func(ctx context.Context) {
		_, config := scriptedLogin(nil)
		gone := errors.New("the bastion is gone")
		var tries atomic.Int32
		config.Via = dialerFunc(func(_ context.Context, _, addr string) (net.Conn, error) {
			if addr == "b:22" && tries.Add(1) < 3 {
				return nil, errors.New("refused")
			}
			return nil, flow.Permanent(gone)
		})
		result, _ := startWait(ctx, targetAt("a", "b"), config)
		Eventually(result, soon).Should(Receive(MatchError(gone)))
		Expect(tries.Load()).To(BeEquivalentTo(3))
	})

	It("stops when its Via has been closed", func(ctx context.Context) {
		serve, config := scriptedLogin(nil)
		config.Via = inMemory{"gate": serve}
		gate := orFail(sshtarget.Dial(ctx, targetAt("gate"), config))
		Expect(gate.Close()).To(Succeed())
		config.Via = gate
		result, _ := startWait(ctx, targetAt("cp-0"), config)
		Eventually(result, soon).Should(Receive(MatchError(net.ErrClosed)))
	})

	It("outlasts a hiccup of the host key store, which fails Dial", func(ctx context.Context) {
		serve, config := scriptedLogin(nil)
		failures := 2
		config.HostKeys = &watchedKeys{HostKeys: config.HostKeys, remember: func() error {
			failures--
			if failures >= 0 {
				return errors.New("store is busy")
			}
			return nil
		}}
		config.Via = inMemory{"cp-0": serve}
		target := targetAt("cp-0")
		Expect(tryLogin(ctx, target, config)).To(saying("store is busy"))
		Expect(hangUp(sshtarget.Wait(ctx, target, config))).To(Succeed())
	}, patience)
})

var _ = Describe("Wait on OpenSSH", Label("real", "namespaces"), func() {
	It("follows a boot: no name, no sshd, no authorized key", func(ctx context.Context) {
		bastion, machine := startBehindBastion(ctx)
		key := freshSigner()
		Expect(machine.StopSSH(ctx)).To(Succeed())
		result, status := startWait(ctx, targetAt("machine-x7"), configFor(machine, via(connect(ctx, bastion)), offering(key)))

		Eventually(status).Should(And(HavePrefix("waiting for SSH on cp-0: machine-x7:22: "), MatchRegexp("(?i)name")))
		Expect(bastion.Run(ctx, `echo "$1 machine-x7" >>/etc/hosts`, machine.Addresses[0].IPv4.String())).To(BeEmpty())
		Eventually(status).Should(ContainSubstring("Connection refused"))
		Expect(machine.StartSSH(ctx)).To(Succeed())
		Eventually(status).Should(ContainSubstring("login refused"))
		Expect(machine.Run(ctx, `echo "$1" >>/home/gardener/.ssh/authorized_keys`, keyLine(key.PublicKey()))).To(BeEmpty())
		Eventually(result).Should(Receive(Succeed()))
	})

	It("keeps retrying one address while another hangs", func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{Stopped: true})
		config := configFor(host)
		config.DialTimeout = time.Hour
		result, status := startWait(ctx, targetAt(serveEach(onLoopback(), neverSpeak), host.Addr()), config)
		Eventually(status).Should(ContainSubstring("refused"))
		Expect(host.StartSSH(ctx)).To(Succeed())
		Eventually(result).Should(Receive(Succeed()))
	})

	It("never trusts the image's host key, and logs in once the pinned one is installed", func(ctx context.Context) {
		host := startHost(ctx, sandbox.HostOptions{})
		public, private, _ := ed25519.GenerateKey(nil)
		pin := orFail(ssh.NewPublicKey(public))
		result, status := startWait(ctx, targetOf(host), configFor(host, trusting(sshtarget.Pinned(pin))))
		Eventually(status).Should(ContainSubstring("host key mismatch"))
		Expect(timesLogged(host, "Accepted")).To(BeZero())

		Expect(host.WriteFile("/etc/ssh/ssh_host_ed25519_key", pem.EncodeToMemory(orFail(ssh.MarshalPrivateKey(private, ""))), 0o600)).To(Succeed())
		Expect(host.WriteFile("/etc/ssh/ssh_host_ed25519_key.pub", []byte(keyLine(pin)), 0o644)).To(Succeed())
		Expect(host.RestartSSH(ctx)).To(Succeed())
		Eventually(result).Should(Receive(Succeed()))
	})

	It("fails at once on a bastion that forbids forwarding, and names the setting", func(ctx context.Context) {
		bastion, machine := startBehindBastion(ctx, "AllowTcpForwarding no")
		result, _ := startWait(ctx, targetOf(machine), configFor(machine, via(connect(ctx, bastion))))
		Eventually(result, soon).Should(Receive(saying("through bastion", "AllowTcpForwarding")))
	})

	It("stays clear of PerSourcePenalties while its key is refused, and makes no bare probes", func(ctx context.Context) {
		host, proxy := startHost(ctx, sandbox.HostOptions{Settings: []string{"PerSourcePenalties yes"}}), newProxy()
		waiting, cancel := context.WithCancel(ctx)
		defer cancel()
		result, status := startWait(waiting, targetOf(host), configFor(host, via(proxy), offering(freshSigner())))
		// In quick succession, the fourth failure would lock us out.
		Eventually(func() int { return timesLogged(host, "authenticating user") }, "1m", "100ms").Should(Equal(4))
		Expect(status()).To(ContainSubstring("login refused"))
		cancel()
		Eventually(result).Should(Receive(MatchError(sshtarget.ErrAuth)))
		Expect(proxy.Connections()).To(Equal(4))
		Expect(tryLogin(ctx, targetOf(host), configFor(host))).To(Succeed())
	})

	It("connects 100 machines at once over one login to the bastion, despite MaxStartups", func(ctx context.Context) {
		bastion, machine := startBehindBastion(ctx, "MaxStartups 10:30:100")
		// One sshd plays them all, so its own MaxStartups (the same) bites too.
		proxy := newProxy()
		config := configFor(machine, via(connect(ctx, bastion, via(proxy))))
		config.DialTimeout = 2 * time.Minute
		proxy.Cut() // all of them find the bastion's link dead
		var results []<-chan error
		for i := range 100 {
			result, _ := startWait(ctx, sshtarget.Target{Name: fmt.Sprint("cp-", i), Addrs: []string{machine.Addr()}}, config)
			results = append(results, result)
		}
		for _, result := range results {
			Eventually(result, "3m").Should(Receive(Succeed()))
		}
		Expect(proxy.Connections()).To(Equal(2))
	})
})
