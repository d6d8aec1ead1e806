package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/flow"
)

func (t *tool) bastionsCommand() *cobra.Command {
	var everywhere bool
	cmd := &cobra.Command{
		Use:   "bastions",
		Short: "Find and remove Bastions that were left behind",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, namespace, err := t.locate(cmd.Context())
			if err != nil {
				return err
			}
			if everywhere {
				namespace = ""
			}
			bastions, err := bastion.List(cmd.Context(), c, namespace)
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
		},
	}
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "look in every namespace")
	t.addOutputFlag(cmd)
	cmd.AddCommand(&cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a Bastion and its keys, whoever holds it",
		Args:  exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, namespace, err := t.locate(cmd.Context())
			if err != nil {
				return err
			}
			// Remove takes a missing one for success, which would hide a wrong namespace.
			key := client.ObjectKey{Namespace: namespace, Name: args[0]}
			if err := c.Get(cmd.Context(), key, &extensionsv1alpha1.Bastion{}); err != nil {
				return fmt.Errorf("look for Bastion %s (gardenboot bastions -A lists them): %w", key, err)
			}
			g := flow.New("bastions")
			addRemoval(g, c, namespace, args[0])
			_, err = g.Run(cmd.Context(), flow.Options{Observer: t.observer()})
			return err
		},
	})
	return cmd
}
