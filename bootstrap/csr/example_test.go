package csr_test

import (
	"context"
	"fmt"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/bootstrap/node"
	"github.com/gardenboot/gardenboot/flow"
)

func ExampleApprove() {
	cluster := fake.NewClientBuilder().WithObjects(&certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: "csr-x7k2p"},
		Spec:       certificatesv1.CertificateSigningRequestSpec{SignerName: "example.com/web"},
	}).Build()
	var config bootstrap.Config // the one that made the machines

	decisions, err := csr.Approve(context.Background(), cluster, csr.Options{
		Machines: func(ctx context.Context) ([]bootstrap.Machine, error) { return bootstrap.ListMachines(ctx, config) },
	})
	fmt.Println(decisions, err)
	// Output: [request csr-x7k2p stays pending: the signer example.com/web is not one for kubelets] <nil>
}

// Approving and initialising run side by side, since each waits for the other.
func ExampleTask() {
	var (
		config  bootstrap.Config
		cluster func(context.Context) (client.Client, error) // reaches the new cluster
	)
	g := flow.New("install")
	config.Prepare = func(_ context.Context, c *bootstrap.Config) (err error) {
		c.Static, err = inventory.Read("machines.yaml")
		return err
	}
	conn, connected := bootstrap.AddTo(g, config)
	for _, task := range []flow.Task{
		csr.Task(cluster, csr.Options{Connector: conn}),
		node.Task(cluster, conn.Machines),
	} {
		task.After = []flow.ID{connected}
		g.Add(task)
	}
}
