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
	"github.com/gardenboot/gardenboot/flow"
)

func (t *tool) downCommand() *cobra.Command {
	var (
		deleteMachines bool
		confirmation   string
	)
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Remove the Bastion and, only if asked, the machines",
		Long: `Remove the Bastion, also from under a command that uses it. With --delete-machines, then delete
the Worker and its machines, unless they were handed over. The Infrastructure, the DNSRecord
and self-managed machines always stay.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return t.down(cmd.Context(), deleteMachines, confirmation) },
	}
	cmd.Flags().BoolVar(&deleteMachines, "delete-machines", false, "delete the Worker and its machines too; asks for confirmation")
	cmd.Flags().StringVar(&confirmation, "confirm", "", "the Worker's name, in place of the question")
	return cmd
}

func (t *tool) down(ctx context.Context, deleteMachines bool, confirmation string) error {
	if confirmation != "" && !deleteMachines {
		return errors.New("--confirm goes with --delete-machines")
	}
	c, namespace, err := t.locate(ctx)
	if err != nil {
		return err
	}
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
		if err := t.confirm(ctx, worker, confirmation); err != nil {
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
		return nil, fmt.Errorf("the machines of Worker %s were handed over to the cluster that runs on them: delete them there", client.ObjectKeyFromObject(worker))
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

func (t *tool) confirm(ctx context.Context, worker *extensionsv1alpha1.Worker, answer string) error {
	if _, canAsk := t.keyboard(); answer == "" && canAsk {
		fmt.Fprintf(t.stderr, "This deletes all machines of Worker %s, with their disks. Type %q to go on: ", client.ObjectKeyFromObject(worker), worker.Name)
		typed := make(chan string, 1)
		go func() {
			line, _ := bufio.NewReader(t.stdin).ReadString('\n') // no line is no confirmation
			typed <- strings.TrimSpace(line)
		}()
		select {
		case answer = <-typed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if answer != worker.Name {
		return fmt.Errorf("nothing was deleted: confirm with the Worker's name, as in --confirm %s", worker.Name)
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
