package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/flow"
)

// planStep is a flow.Step with the names that it has in JSON.
type planStep struct {
	Name  string   `json:"name"`
	After []string `json:"after,omitempty"`
	Stage int      `json:"stage"`
}

func (t *tool) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan -d DIR",
		Short: "Check the manifests and show what up would make, without a cluster",
		Long: `Check the manifests, without a cluster or a cloud. Then show a summary of what up would make
and of what could not be checked, and list up's steps. With --output it prints only the steps,
unless you add --summary.`,
	}
	f := t.addUpFlags(cmd)
	onlySummary := cmd.Flags().Bool("summary", false, "print only the summary")
	t.addOutputFlag(cmd, "mermaid")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *onlySummary && t.output == "mermaid" {
			return errors.New("--output mermaid draws the steps, and --summary has none: leave one out")
		}
		dir, err := t.loadDirectory(cmd.Context())
		if err != nil {
			return err
		}
		c, err := t.handoverConfig(dir, f, args)
		if err != nil {
			return err
		}
		if err := c.Validate(); err != nil {
			return err
		}
		if t.login.wantsBastion() {
			c.Bootstrap.Bastion = &bastion.Options{}
		}
		summary, err := summarize(c, os.DirFS(t.cluster.configDir))
		if err != nil {
			return err
		}
		if *onlySummary {
			return show(t, summary, summary.write)
		}
		g := flow.New("handover")
		dir.AddTo(g, c)
		return t.showPlan(summary, g)
	}
	return cmd
}

func (t *tool) showPlan(summary planSummary, g *flow.Graph) error {
	if t.output == "mermaid" {
		_, err := io.WriteString(t.stdout, g.Mermaid())
		return err
	}
	var steps []planStep
	for _, s := range g.Plan() {
		steps = append(steps, planStep{Name: s.Name, After: s.After, Stage: s.Stage})
	}
	return show(t, steps, func(w io.Writer) {
		summary.write(w)
		fmt.Fprintln(w, "\nSTAGE\tSTEP\tAFTER")
		for _, s := range steps {
			fmt.Fprintf(w, "%d\t%s\t%s\n", s.Stage, s.Name, strings.Join(s.After, ", "))
		}
	})
}
