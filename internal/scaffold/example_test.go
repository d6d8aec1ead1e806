package scaffold_test

import (
	"fmt"
	"log"

	"github.com/gardenboot/gardenboot/internal/scaffold"
)

func ExampleRender() {
	dir, err := scaffold.Render("azure", map[string]string{
		"region": "westeurope", "resource-group": "demo", "dns-domain": "demo.example.com", "image-version": "1877.4.0",
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, blank := range dir.Blanks {
		fmt.Println(blank.Name)
	}
	// Output:
	// subscription-id
	// tenant-id
	// client-id
	// client-secret
	// image-id
}
