package health_test

import (
	"context"
	"fmt"
	"time"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/health"
)

// An installer that has applied a network plugin waits until the whole cluster works.
func ExampleCheck() {
	var config bootstrap.Config // as for bootstrap.Attach
	waitForCluster := func(ctx context.Context) error {
		report, err := health.Check(ctx, config, health.Options{Wait: 5 * time.Minute})
		if err != nil {
			return err // we could not look
		}
		return report.Err()
	}
	fmt.Println(waitForCluster(context.Background()))
}

// A Node that lacks a network plugin is a problem only if a ready one is expected.
func ExampleJoin() {
	seen := health.Report{
		Machines: []health.Machine{{Name: "first", LoggedIn: true, APIServer: health.Ready}},
		Nodes:    []health.Node{{Name: "first", Reason: "cni plugin not initialized"}},
	}
	fmt.Println(health.Join(health.Options{Expect: health.ExpectNode}, seen).Err())
	fmt.Println(health.Join(health.Options{}, seen).Err())
	// Output:
	// <nil>
	// the cluster is not healthy:
	//   Node first is not ready: cni plugin not initialized
}
