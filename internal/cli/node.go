package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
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
		machines, err := bootstrap.WaitMachines(ctx, known)
		if err != nil {
			return err
		}
		return t.withTargetClient(ctx, f, false, func(c client.Client, _ *session) error {
			ctx, cancel := context.WithTimeout(ctx, *timeout)
			defer cancel()
			var results []node.Result
			err := t.waiting(ctx, "Initialising Nodes", func(ctx context.Context) (err error) {
				results, err = node.Wait(ctx, c, machines)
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
		return t.withTargetClient(cmd.Context(), f, false, func(c client.Client, _ *session) error {
			targets, err := node.Targets(cmd.Context(), c, o)
			if err != nil {
				return err
			}
			return showLines(t, targets)
		})
	}
	return cmd
}
