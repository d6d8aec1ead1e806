package soak_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var (
	operations = flag.Int("soak.operations", 200, "how many operations to run")
	seed       = flag.Uint64("soak.seed", 1, "chooses the operations and the faults")
)

const (
	workers   = 32
	keepAlive = 400 * time.Millisecond

	// hangLimit is how long an operation that has no deadline may take.
	hangLimit = 2 * time.Minute
)

func TestMain(m *testing.M) {
	sandbox.EnterTest()
	suite.Main(m)
}

func TestSoak(t *testing.T) { suite.Run(t, "soak") }

// tally is what must stay at zero.
type tally struct{ Hangs, TornFiles, WrongResults, RunTwice, Goroutines, Descriptors, Stages int }

var _ = It("survives a link that is cut and stalled at random", Label("real", "namespaces"), func(ctx context.Context) {
	outside, err := sandbox.NewNetwork()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(outside.Close)
	inside, err := sandbox.NewPrivateNetwork()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(inside.Close)
	// The cuts end logins half-way, which sshd would hold against our one address.
	lenient := []string{"PerSourcePenalties no"}
	jump := startHost(ctx, sandbox.HostOptions{Name: "bastion", Networks: []*sandbox.Network{outside, inside}, Settings: lenient})
	host := startHost(ctx, sandbox.HostOptions{
		Name: "machine", Networks: []*sandbox.Network{inside}, Settings: lenient,
		Sudoers: "Defaults log_output, use_pty\ngardener ALL=(ALL) NOPASSWD:ALL",
	})
	serveEcho(host)
	goroutines, descriptors := goleak.IgnoreCurrent(), countDescriptors()

	proxy := faultproxy.New(nil)
	proxy.SetRoundTrip(12 * time.Millisecond) // far enough for large files to be striped
	bastion, err := sshtarget.Dial(ctx, targetOf(jump), configFor(jump, proxy))
	Expect(err).NotTo(HaveOccurred())
	w := &world{host: host, config: configFor(host, bastion), local: GinkgoT().TempDir(), outcomes: map[string]*outcome{}}
	w.conn, err = sshtarget.Dial(ctx, targetOf(host), w.config)
	Expect(err).NotTo(HaveOccurred())

	disturbing, calm := context.WithCancel(ctx)
	var faults, working sync.WaitGroup
	var cuts, stalls int
	faults.Go(func() { cuts, stalls = disturb(disturbing, proxy, &w.finished) })
	var next atomic.Int64
	for range workers {
		working.Go(func() {
			for id := int(next.Add(1)); id <= *operations; id = int(next.Add(1)) {
				w.run(ctx, id)
			}
		})
	}
	working.Wait()
	calm()
	faults.Wait()

	Eventually(func() error { return w.conn.Command("true").Run(ctx) }).WithTimeout(time.Minute).Should(Succeed())
	w.checkMachine(ctx)
	Expect(w.conn.Close()).To(Succeed())
	Expect(bastion.Close()).To(Succeed())
	proxy.Close()
	var leaks error
	for range 20 { // each look waits for about half a second
		leaks = goleak.Find(goroutines)
		if leaks == nil {
			break
		}
	}
	if leaks != nil {
		w.tally.Goroutines = strings.Count(leaks.Error(), "Goroutine ")
	}
	w.tally.Descriptors = max(0, countDescriptors()-descriptors)

	fmt.Printf("\nseed %d: %d operations from %d goroutines, %d cuts, %d stalls\n", *seed, *operations, workers, cuts, stalls)
	for _, kind := range kinds() {
		o := w.outcomes[kind.name]
		fmt.Printf("  %-8s %4d succeeded, %4d returned an error\n", kind.name, o.succeeded, o.failed)
		Expect(o.succeeded).To(BeNumerically(">", 0), "no %s got through, so the run shows nothing about it", kind.name)
	}
	fmt.Printf("  %+v\n", w.tally)
	Expect(w.tally).To(BeZero(), "%s\n%v", strings.Join(w.findings, "\n"), leaks)
	Expect(cuts).To(BeNumerically(">", 0))
})

// disturb is paced by finished operations, so that a slow machine sees as many
// faults per operation as a fast one.
func disturb(ctx context.Context, proxy *faultproxy.Proxy, finished *atomic.Int64) (cuts, stalls int) {
	r := rand.New(rand.NewPCG(*seed, 0))
	for {
		for due := finished.Load() + workers + r.Int64N(2*workers); finished.Load() < due; time.Sleep(5 * time.Millisecond) {
			if ctx.Err() != nil {
				return cuts, stalls
			}
		}
		switch fault := r.IntN(4); {
		case fault == 0 || cuts == 0:
			cuts++
			proxy.Cut()
		case fault == 1:
			cuts++
			proxy.CutAfter(faultproxy.Direction(r.IntN(2)), r.Int64N(200<<10))
		default: // for a part of the keepalive's patience, or beyond it
			stalls++
			proxy.Silence()
			time.Sleep(time.Duration(r.Int64N(int64(6 * keepAlive))))
			proxy.Resume()
		}
	}
}

func startHost(ctx context.Context, o sandbox.HostOptions) *sandbox.Host {
	GinkgoHelper()
	host, err := sandbox.StartHost(ctx, o)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(host.Close)
	return host
}

func targetOf(host *sandbox.Host) sshtarget.Target {
	return sshtarget.Target{Name: host.Name, Addrs: []string{host.Addr()}}
}

func configFor(host *sandbox.Host, via sshtarget.Dialer) sshtarget.Config {
	return sshtarget.Config{
		User: host.User, Signers: []ssh.Signer{host.Signer}, HostKeys: sshtarget.Pinned(host.HostKeys...), Via: via, KeepAlive: keepAlive,
	}
}

func countDescriptors() int {
	GinkgoHelper()
	entries, err := os.ReadDir("/proc/self/fd")
	Expect(err).NotTo(HaveOccurred())
	return len(entries)
}
