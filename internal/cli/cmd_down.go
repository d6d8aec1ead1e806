package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
)

func (t *tool) downCommand() *cobra.Command {
	var (
		deleteMachines, all bool
		confirmation        string
		options             handover.DestroyOptions
	)
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Remove the Bastion and, only if asked, the machines or all that up has made",
		Long: `Remove the Bastion, also from under a command that uses it. With --delete-machines, then delete
the Worker and its machines, unless they were handed over. With --all, delete the DNSRecord, the
machines, the Infrastructure and our keys and records, also after a migration, so that up starts
afresh. Self-managed machines always stay.`,
		Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case !all && (options.Force || options.AllowManaged):
				return errors.New("--force-running-cluster and --allow-managed go with --all")
			case !all && !deleteMachines && confirmation != "":
				return errors.New("--confirm goes with --delete-machines or --all")
			}
			return nil
		},
		RunE: t.inNamespace(func(ctx context.Context, c client.Client, namespace string, _ []string) error {
			if all {
				return t.destroy(ctx, c, namespace, options, confirmation)
			}
			return t.down(ctx, c, namespace, deleteMachines, confirmation)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&deleteMachines, "delete-machines", false, "delete the Worker and its machines too; asks for confirmation")
	flags.BoolVar(&all, "all", false, "delete all that up has made in the cloud; lists it and asks for confirmation")
	flags.BoolVar(&options.Force, "force-running-cluster", false, "go on although init has succeeded or is running")
	flags.BoolVar(&options.AllowManaged, "allow-managed", false, "accept a bootstrap cluster that runs gardenlet or gardener-operator")
	flags.StringVar(&confirmation, "confirm", "", "in place of the question: the Worker's name, or with --all the namespace")
	cmd.MarkFlagsMutuallyExclusive("all", "delete-machines")
	return cmd
}

func (t *tool) destroy(ctx context.Context, c client.Client, namespace string, options handover.DestroyOptions, confirmation string) error {
	asked := false
	options.Observer, options.Confirm = t.observer(), func(ctx context.Context, objects []string) error {
		asked = true
		fmt.Fprintf(t.stderr, "To be deleted:\n  %s\n", strings.Join(objects, "\n  "))
		fmt.Fprintln(t.stderr, "What init itself has made in the cloud, such as a load balancer or a backup bucket, stays.")
		return t.confirm(ctx, "This deletes them, and the machines' disks.", "the namespace", namespace, confirmation)
	}
	err := handover.Destroy(ctx, c, namespace, options)
	if err == nil && !asked {
		fmt.Fprintf(t.stderr, "Namespace %q holds nothing to delete.\n", namespace)
	}
	return err
}

func (t *tool) down(ctx context.Context, c client.Client, namespace string, deleteMachines bool, confirmation string) error {
	bastions, err := bastion.List(ctx, c, namespace)
	if err != nil {
		return err
	}
	g := flow.New("down")
	var removed []flow.ID
	for _, b := range bastions {
		removed = append(removed, addRemoval(g, c, namespace, b.Name))
	}
	if deleteMachines {
		worker, err := deletableWorker(ctx, c, namespace)
		if err != nil {
			return err
		}
		warning := fmt.Sprintf("This deletes all machines of Worker %s, with their disks.", client.ObjectKeyFromObject(worker))
		if err := t.confirm(ctx, warning, "the Worker's name", worker.Name, confirmation); err != nil {
			return err
		}
		// The Bastion goes first: on Azure it cannot be deleted without the Worker.
		g.Add(flow.Task{Name: "Delete Worker " + worker.Name, After: removed, Run: func(ctx context.Context) error { return deleteWorker(ctx, c, worker) }})
	} else if len(bastions) == 0 {
		fmt.Fprintf(t.stderr, "Namespace %q has no Bastion of gardenboot's. To look in all: gardenboot bastions -A\n", namespace)
		return nil
	}
	return t.runFlow(ctx, g)
}

