package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
)

func (t *tool) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export DIR",
		Short: "Save the key, the host keys, the addresses and the kubeconfig, which go with the bootstrap cluster",
		Long: `Log in to every machine, and write inventory.yaml, known_hosts, ssh-key and kubeconfig to DIR, for
you alone to read. With --inventory and --ssh-key, the other commands then need no bootstrap cluster.
They also have no Bastion, so they need another route to the machines. A DIR that holds another
cluster's files is refused.`,
		Args: exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !t.needsCluster() {
				return errors.New("an export reads the bootstrap cluster: add --namespace or --config-dir")
			}
			return t.onAll(cmd.Context(), func(s *session) error { return t.export(cmd.Context(), s, args[0]) })
		},
	}
	t.addLoginFlags(cmd)
	t.addOutputFlag(cmd)
	return cmd
}

func (t *tool) export(ctx context.Context, s *session, dir string) error {
	first, err := s.deployed.FirstMachine(ctx, s.Machines())
	if errors.Is(err, bootstrap.ErrUnknownMachine) { // init's machine is gone, or in another pool
		first = s.Machines()[0]
	} else if err != nil {
		return err
	}
	files, err := handover.Export(ctx, s.config, s.Connector, dir)
	if err != nil {
		return err
	}
	key := "YOUR_KEY"
	if slices.Contains(files, "ssh-key") {
		key = shellWord(filepath.Join(dir, "ssh-key"))
	}
	result := struct {
		Directory string   `json:"directory"`
		Files     []string `json:"files"`
		Machine   string   `json:"machine"`
	}{dir, files, first.Name}
	return show(t, result, func(w io.Writer) {
		fmt.Fprintf(w, "Wrote %s to %s. To log in without the bootstrap cluster:\n  gardenboot ssh %s --inventory %s --ssh-key %s\n",
			strings.Join(files, ", "), dir, first.Name, shellWord(filepath.Join(dir, "inventory.yaml")), key)
		fmt.Fprintln(w, "That dials an external address. For an internal one, add --internal or a jump host.")
	})
}
