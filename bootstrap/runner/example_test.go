package runner_test

import (
	"context"
	"fmt"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/runner"
)

// examples/operator has a whole controller around a Runner.
func ExampleIsFinal() {
	_, err := bootstrap.Run(context.Background(), bootstrap.Config{})
	fmt.Println(runner.IsFinal(err), runner.Codes(err))
	fmt.Println(runner.IsFinal(context.DeadlineExceeded))
	// Output:
	// true [ERR_CONFIGURATION_PROBLEM]
	// false
}
