package diagnose_test

import (
	"context"
	"fmt"
	"os"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
)

// An installer writes an archive when its handover has failed.
func ExampleArchive() {
	var config handover.Config // from handover.Load, with your client
	ctx := context.Background()
	if _, err := handover.Run(ctx, config); err == nil {
		return
	}
	file, err := os.OpenFile("diagnose.tar.gz", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer file.Close()
	report, err := diagnose.Archive(ctx, file, diagnose.Options{Bootstrap: config.Bootstrap})
	fmt.Println(report.Cause, err)
	for _, line := range slices.Concat(report.Findings, report.InitOutput) {
		fmt.Println(" ", line)
	}
}

// This needs no login, and so also works when no machine has come up.
func ExampleReadStatus() {
	var cluster client.Client // for the bootstrap cluster
	status, err := diagnose.ReadStatus(context.Background(), cluster, "shoot--garden--root")
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, resource := range status.Resources {
		if !resource.Ready {
			fmt.Println(resource.Kind, resource.Phase, resource.LastError, resource.Hint)
		}
	}
	for _, machine := range status.UnusableMachines {
		fmt.Println(machine.Name, machine.Phase, machine.LastError)
	}
	fmt.Println(status.Next)
}
