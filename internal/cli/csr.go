package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
)

func (t *tool) csrCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "approve", Short: "Approve the kubelets' requests that fit a machine, and say why others stay pending"}
	f := t.addTargetFlags(cmd)
	var o csr.Options
	watch := cmd.Flags().BoolP("watch", "w", false, "go on until Ctrl-C")
	networks := cmd.Flags().StringSlice("node-network", nil, "ranges in which the IPs of a machine's own interfaces count, for clouds whose Machines report none")
	cmd.Flags().BoolVar(&o.AllowRejoin, "allow-rejoin", false, "let a bootstrap token get the certificate of a Node that exists")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if o.NodeNetworks, err = parsePrefixes("--node-network", *networks); err != nil {
			return err
		}
		return t.approve(cmd.Context(), f, o, *watch)
	}
	return parent("csr", "Approve kubelets' certificate signing requests", cmd)
}

func (t *tool) approve(ctx context.Context, f *targetFlags, o csr.Options, watch bool) error {
	known, err := t.knownMachines(ctx)
	if err != nil {
		return err
	}
	known.Pools = nil // another pool's machine may claim the same name or IP
	o.Machines = func(ctx context.Context) ([]bootstrap.Machine, error) { return bootstrap.ListMachines(ctx, known) }
	return t.withTargetClient(ctx, f, len(o.NodeNetworks) > 0, func(c client.Client, s *session) error {
		if len(o.NodeNetworks) > 0 {
			o.Connector = s.Connector
		}
		if !watch {
			decisions, err := csr.Approve(ctx, c, o)
			return errors.Join(err, showLines(t, decisions))
		}
		o.Observer = func(d csr.Decision) {
			if t.output == "yaml" {
				fmt.Fprintln(t.stdout, "---")
			}
			_ = show(t, d, func(w io.Writer) { fmt.Fprintln(w, d) }) // approving matters more than saying so
		}
		return csr.Run(ctx, c, o)
	})
}
