package handover_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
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
		fmt.Println(step.Name)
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
	// Check the new cluster
	// Hang up
}

// This shows the output of an init that another process has started.
func ExampleFollowInit() {
	follow := func(ctx context.Context, c client.Client, namespace string, machines *bootstrap.Connector) error {
		record, err := handover.ReadRecord(ctx, c, namespace)
		switch {
		case errors.Is(err, handover.ErrNotFound), err == nil && record.Init == handover.InitPending:
			return errors.New("init has not started yet")
		case err != nil:
			return err
		}
		conn, err := machines.Connect(ctx, record.Machine)
		if err != nil {
			return err
		}
		defer conn.Close()
		return handover.FollowInit(ctx, conn, os.Stdout, os.Stderr)
	}
	_ = follow
}

// A tear-down first shows what it will delete.
func ExampleDestroy() {
	tearDown := func(ctx context.Context, c client.Client, ask func(question string) bool) error {
		return handover.Destroy(ctx, c, "shoot--garden--root", handover.DestroyOptions{
			Confirm: func(_ context.Context, objects []string) error {
				if !ask("Delete " + strings.Join(objects, ", ") + "?") {
					return errors.New("nothing was deleted")
				}
				return nil
			},
		})
	}
	_ = tearDown
}

// An init of your own finds the files of Config.Manifests in ManifestsDir.
func ExampleInit() {
	config := handover.Config{
		Manifests:     os.DirFS("manifests"),
		SkipMigration: true, // the bootstrap cluster goes on managing the machines
		Init:          handover.Init{Command: []string{"kubeadm", "init", "--config", handover.ManifestsDir + "/kubeadm.yaml"}},
	}
	fmt.Println(config.Init.Program())
	// Output: kubeadm
}
