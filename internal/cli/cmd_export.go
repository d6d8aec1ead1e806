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
	"github.com/spf13/pflag"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/sshtarget"
)

func (t *tool) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export DIR",
		Short: "Save the key, the host keys, the addresses and the kubeconfig, which go with the bootstrap cluster",
		Long: `Log in to every machine, and write inventory.yaml, known_hosts, ssh-key and kubeconfig to DIR, for
you alone to read. After gardenadm init, also write shoot-uid, which names the backup bucket, and
shootstate.yaml. With --inventory and --ssh-key, the other commands then need no bootstrap cluster.
They also have no Bastion, so they need another route to the machines. A DIR that holds another
cluster's files is refused.`,
		Args: exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !t.needsCluster() {
				return errors.New("an export reads the bootstrap cluster: add --namespace or --config-dir")
			}
			return t.onAll(cmd.Context(), func(s *session) error { return t.export(cmd.Context(), cmd.Flags(), s, args[0]) })
		},
	}
	t.addLoginFlags(cmd)
	t.addOutputFlag(cmd)
	return withTimeout(cmd, "how long to wait for the machines and save the files (default: each step has its own limit)")
}

func (t *tool) export(ctx context.Context, flags *pflag.FlagSet, s *session, dir string) error {
	files, err := handover.Export(ctx, s.config, s.Connector, dir)
	if err != nil {
		return err
	}
	saved, err := inventory.Read(filepath.Join(dir, "inventory.yaml"))
	if err != nil {
		return err
	}
	first := saved[max(0, slices.IndexFunc(saved, func(m bootstrap.Machine) bool { return m.First }))]
	key := "YOUR_KEY"
	if slices.Contains(files, "ssh-key") {
		key = shellWord(filepath.Join(dir, "ssh-key"))
	}
	login := []string{"gardenboot ssh --inventory", shellWord(filepath.Join(dir, "inventory.yaml")), "--ssh-key", key}
	var noRoute []string
	if s.config.Bastion == nil {
		login = append(login, flagWords(flags, "internal", "jump", "proxy", "proxy-command")...)
	} else {
		noRoute = t.warnOfRoute(s.Machines())
	}
	result := struct {
		Directory string   `json:"directory"`
		Files     []string `json:"files"`
		Machine   string   `json:"machine"`
		NoRoute   []string `json:"noRoute,omitempty"`
	}{dir, files, first.Name, noRoute}
	return show(t, result, func(w io.Writer) {
		fmt.Fprintf(w, "Wrote %s to %s. To log in to %s without the bootstrap cluster:\n  %s\n",
			strings.Join(files, ", "), dir, first.Name, strings.Join(login, " "))
	})
}

// warnOfRoute is for an export that went through the Bastion, which the saved files cannot
// use. It returns the machines that have no external address either.
func (t *tool) warnOfRoute(machines []bootstrap.Machine) (noRoute []string) {
	for _, m := range machines {
		if _, err := sshtarget.FromAddresses(m.Name, m.Addresses, sshtarget.Direct); err != nil {
			noRoute = append(noRoute, m.Name)
		}
	}
	if len(noRoute) == 0 {
		t.notify("These files have no Bastion, and a firewall may block the external addresses. Try them before you delete the bootstrap cluster.")
		return nil
	}
	t.notify("These files have no route to " + strings.Join(noRoute, ", ") + ": there is no external address, and the Bastion needs the bootstrap cluster.")
	t.notify("Keep that cluster until the files work with --jump HOST, for a host in the machines' network, or with --internal over a VPN.")
	return noRoute
}
