package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/flow"
)

type planStep struct {
	Name  string   `json:"name"`
	After []string `json:"after,omitempty"`
	Stage int      `json:"stage"`
	Skip  bool     `json:"skip,omitempty"`
}

func (t *tool) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan -d DIR",
		Short: "Check the manifests and list the steps of up, without a cluster",
	}
	f := t.addUpFlags(cmd)
	t.addOutputFlag(cmd, "mermaid")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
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
		g := flow.New("handover")
		dir.AddTo(g, c)
		if t.output == "mermaid" {
			_, err := io.WriteString(t.stdout, g.Mermaid())
			return err
		}
		var steps []planStep
		for _, s := range g.Plan() {
			steps = append(steps, planStep{Name: s.Name, After: s.After, Stage: s.Stage, Skip: s.Skip})
		}
		return show(t, steps, func(w io.Writer) {
			fmt.Fprintln(w, "STAGE\tSTEP\tAFTER")
			for _, s := range steps {
				fmt.Fprintf(w, "%d\t%s%s\t%s\n", s.Stage, s.Name, map[bool]string{true: " (skipped)"}[s.Skip], strings.Join(s.After, ", "))
			}
		})
	}
	return cmd
}
