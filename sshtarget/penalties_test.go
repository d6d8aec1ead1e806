package sshtarget_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// refusedOnceOfThree matches the text of a failure at three addresses of one server.
func refusedOnceOfThree() OmegaMatcher {
	return WithTransform(func(text string) []int {
		return []int{strings.Count(text, "login refused"), strings.Count(text, "the same server as")}
	}, Equal([]int{1, 2}))
}

var _ = Describe("Logins that overlap at three addresses of one server", suite.FakeClock, func() {
	var offers atomic.Int32

	// slowServer answers nobody until all three have connected, and later comers never.
	slowServer := func(judge func(offer int32) error) (sshtarget.Target, sshtarget.Config) {
		offers.Store(0)
		serve, config := scriptedLogin(func(s *ssh.ServerConfig) {
			s.PublicKeyCallback = func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
				return nil, judge(offers.Add(1))
			}
		})
		var arrivals atomic.Int32
		allHere := make(chan struct{})
		handle := func(conn net.Conn) {
			switch n := arrivals.Add(1); {
			case n > 3:
				neverSpeak(conn)
				return
			case n == 3:
				close(allHere)
			}
			<-allHere
			serve(conn)
		}
		config.DialTimeout = time.Hour
		config.Via = inMemory{"a": handle, "b": handle, "c": handle}
		return targetAt("a", "b", "c"), config
	}
	refuse := func(int32) error {
		time.Sleep(100 * time.Millisecond) // the others get past the key exchange meanwhile
		return errors.New("unknown key")
	}

	It("cost Dial one refusal", func(ctx context.Context) {
		target, config := slowServer(refuse)
		Expect(tryLogin(ctx, target, config)).To(And(MatchError(sshtarget.ErrAuth), MatchError(refusedOnceOfThree())))
		Expect(offers.Load()).To(BeEquivalentTo(1))
	}, patience)

	It("cost Wait one refusal", func(ctx context.Context) {
		target, config := slowServer(refuse)
		waiting, cancel := context.WithCancel(ctx)
		defer cancel()
		result, status := startWait(waiting, target, config)
		Eventually(status, soon).Should(refusedOnceOfThree())
		cancel()
		Eventually(result).Should(Receive(MatchError(sshtarget.ErrAuth)))
		Expect(offers.Load()).To(BeEquivalentTo(1))
	}, patience)

	It("are not held up by one that stalls", func(ctx context.Context) {
		release := make(chan struct{})
		defer close(release)
		target, config := slowServer(func(offer int32) error {
			if offer == 1 {
				<-release
			}
			return nil
		})
		Expect(tryLogin(ctx, target, config)).To(Succeed())
		Expect(offers.Load()).To(BeEquivalentTo(2))
	}, patience)
})

var _ = DescribeTable("Wait gets in at a slow address of a server that refuses it at another", suite.FakeClock,
	func(ctx context.Context, refuserDelay time.Duration) {
		var server *ssh.ServerConfig
		serve, config := scriptedLogin(func(s *ssh.ServerConfig) { server = s })
		refusing := *server // the same host key
		refusing.PublicKeyCallback = func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
			return nil, errors.New("not from this network")
		}
		var tries atomic.Int32
		config.Via = inMemory{
			"refuser":  func(conn net.Conn) { time.Sleep(refuserDelay); _, _, _, _ = ssh.NewServerConn(conn, &refusing) },
			"accepter": func(conn net.Conn) { tries.Add(1); time.Sleep(1500 * time.Millisecond); serve(conn) },
		}
		DeferCleanup(time.Sleep, 2*time.Second) // for servers that still sleep
		Expect(hangUp(sshtarget.Wait(ctx, targetAt("refuser", "accepter"), config))).To(Succeed())
		Expect(tries.Load()).To(BeNumerically("<=", 2), "it gave way more than once")
	},
	Entry("at once", patience, time.Duration(0)),
	Entry("slowly", patience, time.Second),
)
