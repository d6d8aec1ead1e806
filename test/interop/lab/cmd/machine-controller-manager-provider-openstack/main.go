// Command machine-controller-manager-provider-openstack stands in for the program
// of that name, whose module cannot be built here. It has machine-controller-manager's
// real controller, and a driver of ours that makes servers as the MachineClass says.
package main

import (
	"fmt"
	"os"

	"github.com/gardener/machine-controller-manager/pkg/util/provider/app"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/app/options"
	"github.com/spf13/pflag"
)

func main() {
	server := options.NewMCServer()
	server.AddFlags(pflag.CommandLine)
	pflag.Parse()
	if err := app.Run(server, novaDriver{}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
