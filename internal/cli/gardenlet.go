package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/bootstrap/gardenlet"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/manifest"
)

func (t *tool) gardenletCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "deploy -f FILE --chart CHART --garden-kubeconfig FILE", Short: "Make the first deployment of a gardenlet; an existing one is left alone"}
	target, flags := t.addTargetFlags(cmd), cmd.Flags()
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
		if c.Gardenlet, err = readGardenlet(*file); err != nil {
			return err
		}
		if c.Chart, err = gardenlet.LoadChart(*chart); err != nil {
			return err
		}
		if c.Garden, err = loadKubeconfig(*garden, "").ClientConfig(); err != nil {
			return fmt.Errorf("--garden-kubeconfig: %w", err)
		}
		return t.inTarget(cmd.Context(), target, false, func(config *rest.Config, _ *session) error {
			c.Target = config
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
	g.Add(flow.Task{Name: "Wait for the rollout", After: []flow.ID{deployed}, Skip: !wait, Run: func(ctx context.Context) error { return gardenlet.Wait(ctx, c) }})
	if _, err := g.Run(ctx, flow.Options{Observer: t.observer()}); err != nil {
		return err
	}
	return show(t, result, func(w io.Writer) { fmt.Fprintf(w, "gardenlet %s: %s\n", result.Name, result.Outcome) })
}

func readGardenlet(path string) (*seedmanagementv1alpha1.Gardenlet, error) {
	scheme := runtime.NewScheme()
	data, err := os.ReadFile(path)
	if err = errors.Join(err, seedmanagementv1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	manifests, err := manifest.Parse(path, data, scheme)
	if err != nil {
		return nil, err
	}
	if len(manifests) == 1 {
		if resource, ok := manifests[0].Object.(*seedmanagementv1alpha1.Gardenlet); ok {
			return resource, nil
		}
	}
	return nil, fmt.Errorf("%s must hold one Gardenlet and nothing else", path)
}