func addRemoval(g *flow.Graph, c client.Client, namespace, name string) flow.ID {
	return g.Add(flow.Task{Name: "Remove Bastion " + name, Run: func(ctx context.Context) error { return bastion.Remove(ctx, c, namespace, name) }})
}

// deletableWorker returns the namespace's Worker, unless its migration has begun.
func deletableWorker(ctx context.Context, c client.Client, namespace string) (*extensionsv1alpha1.Worker, error) {
	worker, err := findWorker(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	last := worker.Status.LastOperation
	if worker.Annotations[constants.GardenerOperation] == constants.GardenerOperationMigrate || last != nil && last.Type == gardencorev1beta1.LastOperationTypeMigrate {
		return nil, fmt.Errorf("the machines of Worker %s were handed over to the cluster that runs on them: delete them there or, if init has failed, with down --all", client.ObjectKeyFromObject(worker))
	}
	return worker, nil
}

func deleteWorker(ctx context.Context, c client.Client, confirmed *extensionsv1alpha1.Worker) error {
	// Minutes may have passed since the question.
	current, err := deletableWorker(ctx, c, confirmed.Namespace)
	if errors.Is(err, errNoWorker) {
		return nil
	} else if err != nil {
		return err
	}
	if current.UID != confirmed.UID {
		return fmt.Errorf("the Worker in namespace %q was replaced since you confirmed: run down again", confirmed.Namespace)
	}
	worker, err := bootstrap.NewWorker(bootstrap.Config{Client: c, Worker: current})
	if err != nil {
		return err
	}
	if err := worker.Destroy(ctx); err != nil {
		return err
	}
	return worker.WaitCleanup(ctx)
}

// confirm asks for want, unless answer is given.
func (t *tool) confirm(ctx context.Context, warning, what, want, answer string) error {
	if _, canAsk := t.keyboard(); answer == "" && canAsk {
		fmt.Fprintf(t.stderr, "%s Type %q to go on: ", warning, want)
		line, err := typed(ctx, func() ([]byte, error) { return bufio.NewReader(t.stdin).ReadBytes('\n') })
		if err != nil {
			return err
		}
		answer = strings.TrimSpace(string(line))
	}
	if answer != want {
		return fmt.Errorf("nothing was deleted: confirm with %s, as in --confirm %s", what, want)
	}
	return nil
}

func (t *tool) bastionsCommand() *cobra.Command {
	var everywhere bool
	cmd := &cobra.Command{
		Use:   "bastions",
		Short: "Find and remove Bastions that were left behind",
		Args:  cobra.NoArgs,
		RunE: t.inNamespace(func(ctx context.Context, c client.Client, namespace string, _ []string) error {
			if everywhere {
				namespace = ""
			}
			bastions, err := bastion.List(ctx, c, namespace)
			if err != nil {
				return err
			}
			return show(t, orEmpty(bastions), func(w io.Writer) {
				fmt.Fprintln(w, "NAMESPACE\tNAME\tAGE\tADDRESS\tPHASE\tHOLDER")
				for _, b := range bastions {
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", b.Namespace, b.Name,
						duration.HumanDuration(time.Since(b.Created)), cmp.Or(b.Host, "-"), b.Phase, cmp.Or(b.Holder, "-"))
				}
			})
		}),
	}
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "look in every namespace")
	t.addOutputFlag(cmd)
	cmd.AddCommand(&cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a Bastion and its keys, whoever holds it",
		Args:  exactly(1),
		RunE: t.inNamespace(func(ctx context.Context, c client.Client, namespace string, args []string) error {
			// Remove takes a missing one for success, which would hide a wrong namespace.
			key := client.ObjectKey{Namespace: namespace, Name: args[0]}
			if err := c.Get(ctx, key, &extensionsv1alpha1.Bastion{}); err != nil {
				return fmt.Errorf("look for Bastion %s (gardenboot bastions -A lists them): %w", key, err)
			}
			g := flow.New("bastions")
			addRemoval(g, c, namespace, args[0])
			return t.runFlow(ctx, g)
		}),
	})
	return cmd
}
