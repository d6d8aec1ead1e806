// Command gardenboot takes the directory of "gardenadm bootstrap", or one with a
// Worker, to a running control plane, and reaches its machines afterwards. See
// docs/cli.md, or run it with --help. Its commands are in internal/cli.
package main

import (
	"context"
	"io/fs"
	"os"

	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/shoot"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/cli"
)

func main() { os.Exit(cli.Main(loadShoot)) }

func loadShoot(ctx context.Context, dir fs.FS) (cli.Directory, error) {
	loaded, err := shoot.Load(ctx, dir)
	with := func(flags handover.Config, cluster *rest.Config) shoot.Config {
		c := loaded
		c.Handover, c.RESTConfig = flags, cluster
		return c
	}
	return cli.Directory{
		Config: loaded.Handover,
		AddTo:  func(g *flow.Graph, c handover.Config) { shoot.AddTo(g, with(c, nil)) },
		Run: func(ctx context.Context, c handover.Config, cluster *rest.Config) (*handover.Result, error) {
			return shoot.Run(ctx, with(c, cluster))
		},
	}, err
}
