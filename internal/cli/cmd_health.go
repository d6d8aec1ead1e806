package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/gardenboot/gardenboot/bootstrap/health"
)

// exitUnhealthy sets a cluster that does not work apart from a failure to look at it.
const exitUnhealthy = 2

func (t *tool) healthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Ask the API servers, the Nodes, the control plane's pods and each login whether they work",
		Long: `Log in to every machine, and ask the API server on each one that has an admin kubeconfig.
The exit code is 0 if the cluster is healthy, 2 if it is not, and 1 if we could not look.`,
		Example: "  gardenboot health --wait -o json",
		Args:    cobra.NoArgs,
	}
	var expect, kubeconfig string
	flags := cmd.Flags()
	wait := flags.Bool("wait", false, "ask again until the cluster is healthy")
	timeout := flags.Duration("timeout", 5*time.Minute, "how long --wait goes on")
	addChoice(cmd, flags, &expect, "expect", "", "how much has to work; auto is all, unless up was told that init makes less", "auto",
		string(health.ExpectAll), string(health.ExpectReadyNode), string(health.ExpectNode), string(health.ExpectAPIServer), string(health.ExpectLogins))
	flags.StringVar(&kubeconfig, "machine-kubeconfig", "", "`path` of the admin kubeconfig on the machines (default: where init left it, or /etc/kubernetes/admin.conf)")
	t.addLoginFlags(cmd)
	t.addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		given := health.Options{Kubeconfig: kubeconfig}
		if expect != "auto" {
			given.Expect = health.Expect(expect)
		}
		switch {
		case *timeout <= 0:
			return errors.New("--timeout must be positive")
		case *wait:
			given.Wait = *timeout
		case flags.Changed("timeout"):
			return errors.New("--timeout goes with --wait")
		}
		return t.health(cmd.Context(), given)
	}
	return cmd
}

func (t *tool) health(ctx context.Context, o health.Options) error {
	s, err := t.newSession(ctx)
	if err != nil {
		return err
	}
	stored, err := s.deployed.HealthOptions(ctx)
	if err != nil {
		return err
	}
	o.Expect, o.Kubeconfig = cmp.Or(o.Expect, stored.Expect), cmp.Or(o.Kubeconfig, stored.Kubeconfig)
	var report health.Report
	err = t.withStatusLine(ctx, "Asking the cluster", func(ctx context.Context) (err error) {
		report, err = health.Check(ctx, s.config, o)
		return err
	})
	if err != nil && (len(report.Machines) == 0 || ctx.Err() != nil) {
		return err
	}
	err = errors.Join(err, show(t, report, func(w io.Writer) { fmt.Fprint(w, report) }))
	if err != nil || report.Healthy {
		return err
	}
	t.notify("To find the cause, run gardenboot diagnose with the same login flags.")
	return remoteExitError(exitUnhealthy)
}
