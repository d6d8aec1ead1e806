package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
)

// Directory is --config-dir, read. The flags are applied to a copy of Config,
// which its functions then get.
type Directory struct {
	Config handover.Config
	// AddTo adds the tasks that plan lists.
	AddTo func(*flow.Graph, handover.Config)
	// Run runs them against the bootstrap cluster.
	Run func(context.Context, handover.Config, *rest.Config) (*handover.Result, error)
}

// ShootLoader reads a directory that has a Shoot and no Worker.
type ShootLoader func(context.Context, fs.FS) (Directory, error)

func (t *tool) loadDirectory(ctx context.Context) (Directory, error) {
	name := t.cluster.configDir
	if name == "" {
		return Directory{}, errors.New("name the directory of manifests with --config-dir")
	}
	if _, err := os.Stat(name); err != nil { // through os.DirFS it would be called "."
		return Directory{}, fmt.Errorf("--config-dir: %w", err)
	}
	config, err := handover.Load(os.DirFS(name))
	dir := Directory{
		Config: config,
		AddTo:  func(g *flow.Graph, c handover.Config) { handover.AddTo(g, c) },
		Run: func(ctx context.Context, c handover.Config, _ *rest.Config) (*handover.Result, error) {
			return handover.Run(ctx, c)
		},
	}
	if errors.Is(err, handover.ErrShootOnly) && t.loadShoot != nil {
		dir, err = t.loadShoot(ctx, os.DirFS(name))
	} else if errors.Is(err, handover.ErrShootOnly) {
		err = fmt.Errorf("%w: that takes the full tool, bootstrap/shoot/cmd/gardenboot, which \"make install\" installs", handover.ErrShootOnly)
	}
	if err != nil {
		return dir, fmt.Errorf("read %s: %w", name, err)
	}
	if have, want := dir.Config.Bootstrap.Worker.Namespace, t.cluster.namespace; want != "" && have != want {
		return dir, fmt.Errorf("the Worker in %s has the namespace %q, not %q: leave --namespace out", name, have, want)
	}
	return dir, nil
}
