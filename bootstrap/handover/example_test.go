package handover_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// The whole of a handover, for a cluster in which the extensions already run.
func ExampleRun() {
	install := func(ctx context.Context, c client.Client, myRange netip.Prefix) error {
		config, err := handover.Load(os.DirFS("manifests"))
		if err != nil {
			return err
		}
		config.Bootstrap.Client = c
		config.Bootstrap.Bastion = &bastion.Options{Ingress: []netip.Prefix{myRange}}
		config.Bootstrap.Observer = flow.Progress(os.Stderr)
		config.Init.Output = os.Stdout
		config.KubeconfigFile = "admin.kubeconfig"

		result, err := handover.Run(ctx, config)
		if err != nil {
			return err
		}
		return result.Connector.Close(ctx) // removes the Bastion
	}
	_ = install
}

// A plan needs no cluster.
func ExampleAddTo() {
	config, err := handover.Load(os.DirFS("testdata/manifests"))
	if err != nil {
		log.Fatal(err)
	}
	config.Init.Before = []handover.Task{{Name: "Download gardenadm", Run: func(ctx context.Context, root *sshtarget.Conn) error {
		return root.Command("/var/lib/gardenadm/download.sh", "registry.example/gardenadm:v1.155.2").Run(ctx)
	}}}

	g := flow.New("installer")
	result, done := handover.AddTo(g, config)
	g.Add(flow.Task{Name: "Hang up", After: []flow.ID{done}, Run: result.Connector.Close})
	for _, step := range g.Plan() {
		if !step.Skip {
			fmt.Println(step.Name)
		}
	}
	// Output:
	// Check the bootstrap cluster
	// Deploy the Worker's companions
	// Deploy Infrastructure
	// Deploy Worker
	// Wait for Worker
	// Wait for machines
	// Log in to machines
	// Choose the first machine
	// Check the login
	// Deploy DNSRecord
	// Sync manifests
	// Download gardenadm
	// Check the machine
	// Scale down machine-controller-manager
	// Migrate extension resources
	// Write ShootState
	// Run init
	// Fetch kubeconfig
	// Hang up
}
