// Command machine-controller is machine-controller-manager's provider sidecar, with the landscape's driver.
package main

import (
	"fmt"
	"os"

	"github.com/gardener/machine-controller-manager/pkg/util/provider/app"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/app/options"
	"github.com/spf13/pflag"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gardenboot/gardenboot/test/rig/landscape/driver"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	server := options.NewMCServer()
	server.AddFlags(pflag.CommandLine)
	cloudURL := pflag.String("cloud-url", "", "address of the cloud's API")
	pflag.Parse()

	config, err := clientcmd.BuildConfigFromFlags("", server.ControlKubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	return app.Run(server, driver.New(*cloudURL, core))
}
