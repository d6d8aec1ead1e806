package shoot_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/shoot"
)

func ExampleLoad() {
	config, err := shoot.Load(context.Background(), os.DirFS("../../examples/shoot"))
	if err != nil {
		log.Fatal(err)
	}
	worker := config.Handover.Bootstrap.Worker
	fmt.Println(worker.Namespace, worker.Spec.Pools[0].Name, config.Handover.DNSRecord.Spec.Name)
	// Output: shoot--garden--demo control-plane api.demo.garden.local.gardener.cloud
}

func ExampleRun() {
	ctx := context.Background()
	config, err := shoot.Load(ctx, os.DirFS("my-shoot"))
	if err != nil {
		log.Fatal(err)
	}
	if config.RESTConfig, err = clientcmd.BuildConfigFromFlags("", "bootstrap-cluster.conf"); err != nil {
		log.Fatal(err)
	}
	config.Handover.Bootstrap.Bastion = &bastion.Options{Ingress: []netip.Prefix{netip.MustParsePrefix("203.0.113.7/32")}}
	config.Handover.KubeconfigFile = "admin.conf"

	result, err := shoot.Run(ctx, config)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the control plane runs on", result.Machine.Name)
	if err := result.Connector.Close(ctx); err != nil { // removes the Bastion
		log.Fatal(err)
	}
}
