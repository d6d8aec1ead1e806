package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
	"github.com/gardenboot/gardenboot/bootstrap/node"
)

func (t *tool) nodeCommand() *cobra.Command {
	return parent("node", "Initialise Nodes without a cloud controller, and list load balancer targets", t.nodeInitCommand(), t.nodeTargetsCommand())
}

func (t *tool) nodeInitCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "init", Short: "Give each machine's Node its provider ID, addresses and labels, and remove the taint"}
	f := t.addTargetFlags(cmd)
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "how long to wait for the Nodes to register")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		known, err := t.knownMachines(ctx)
		if err != nil {
			return err
		}
		machines, err := bootstrap.WaitMachines(ctx, known.config)
		if err != nil {
			return err
		}
		return t.inTarget(ctx, f, false, func(cluster target) error {
			ctx, cancel := context.WithTimeout(ctx, *timeout)
			defer cancel()
			var results []node.Result
			err := t.withStatusLine(ctx, "Initialising Nodes", func(ctx context.Context) (err error) {
				results, err = node.Wait(ctx, cluster.client, machines)
				return err
			})
			return errors.Join(err, showLines(t, results))
		})
	}
	return cmd
}

func (t *tool) nodeTargetsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "targets", Short: "List the Nodes' provider IDs and IPs for a load balancer"}
	f := t.addTargetFlags(cmd)
	var addressType, family string
	addChoice(cmd, cmd.Flags(), &addressType, "address-type", "", "which IP to take", "any", string(corev1.NodeInternalIP), string(corev1.NodeExternalIP))
	addChoice(cmd, cmd.Flags(), &family, "ip-family", "", "which IP to take", "any", string(corev1.IPv4Protocol), string(corev1.IPv6Protocol))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o := node.TargetOptions{Type: corev1.NodeAddressType(strings.TrimPrefix(addressType, "any")), Family: corev1.IPFamily(strings.TrimPrefix(family, "any"))}
		return t.inTarget(cmd.Context(), f, false, func(cluster target) error {
			targets, err := node.Targets(cmd.Context(), cluster.client, o)
			if err != nil {
				return err
			}
			if len(targets) == 0 {
				err = t.explainNoTargets(cmd.Context(), cluster.client, o)
			}
			return errors.Join(err, showLines(t, targets))
		})
	}
	return cmd
}

func (t *tool) explainNoTargets(ctx context.Context, c client.Client, o node.TargetOptions) error {
	var nodes corev1.NodeList
	if err := c.List(ctx, &nodes); err != nil {
		return fmt.Errorf("list the Nodes: %w", err)
	}
	if len(nodes.Items) == 0 {
		t.notify("There is no target, because no Node has registered yet.")
	}
	for _, n := range nodes.Items {
		if reason := o.Exclusion(&n); reason != "" {
			t.notify(fmt.Sprintf("Node %q is no target: %s.", n.Name, reason))
		}
	}
	return nil
}

func (t *tool) csrCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "approve", Short: "Approve the kubelets' requests that fit a machine, and say why others stay pending"}
	f := t.addTargetFlags(cmd)
	var o csr.Options
	watch := cmd.Flags().BoolP("watch", "w", false, "go on until Ctrl-C")
	networks := cmd.Flags().StringSlice("node-network", nil, "ranges in which the IPs of a machine's own interfaces count, for clouds whose Machines report none")
	cmd.Flags().BoolVar(&o.AllowRejoin, "allow-rejoin", false, "let a bootstrap token get the certificate of a Node that exists")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		o.NodeNetworks, err = parsePrefixes("--node-network", *networks)
		if err != nil {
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
	known.config.Pools = nil // another pool's machine may claim the same name or IP
	o.Machines = func(ctx context.Context) ([]bootstrap.Machine, error) {
		return bootstrap.ListMachines(ctx, known.config)
	}
	return t.inTarget(ctx, f, len(o.NodeNetworks) > 0, func(cluster target) error {
		o.Connector = cluster.logins
		if !watch {
			decisions, err := csr.Approve(ctx, cluster.client, o)
			if err == nil && len(decisions) == 0 {
				t.notify("No request is pending. To wait for some, add --watch.")
			}
			return errors.Join(err, showLines(t, decisions))
		}
		o.Observer = func(d csr.Decision) {
			_ = showNext(t, d, func(w io.Writer) { fmt.Fprintln(w, d) }) // approving matters more than saying so
		}
		return csr.Run(ctx, cluster.client, o)
	})
}
