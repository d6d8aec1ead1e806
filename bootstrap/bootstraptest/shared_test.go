package bootstraptest_test

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

// The shared specs run on the fake and on real components, and know nothing of
// either but a Config. So the fake cannot drift.
var (
	_ = Describe("The fake", func() { sharedSpecs(fakeWorld) })
	_ = Describe("The landscape", Label("real", "namespaces"), func() { sharedSpecs(realWorld) })
)

// world returns the Config for a Worker of one machine that is not yet deployed.
type world func(context.Context) bootstrap.Config

func sharedSpecs(newWorld world) {
	Describe("as a cluster", Ordered, func() { clusterSpecs(newWorld) })
	Describe("as a machine", Ordered, ContinueOnFailure, func() {
		m := new(machine)
		BeforeAll(func(ctx SpecContext) {
			m.user = firstHost(ctx, run(ctx, newWorld(ctx)))
			m.root = m.user.Sudo()
		})
		commandSpecs(m)
		fileSpecs(m)
	})
}

func realWorld(ctx context.Context) bootstrap.Config {
	shoot, err := realLandscape.NewShoot(ctx, landscape.ShootOptions{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(shoot.Close)
	return bootstrap.Config{
		Client:  shoot.Client,
		Worker:  shoot.Worker(landscape.Pool{Name: "control-plane", Machines: 1, Zones: []string{"zone-a"}}),
		Bastion: &bastion.Options{Ingress: []netip.Prefix{shoot.Ingress}},
		SSH:     sshtarget.Config{Signers: []ssh.Signer{shoot.Signer}},
	}
}

// The scripts of the shared specs, which fakeWorld plays.
const (
	showContext = `echo "$(id -un) $PWD $GREETING $(cat)"`
	failLoudly  = `echo out; echo err >&2; exit 3`
	untilINT    = `trap 'echo stopped; exit 7' INT; echo started; while :; do sleep 0.05; done`
	ignoreINT   = `trap '' INT; echo started; sleep 600`
)

func fakeWorld(context.Context) bootstrap.Config {
	env := newEnv(bootstraptest.Options{})
	ended := make(chan struct{})
	DeferCleanup(func() { close(ended) })
	env.Handle(showContext, func(_ context.Context, p *bootstraptest.Process) int {
		input, _ := io.ReadAll(p.Stdin)
		user := map[bool]string{false: "gardener", true: "root"}[p.Command.Sudo]
		fmt.Fprintln(p.Stdout, user, p.Command.Dir, strings.TrimPrefix(strings.Join(p.Command.Env, ""), "GREETING="), string(input))
		return 0
	})
	env.Handle("printf [%s]", func(_ context.Context, p *bootstraptest.Process) int {
		fmt.Fprintf(p.Stdout, "[%s]", strings.Join(p.Command.Args[2:], "]["))
		return 0
	})
	env.Handle("cat", func(_ context.Context, p *bootstraptest.Process) int {
		_, _ = io.Copy(p.Stdout, p.Stdin)
		return 0
	})
	env.Handle(failLoudly, func(_ context.Context, p *bootstraptest.Process) int {
		fmt.Fprintln(p.Stdout, "out")
		fmt.Fprintln(p.Stderr, "err")
		return 3
	})
	env.Handle(untilINT, func(ctx context.Context, p *bootstraptest.Process) int {
		fmt.Fprintln(p.Stdout, "started")
		<-ctx.Done()
		fmt.Fprintln(p.Stdout, "stopped")
		return 7
	})
	env.Handle(ignoreINT, func(_ context.Context, p *bootstraptest.Process) int {
		fmt.Fprintln(p.Stdout, "started")
		<-ended
		return 0
	})
	return env.Config
}
