package cli

import (
	"fmt"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// build says which program this is.
type build struct {
	Version string `json:"version"`
	// Variant is "full", or "worker-only" for the tool without Gardener's code.
	Variant         string `json:"variant"`
	GardenerVersion string `json:"gardener"`
}

func (t *tool) build() build {
	b := build{Version: "(devel)", Variant: "full", GardenerVersion: "unknown"}
	if t.loadShoot == nil {
		b.Variant = "worker-only"
	}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return b
	}
	if info.Main.Version != "" {
		b.Version = info.Main.Version
	}
	for _, module := range info.Deps {
		if module.Path == "github.com/gardener/gardener/pkg/apis" {
			b.GardenerVersion = module.Version
		}
	}
	return b
}

func (t *tool) versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version and variant of this tool, and Gardener's version",
		Args:  exactly(0),
		RunE: func(*cobra.Command, []string) error {
			b := t.build()
			takes := "a Shoot or a Worker"
			if t.loadShoot == nil {
				takes = "a Worker, but not a Shoot alone"
			}
			return show(t, b, func(w io.Writer) {
				fmt.Fprintf(w, "Version:\t%s\nVariant:\t%s, which takes %s\nGardener:\t%s\n", b.Version, b.Variant, takes, b.GardenerVersion)
			})
		},
	}
	t.addOutputFlag(cmd)
	return cmd
}
