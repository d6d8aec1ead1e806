package handover

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// FollowInit copies the output of the latest attempt of init on a machine, from its
// beginning, and returns when init has ended. It acts as root, and changes nothing.
// When ctx ends, init keeps running.
//
// The result is nil only if init has succeeded. After a failure it is [ErrInitFailed],
// and [ErrNotFound] if init was never started on that machine.
func FollowInit(ctx context.Context, conn *sshtarget.Conn, stdout, stderr io.Writer) error {
	root := conn.Sudo()
	attempt, _, err := guard.LastInit(ctx, root)
	if err != nil {
		return err
	}
	if attempt == 0 {
		return fmt.Errorf("the output of init: %w, since init was not started on %s", ErrNotFound, conn.Name())
	}
	job := root.Job(guard.InitJob(attempt))
	job.Stdout, job.Stderr = stdout, stderr
	err = job.Wait(ctx)
	switch exit, exited := errors.AsType[*sshtarget.ExitError](err); {
	case exited:
		return &initError{machine: conn.Name(), how: fmt.Sprintf("exit status %d", exit.Code), cause: err}
	case errors.Is(err, sshtarget.ErrJobLost):
		return &initError{machine: conn.Name(), how: sshtarget.ErrJobLost.Error(), cause: err}
	}
	return err
}
