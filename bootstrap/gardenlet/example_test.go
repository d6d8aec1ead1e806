package gardenlet_test

import (
	"context"
	"embed"
	"fmt"
	"log"

	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/bootstrap/gardenlet"
	"github.com/gardenboot/gardenboot/flow"
)

func ExampleDeploy() {
	var (
		ctx            = context.Background()
		resource       *seedmanagementv1alpha1.Gardenlet // from a manifest, or from the garden cluster
		garden, target *rest.Config
	)

	chart, err := gardenlet.LoadChart("gardenlet-v1.155.2.tgz")
	if err != nil {
		log.Fatal(err)
	}
	config := gardenlet.Config{Gardenlet: resource, Chart: chart, Garden: garden, Target: target}
	outcome, err := gardenlet.Deploy(ctx, config)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("gardenlet:", outcome)
	if err := gardenlet.Wait(ctx, config); err != nil {
		log.Fatal(err)
	}
}

func ExampleAddTo() {
	var target *rest.Config

	g := flow.New("seed")
	up := g.Add(flow.Task{Name: "Create the cluster", Run: func(context.Context) error {
		target = &rest.Config{} // from bootstrap.Connector.RESTConfig, say
		return nil
	}})
	gardenlet.AddTo(g, gardenlet.Config{
		Gardenlet: &seedmanagementv1alpha1.Gardenlet{ObjectMeta: metav1.ObjectMeta{Name: "eu-1"}},
		// and Chart and Garden
		Prepare: func(_ context.Context, c *gardenlet.Config) error {
			c.Target = target
			return nil
		},
	}, up)

	for _, step := range g.Plan() {
		fmt.Println(step.Name)
	}
	// Output:
	// Create the cluster
	// Deploy gardenlet eu-1
	// Wait for gardenlet eu-1
}

// An installer can carry the chart in its own binary.
func ExampleChartFromFS() {
	var charts embed.FS // with "//go:embed all:charts/gardenlet"

	chart, err := gardenlet.ChartFromFS(charts, "charts/gardenlet")
	if err != nil {
		log.Fatal(err)
	}
	_ = gardenlet.Config{Chart: chart}
}
