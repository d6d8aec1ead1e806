// Command gardenboot takes a directory of manifests to a running control plane,
// and reaches its machines afterwards. See docs/cli.md, or run it with --help.
//
// It is built on the library alone, and so needs a Worker among the manifests.
// The full tool, bootstrap/shoot/cmd/gardenboot, derives that from a Shoot.
// The commands of both are in internal/cli.
package main

import (
	"os"

	"github.com/gardenboot/gardenboot/internal/cli"
)

func main() { os.Exit(cli.Main(nil)) }
