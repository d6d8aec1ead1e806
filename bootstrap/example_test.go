package bootstrap_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// What an installer has at hand.
var (
	cluster  client.Client
	manifest *extensionsv1alpha1.Worker
	loginKey ssh.Signer
)

func ExampleRun() {
	install := func(ctx context.Context) error {
		conn, err := bootstrap.Run(ctx, bootstrap.Config{
			Client:   cluster,
			Worker:   manifest,
			Bastion:  &bastion.Options{Ingress: []netip.Prefix{netip.MustParsePrefix("203.0.113.7/32")}},
			SSH:      sshtarget.Config{Signers: []ssh.Signer{loginKey}},
			Observer: flow.Progress(os.Stderr),
		})
		if err != nil {
			return err
		}
		err = conn.Each(ctx, func(ctx context.Context, _ bootstrap.Machine, host *sshtarget.Conn) error {
			return host.Sudo().Command("systemctl", "is-active", "containerd").Run(ctx)
		})
		if err != nil {
			return errors.Join(err, conn.Abort(ctx)) // as Close, unless KeepOnFailure is set
		}
		return conn.Close(ctx)
	}
	if err := install(context.Background()); err != nil {
		log.Print(err)
	}
}

func ExampleRun_wrongConfig() {
	_, err := bootstrap.Run(context.Background(), bootstrap.Config{})
	fmt.Println(errors.Unwrap(err))
	// Output:
	// invalid bootstrap.Config:
	//   Client: is required
	//   Worker: is required, unless Static lists machines
	//   SSH.Signers: needs at least one key; see sshtarget.ParseKey
}

// This restarts the kubelets one at a time, and stops at one that does not come back.
func ExampleWaitFor() {
	restart := func(ctx context.Context, _ bootstrap.Machine, host *sshtarget.Conn) error {
		return host.Sudo().Command("systemctl", "restart", "kubelet").Run(ctx)
	}
	healthy := func(ctx context.Context, _ bootstrap.Machine, host *sshtarget.Conn) error {
		return host.Command("curl", "-sf", "localhost:10248/healthz").Run(ctx)
	}
	config := bootstrap.Config{Client: cluster, Worker: manifest, SSH: sshtarget.Config{Signers: []ssh.Signer{loginKey}}}
	if err := bootstrap.Each(context.Background(), config, restart, bootstrap.WaitFor(healthy)); err != nil {
		log.Print(err)
	}
}

func ExampleAddTo() {
	g := flow.New("installer")
	infrastructure := g.Add(flow.Task{Name: "Deploy Infrastructure", Run: func(context.Context) error { return nil }})
	conn, connected := bootstrap.AddTo(g, bootstrap.Config{
		Client:  cluster,
		Bastion: &bastion.Options{Ingress: []netip.Prefix{netip.MustParsePrefix("203.0.113.7/32")}},
		SSH:     sshtarget.Config{Signers: []ssh.Signer{loginKey}},
		Prepare: func(_ context.Context, c *bootstrap.Config) error {
			c.Worker = manifest // by now with the Infrastructure's status in it
			return nil
		},
	}, infrastructure)
	g.Add(flow.Task{Name: "Init", After: []flow.ID{connected}, Run: func(ctx context.Context) error {
		host, err := conn.Connect(ctx, conn.Machines()[0].Name)
		if err != nil {
			return err
		}
		return host.Sudo().Command("/opt/bin/gardenadm", "init").Run(ctx)
	}})

	for _, step := range g.Plan() {
		fmt.Println(step.Stage, step.Name)
	}
	// Output:
	// 0 Deploy Infrastructure
	// 1 Preflight
	// 2 Deploy Worker
	// 3 Wait for Worker
	// 3 Deploy Bastion
	// 4 Wait for machines
	// 4 Log in to bastion
	// 5 Log in to machines
	// 6 Init
}

// After a failure, the results say which machines are untouched.
func ExampleResults() {
	upgrade := func(ctx context.Context, _ bootstrap.Machine, host *sshtarget.Conn) error {
		return host.Sudo().Command("/opt/bin/upgrade").Run(ctx)
	}
	config := bootstrap.Config{Client: cluster, Worker: manifest, SSH: sshtarget.Config{Signers: []ssh.Signer{loginKey}}}
	var results []bootstrap.MachineResult
	if err := bootstrap.Each(context.Background(), config, upgrade, bootstrap.AtOnce(1), bootstrap.Results(&results)); err != nil {
		log.Print(err)
	}
	for _, result := range results {
		if result.Outcome == bootstrap.Unreachable || result.Outcome == bootstrap.Skipped {
			fmt.Println(result.Machine, "still has the old version")
		}
	}
}

func ExampleFindMachine() {
	machines := []bootstrap.Machine{{Name: "rack-metal-10"}, {Name: "rack-metal-2"}}

	found, _ := bootstrap.FindMachine(machines, "metal-2")
	fmt.Println(found.Name)
	_, err := bootstrap.FindMachine(machines, "metal-1")
	fmt.Println(errors.Is(err, bootstrap.ErrUnknownMachine))
	// Output:
	// rack-metal-2
	// true
}

// This shows why a machine is not among those of ListMachines.
func ExampleListMachineStates() {
	states, err := bootstrap.ListMachineStates(context.Background(), cluster, "shoot--garden--root")
	if err != nil {
		log.Fatal(err)
	}
	for _, state := range states {
		if !state.Usable {
			fmt.Printf("%q is in the phase %q: %q\n", state.Name, state.Phase, state.LastError)
		}
	}
}

// An installer can tell its user what to change.
func ExampleRun_errors() {
	advice := func(err error) string {
		switch failed, onMachine := errors.AsType[*bootstrap.MachineError](err); {
		case errors.Is(err, bootstrap.ErrManagedCluster):
			return "use a temporary cluster, and not a seed"
		case errors.Is(err, bootstrap.ErrNeedsBastion):
			return "turn the bastion on"
		case onMachine:
			return "look at the console of " + failed.Machine
		}
		return "run again"
	}
	fmt.Println(advice(&bootstrap.MachineError{Machine: "cp-0", Err: context.DeadlineExceeded}))
	// Output: look at the console of cp-0
}
