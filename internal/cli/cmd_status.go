package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
)

// machineInfo is a machine of an inventory, with the names that it has in JSON.
type machineInfo struct {
	Name        string               `json:"name"`
	Pool        string               `json:"pool,omitempty"`
	Zone        string               `json:"zone,omitempty"`
	ProviderID  string               `json:"providerID,omitempty"`
	SelfManaged bool                 `json:"selfManaged,omitempty"`
	Addresses   []corev1.NodeAddress `json:"addresses"`
}

func printMachines(w io.Writer, machines []machineInfo) {
	fmt.Fprintln(w, "MACHINE\tPOOL\tZONE\tADDRESSES")
	for _, m := range machines {
		var addresses []string
		for _, a := range m.Addresses {
			if !slices.Contains(addresses, a.Address) { // a name often stands under two types
				addresses = append(addresses, a.Address)
			}
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", m.Name, cmp.Or(m.Pool, "-"), cmp.Or(m.Zone, "-"), strings.Join(addresses, ", "))
	}
}

func (t *tool) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the resources, the machines, what is wrong and the next step, without logging in",
		Args:  cobra.NoArgs,
	}
	watch := cmd.Flags().BoolP("watch", "w", false, "show each change until Ctrl-C")
	cmd.Flags().StringSliceVar(&t.login.pools, "pool", nil, "the control plane pools (default: all)")
	t.addOutputFlag(cmd)
	cmd.RunE = t.inNamespace(func(ctx context.Context, c client.Client, namespace string, _ []string) error {
		s, err := diagnose.ReadStatus(ctx, c, namespace, t.login.pools...)
		switch {
		case err != nil:
			return err
		case *watch:
			return t.watchStatus(ctx, c, s)
		case len(s.Resources)+len(s.UnusableMachines) == 0 && s.InitMachine == "":
			return noWorker(namespace)
		}
		return show(t, s, func(w io.Writer) { fmt.Fprint(w, s) })
	})
	return cmd
}

// watchStatus shows s, and then each change. It outlasts an outage of the cluster.
func (t *tool) watchStatus(ctx context.Context, c client.Client, s diagnose.Status) error {
	var (
		namespace = s.Namespace
		shown     string
		err       error
	)
	for ctx.Err() == nil {
		switch state := fmt.Sprint(s, err); {
		case state == shown:
		case err != nil:
			shown = state
			fmt.Fprintf(asText(t.stderr), "%v; trying again\n", err)
		default:
			shown = state
			if err := showNext(t, s, func(w io.Writer) { fmt.Fprintf(w, "--- %s\n%s", time.Now().Format(time.TimeOnly), s) }); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(2 * time.Second):
			s, err = diagnose.ReadStatus(ctx, c, namespace, t.login.pools...)
		}
	}
	return nil
}

func (t *tool) inventoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inventory FILE",
		Short: "Check a file of self-managed machines and list them; other commands take it as --inventory",
		Args:  exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			machines, err := inventory.Read(args[0])
			if err != nil {
				return err
			}
			if len(machines) == 0 {
				t.notify("The file is valid, and its list of machines is empty.")
			} else if machines, err = bootstrap.ListMachines(cmd.Context(), bootstrap.Config{Static: machines}); err != nil { // for their order
				return err
			}
			infos := []machineInfo{}
			for _, m := range machines {
				infos = append(infos, machineInfo{m.Name, m.Pool, m.Zone, m.ProviderID, m.SelfManaged, m.Addresses})
			}
			return show(t, infos, func(w io.Writer) { printMachines(w, infos) })
		},
	}
	t.addOutputFlag(cmd)
	return cmd
}

func (t *tool) kubeconfigCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print the kubeconfig that up has stored in the bootstrap cluster",
		Long:  `Print the kubeconfig that up has stored. If its server cannot be reached from here, use forward.`,
		Args:  cobra.NoArgs,
		RunE: t.inNamespace(func(ctx context.Context, c client.Client, namespace string, _ []string) error {
			ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
			defer cancel()
			kubeconfig, err := handover.Kubeconfig(ctx, c, namespace)
			if err != nil {
				return err
			}
			return t.writeSecret(output, kubeconfig)
		}),
	}
	cmd.Flags().StringVar(&output, "kubeconfig-output", "-", "file to write; - is stdout")
	return cmd
}
