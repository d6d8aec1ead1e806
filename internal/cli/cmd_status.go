package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
)

type status struct {
	Namespace   string             `json:"namespace"`
	Worker      string             `json:"worker"`
	Phase       string             `json:"phase"`
	LastError   string             `json:"lastError,omitempty"`
	Init        handover.InitState `json:"init,omitempty"`
	InitMachine string             `json:"initMachine,omitempty"`
	Bastions    []bastion.Info     `json:"bastions"`
	Machines    []machineInfo      `json:"machines"`
}

type machineInfo struct {
	Name        string               `json:"name"`
	Pool        string               `json:"pool,omitempty"`
	Zone        string               `json:"zone,omitempty"`
	ProviderID  string               `json:"providerID,omitempty"`
	SelfManaged bool                 `json:"selfManaged,omitempty"`
	Addresses   []corev1.NodeAddress `json:"addresses"`
}

func describeMachines(machines []bootstrap.Machine) []machineInfo {
	infos := []machineInfo{}
	for _, m := range machines {
		infos = append(infos, machineInfo{m.Name, m.Pool, m.Zone, m.ProviderID, m.SelfManaged, m.Addresses})
	}
	return infos
}

func printMachines(w io.Writer, machines []machineInfo) {
	fmt.Fprintln(w, "#\tMACHINE\tPOOL\tZONE\tADDRESSES")
	for i, m := range machines {
		var addresses []string
		for _, a := range m.Addresses {
			if !slices.Contains(addresses, a.Address) { // a name often stands under two types
				addresses = append(addresses, a.Address)
			}
		}
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\n", i, m.Name, cmp.Or(m.Pool, "-"), cmp.Or(m.Zone, "-"), strings.Join(addresses, ", "))
	}
}

func (t *tool) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the Worker, its machines, the Bastion and init, without logging in",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := t.status(cmd.Context())
			if err != nil {
				return err
			}
			return show(t, s, s.print)
		},
	}
	cmd.Flags().StringSliceVar(&t.login.pools, "pool", nil, "the control plane pools (default: all)")
	t.addOutputFlag(cmd)
	return cmd
}

func (t *tool) status(ctx context.Context) (status, error) {
	c, err := t.knownMachines(ctx)
	if err != nil {
		return status{}, err
	}
	s := status{Namespace: c.Worker.Namespace, Worker: c.Worker.Name, Phase: "no status yet"}
	if last := c.Worker.Status.LastOperation; last != nil {
		s.Phase = fmt.Sprint(last.Type, " ", last.State)
	}
	if last := c.Worker.Status.LastError; last != nil {
		s.LastError = last.Description
	}
	machines, err := bootstrap.ListMachines(ctx, c)
	if err != nil {
		return status{}, err
	}
	record, err := findRecord(ctx, c)
	if err != nil {
		return status{}, err
	}
	bastions, err := bastion.List(ctx, c.Client, s.Namespace)
	s.Machines, s.Init, s.InitMachine, s.Bastions = describeMachines(machines), record.Init, record.Machine, orEmpty(bastions)
	return s, err
}

func (s status) print(w io.Writer) {
	fmt.Fprintf(w, "Worker:\t%s/%s: %s\n", s.Namespace, s.Worker, s.Phase)
	if s.LastError != "" {
		fmt.Fprintf(w, "Last error:\t%q\n", s.LastError)
	}
	for _, b := range s.Bastions {
		fmt.Fprintf(w, "Bastion:\t%s at %s: %s\n", b.Name, cmp.Or(b.Host, "no address"), b.Phase)
	}
	if s.InitMachine != "" {
		fmt.Fprintf(w, "Init:\t%s on %s\n", s.Init, s.InitMachine)
	}
	fmt.Fprintln(w)
	printMachines(w, s.Machines)
}

func (t *tool) inventoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inventory FILE",
		Short: "Check a file of self-managed machines and list them; other commands take it as --inventory",
		Args:  exactly(1),
		RunE: func(_ *cobra.Command, args []string) error {
			machines, err := inventory.Read(args[0])
			if err != nil {
				return err
			}
			slices.SortFunc(machines, func(a, b bootstrap.Machine) int { return strings.Compare(a.Name, b.Name) }) // as they are numbered
			infos := describeMachines(machines)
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
