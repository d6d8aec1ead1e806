package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/sshtarget"
)

func (t *tool) logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs [MACHINE]",
		Short: "Print init's output, and follow it to its end",
		Long: `Print the output of the latest attempt of init from its beginning, and follow it to its end. The
exit code is 0 only if init has succeeded. Ctrl-C leaves init running. The output may hold secrets.`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: t.completeMachine,
		RunE: func(cmd *cobra.Command, args []string) error {
			return t.onOne(cmd.Context(), strings.Join(args, ""), func(_ *session, conn *sshtarget.Conn) error {
				t.shown = true // a failure must not add JSON to init's output
				lines := sshtarget.NewPrefixer(asText(t.stdout))
				stdout, stderr := lines.Writer(conn.Name()), lines.Writer(conn.Name())
				err := handover.FollowInit(cmd.Context(), conn, stdout, stderr)
				if cmd.Context().Err() != nil {
					return err // a write may still be blocked, and Close would wait for it
				}
				if errors.Is(err, handover.ErrInitFailed) { // the usual advice names a flag that logs lacks
					err = errors.New(errs.ForTool(err) + "\nTo start init again, run up with --retry-init")
				}
				return errors.Join(err, stdout.Close(), stderr.Close())
			})
		},
	}
	t.addLoginFlags(cmd)
	return cmd
}
