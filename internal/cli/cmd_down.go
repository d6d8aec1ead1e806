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

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/extension"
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
afresh. Self-managed machines always stay. It also removes the keys that ssh-config has written
to your cache directory. A Bastion that could not be made again is removed only with --all, or by
bastions remove.

If init has not succeeded but may have left a cluster, both log in to its machine and look: give
them the flags with which up reached it. The credentials in --config-dir replace the deployed ones,
unless that directory has a fault.`,
		Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case !all && !deleteMachines && (options.Force || t.login.allowManaged):
				return errors.New("--force-running-cluster and --allow-managed go with --delete-machines or --all")
			case !all && !deleteMachines && confirmation != "":
				return errors.New("--confirm goes with --delete-machines or --all")
			}
			return nil
		},
		RunE: t.deletingInNamespace(t.removingKeyDir(func(ctx context.Context, c client.Client, namespace string, _ []string) error {
			if !all && !deleteMachines {
				return t.removeBastions(ctx, c, namespace)
			}
			options.OnlyMachines = deleteMachines
			return t.destroy(ctx, c, namespace, options, confirmation)
		})),
	}
	t.addLoginFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&deleteMachines, "delete-machines", false, "delete the Worker and its machines too; asks for confirmation")
	flags.BoolVar(&all, "all", false, "delete all that up has made in the cloud; lists it and asks for confirmation")
	flags.BoolVar(&options.Force, "force-running-cluster", false, "go on although a cluster runs on the machines, or that cannot be ruled out")
	flags.StringVar(&confirmation, "confirm", "", "in place of the question: the Worker's name, or with --all the namespace")
	cmd.MarkFlagsMutuallyExclusive("all", "delete-machines")
	return cmd
}

func (t *tool) destroy(ctx context.Context, c client.Client, namespace string, options handover.DestroyOptions, confirmation string) error {
	what, want := "the namespace", namespace
	if options.OnlyMachines {
		deployed, err := findDeployed(ctx, c, namespace)
		if err != nil {
			return err
		}
		what, want = "the Worker's name", deployed.Worker.Name
	}
	if t.cluster.configDir != "" {
		// The fault may be in the credentials, and the deployed ones may be the last that work.
		if dir, err := t.loadDirectory(ctx); err != nil {
			t.notify("The deployed credentials stay, because the directory has a fault. To see it: gardenboot plan -d " + shellWord(t.cluster.configDir))
		} else {
			options.Companions = dir.Config.Companions
		}
	}
	asked := false
	options.AllowManaged, options.Login, options.Observer = t.login.allowManaged, t.applyLogin, t.observer()
	options.Confirm = func(ctx context.Context, objects []string) error {
		asked = true
		fmt.Fprintf(t.stderr, "To be deleted:\n  %s\n", strings.Join(objects, "\n  "))
		fmt.Fprintln(t.stderr, "What init itself has made in the cloud, such as a load balancer or a backup bucket, stays.")
		if left := leftByInit(ctx, c, namespace); len(left) > 0 {
			fmt.Fprintf(t.stderr, "If gardenadm init has run, also look for:\n  %s\n", strings.Join(left, "\n  "))
		}
		return t.confirm(ctx, "This deletes them, and the machines' disks.", what, want, confirmation)
	}
	err := handover.Destroy(ctx, c, namespace, options)
	if err == nil && !asked {
		fmt.Fprintf(t.stderr, "Namespace %q holds nothing to delete.\n", namespace)
	}
	return err
}

// leftByInit names what gardenadm init is known to make on the namespace's cloud. It
// returns nothing if the machines were not handed over.
func leftByInit(ctx context.Context, c client.Client, namespace string) []string {
	deployed, err := findDeployed(ctx, c, namespace)
	if err != nil || !extension.Migrating(deployed.Worker) {
		return nil // the tear-down reports what it cannot read
	}
	left := []string{"the DNS record api.internal.<the Shoot's domain>"}
	if more := cloud.Of(deployed.Worker.Spec.Type).Takeover.LeftBehind; more != "" {
		left = append(left, more)
	}
	return left
}

func (t *tool) removeBastions(ctx context.Context, c client.Client, namespace string) error {
	bastions, err := bastion.List(ctx, c, namespace)
	if err != nil {
		return err
	}
	if len(bastions) == 0 {
		t.notify(noBastion(namespace))
		return nil
	}
	g := flow.New("down")
	for _, b := range bastions {
		if b.Irreplaceable {
			return fmt.Errorf("the Bastion %s stays, because on %s no other can be made since init has run\n"+
				"Without it, you need a jump host or a VPN to reach the machines. Run gardenboot export first, and then: %s", b.Name, b.Type, removalCommand(b))
		}
		addRemoval(g, c, namespace, b.Name)
	}
	return t.runFlow(ctx, g)
}

func removalCommand(b bastion.Info) string {
	return fmt.Sprintf("gardenboot bastions remove %s -n %s", b.Name, b.Namespace)
}

func addRemoval(g *flow.Graph, c client.Client, namespace, name string) {
	g.Add(flow.Task{Name: "Remove Bastion " + name, Run: func(ctx context.Context) error { return bastion.Remove(ctx, c, namespace, name) }})
}

// confirm fails unless the user types want. If answer is set, from --confirm, it is
// used instead of asking.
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
		RunE: func(cmd *cobra.Command, _ []string) error {
			bastions, err := t.listBastions(cmd.Context(), everywhere)
			if err != nil {
				return err
			}
			return show(t, orEmpty(bastions), func(w io.Writer) {
				fmt.Fprintln(w, "NAMESPACE\tNAME\tAGE\tADDRESS\tPHASE\tHOLDER\tKEPT")
				for _, b := range bastions {
					kept := "no"
					if b.Kept {
						kept = "yes"
					}
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", b.Namespace, b.Name,
						duration.HumanDuration(time.Since(b.Created)), cmp.Or(b.Host, "-"), b.Phase, cmp.Or(b.Holder, "-"), kept)
				}
			})
		},
	}
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "look in every namespace")
	t.addOutputFlag(cmd)
	cmd.AddCommand(&cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a Bastion and its keys, whoever holds it",
		Args:  exactly(1),
		RunE: t.deletingInNamespace(func(ctx context.Context, c client.Client, namespace string, args []string) error {
			// bastion.Remove succeeds if the Bastion does not exist, which would hide a wrong
			// namespace.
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

// listBastions says so if it finds none.
func (t *tool) listBastions(ctx context.Context, everywhere bool) (_ []bastion.Info, err error) {
	var (
		c         client.Client
		namespace string
	)
	if everywhere {
		c, err = t.bootstrapClient(ctx)
	} else {
		c, namespace, err = t.locate(ctx)
	}
	if err != nil {
		return nil, err
	}
	bastions, err := bastion.List(ctx, c, namespace)
	if err == nil && len(bastions) == 0 {
		t.notify(noBastion(namespace))
	}
	return bastions, err
}

func noBastion(namespace string) string {
	if namespace == metav1.NamespaceAll {
		return "No namespace has a Bastion of gardenboot's."
	}
	return fmt.Sprintf("Namespace %q has no Bastion of gardenboot's. To look in all: gardenboot bastions -A", namespace)
}
