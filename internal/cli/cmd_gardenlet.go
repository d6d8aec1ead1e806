package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/gardenboot/gardenboot/bootstrap/gardenlet"
	"github.com/gardenboot/gardenboot/flow"
)

func (t *tool) gardenletCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "deploy -f FILE --chart CHART --garden-kubeconfig FILE", Short: "Make the first deployment of a gardenlet; an existing one is left alone"}
	f, flags := t.addTargetFlags(cmd), cmd.Flags()
	var c gardenlet.Config
	file := flags.StringP("filename", "f", "", "manifest of the Gardenlet resource")
	chart := flags.String("chart", "", "Gardener's gardenlet chart: a directory or a .tgz file")
	garden := flags.String("garden-kubeconfig", "", "kubeconfig of the garden cluster")
	wait := flags.Bool("wait", true, "wait for the rollout")
	flags.StringVar(&c.Namespace, "target-namespace", "garden", "namespace in which the gardenlet runs")
	flags.DurationVar(&c.Timeout, "timeout", 10*time.Minute, "bounds the deployment, and the wait")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *file == "" || *chart == "" || *garden == "" {
			return errors.New("--filename, --chart and --garden-kubeconfig are required")
		}
		if c.Gardenlet, err = gardenlet.LoadGardenlet(*file); err != nil {
			return err
		}
		if c.Chart, err = gardenlet.LoadChart(*chart); err != nil {
			return err
		}
		if c.Garden, err = loadKubeconfig(*garden, "").ClientConfig(); err != nil {
			return fmt.Errorf("--garden-kubeconfig: %w", err)
		}
		return t.inTarget(cmd.Context(), f, false, func(cluster target) error {
			c.Target = cluster.config
			return t.deployGardenlet(cmd.Context(), c, *wait)
		})
	}
	return parent("gardenlet", "Deploy the first gardenlet", cmd)
}

func (t *tool) deployGardenlet(ctx context.Context, c gardenlet.Config, wait bool) error {
	result := struct {
		Name    string            `json:"name"`
		Outcome gardenlet.Outcome `json:"outcome"`
	}{Name: c.Gardenlet.Name}
	g := flow.New("gardenlet")
	deployed := g.Add(flow.Task{Name: "Deploy gardenlet", Run: func(ctx context.Context) (err error) {
		result.Outcome, err = gardenlet.Deploy(ctx, c)
		return err
	}})
	if wait {
		g.Add(flow.Task{Name: "Wait for the rollout", After: []flow.ID{deployed}, Run: func(ctx context.Context) error { return gardenlet.Wait(ctx, c) }})
	}
	if err := t.runFlow(ctx, g); err != nil {
		return err
	}
	return show(t, result, func(w io.Writer) { fmt.Fprintf(w, "gardenlet %s: %s\n", result.Name, result.Outcome) })
}
