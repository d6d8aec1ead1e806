package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

// withTimeout gives cmd a --timeout for its whole run. The clean-up comes on top of
// that, as it does after Ctrl-C.
func withTimeout(cmd *cobra.Command, usage string) *cobra.Command {
	timeout, run := cmd.Flags().Duration("timeout", 0, usage), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return within(cmd.Context(), *timeout, func(ctx context.Context) error {
			cmd.SetContext(ctx)
			return run(cmd, args)
		})
	}
	return cmd
}

// within applies the value of a --timeout to work. Zero means no limit.
func within(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
	switch {
	case timeout < 0:
		return errors.New("--timeout is negative")
	case timeout == 0:
		return work(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := work(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("--timeout %s has passed: %w", timeout, err)
	}
	return err
}
