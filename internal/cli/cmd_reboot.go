package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gardenboot/gardenboot/bootstrap"
)

func (t *tool) rebootCommand() *cobra.Command {
	var f manyFlags
	cmd := &cobra.Command{
		Use:   "reboot MACHINE...",
		Short: "Restart machines one at a time, without losing the control plane's quorum",
		Long: `Restart machines one at a time. A machine is done when it takes a login again and its own API
server, if it has one, is ready. No machine is restarted while another is down or not ready.
The script of --wait-for runs as root, after those waits.`,
		Example:           "  gardenboot reboot --all",
		ValidArgsFunction: t.completeMachine,
		RunE: func(cmd *cobra.Command, args []string) error {
			return t.reboot(cmd.Context(), f, strings.Join(args, ","))
		},
	}
	t.addRollFlags(cmd, &f)
	cmd.Flags().DurationVar(&f.waitTimeout, "timeout", 10*time.Minute, "how long each machine has to come back, and then for each check")
	t.addLoginFlags(cmd)
	return cmd
}

func (t *tool) reboot(ctx context.Context, f manyFlags, machines string) error {
	t.login.sudo = true
	options, err := t.eachOptions(f, machines)
	if err != nil {
		return err
	}
	s, err := t.newSession(ctx)
	if err != nil {
		return err
	}
	report := t.newRollReport()
	err = t.withStatusLine(ctx, "Rebooting", func(ctx context.Context) error {
		return bootstrap.Reboot(ctx, s.config, append(options, bootstrap.Results(&report.results))...)
	})
	return report.finish(ctx, err, exitFailure, true)
}
