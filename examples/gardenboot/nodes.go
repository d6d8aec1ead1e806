package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
	"github.com/gardenboot/gardenboot/bootstrap/node"
)

// targetFlags say how the new cluster is reached.
type targetFlags struct{ kubeconfig, machine string }

func (t *tool) addTargetFlags(cmd *cobra.Command) *targetFlags {
	f := &targetFlags{}
	cmd.Args = cobra.NoArgs
	cmd.Flags().StringVar(&f.kubeconfig, "target-kubeconfig", "", "kubeconfig of the new cluster (default: a tunnel, with the machine's "+adminKubeconfig+")")
	cmd.Flags().StringVar(&f.machine, "api-server-machine", "", "the MACHINE to tunnel to")
	cmd.MarkFlagsMutuallyExclusive("target-kubeconfig", "api-server-machine")
	t.addLoginFlags(cmd)
	t.addOutputFlag(cmd)
	return f
}

// inTarget calls use with the new cluster. It logs in to the machines only for
// a tunnel or if needsLogin; otherwise the session is nil.
func (t *tool) inTarget(ctx context.Context, f *targetFlags, needsLogin bool, use func(*rest.Config, *session) error) error {
	if f.kubeconfig == "" {
		return t.attached(ctx, func(s *session) error {
			config, err := s.apiServer(ctx, f.machine)
			if err != nil {
				return err
			}
			return use(config, s)
		})
	}
	config, err := loadKubeconfig(f.kubeconfig, "").ClientConfig()
	if err != nil {
		return fmt.Errorf("--target-kubeconfig: %w", err)
	}
	if !needsLogin {
		return use(config, nil)
	}
	return t.attached(ctx, func(s *session) error { return use(config, s) })
}

// withTargetClient is inTarget for those who need a client.
func (t *tool) withTargetClient(ctx context.Context, f *targetFlags, needsLogin bool, use func(client.Client, *session) error) error {
	return t.inTarget(ctx, f, needsLogin, func(config *rest.Config, s *session) error {
		c, err := t.newClient(config)
		if err != nil {
			return err
		}
		return use(c, s)
	})
}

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
			err := step(ctx, t.quietObserver(), "Initialise Nodes", func(ctx context.Context) (err error) {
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
		if s != nil {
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
