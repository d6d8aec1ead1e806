// Command gardenboot takes a directory of manifests to a running control plane,
// and reaches its machines afterwards. See docs/cli.md, or run it with --help.
package main

import (
	"os"

	"github.com/gardenboot/gardenboot/internal/cli"
)

func main() { os.Exit(cli.Main()) }
