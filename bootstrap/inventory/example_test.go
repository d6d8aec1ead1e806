package inventory_test

import (
	"context"
	"fmt"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/flow"
)

func ExampleParse() {
	_, err := inventory.Parse([]byte(`version: 1
machines:
  - name: metal-1
    providerId: hrobot://321
    addresses: [{type: InternalIP, address: 192.0.2.11/24}]
`))
	fmt.Println(err)
	// Output:
	// invalid inventory:
	//   line 4: unknown field "providerId"
	//   line 5: InternalIP "192.0.2.11/24" is a range; leave out the /24
}

func ExampleRead() {
	machines, err := inventory.Read("testdata/v1.yaml")
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, m := range machines {
		fmt.Println(m.Name, m.Addresses[0].Address)
	}
	// Output:
	// metal-1 203.0.113.11
	// metal-2 192.0.2.12
}

// In a flow, Prepare reads the file when its turn comes, so an earlier step may
// write it.
func ExampleRead_flow() {
	var config bootstrap.Config // with your SSH settings, and a Worker if there is one
	config.Prepare = func(_ context.Context, c *bootstrap.Config) (err error) {
		c.Static, err = inventory.Read("machines.yaml")
		return err
	}
	bootstrap.AddTo(flow.New("install"), config)
}
