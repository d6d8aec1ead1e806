package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// ErrInitFailed says that init exited with a failure, or ended without an exit
// code. Every rerun says so again, until one sets [Init.Retry] or a new
// [Init.RetryID]. The message leaves init's output out, which may hold secrets;
// errors.As finds the [*sshtarget.ExitError] that has its end.
var ErrInitFailed = errors.New("init has failed")

type initError struct {
	machine, how string
	cause        error
}

func (e *initError) Error() string {
	return fmt.Sprintf("%v on %s: %s; read its output, remove the cause, and run again with a retry of init%v", ErrInitFailed, e.machine, e.how, retryField())
}

// retryField is empty for the tool, which names its flag on a line of its own.
func retryField() error {
	return errs.GoOrTool(" (Init.Retry, or in a controller a new Init.RetryID)", "")
}

func (e *initError) Unwrap() error { return errors.Join(ErrInitFailed, e.cause, retryField()) }

// Init starts the command on the chosen machine and follows it to its end. If an
// earlier run has started it, Init only follows it, and if that has seen it
// succeed, Init does nothing. Before a start, Init uploads [Init.Binary] and runs
// [Init.Before], unless [Steps.PrepareMachine] has done so.
func (s *Steps) Init(ctx context.Context, conn *bootstrap.Connector) error {
	prepared, err := s.prepared(ctx)
	if err != nil {
		return err
	}
	if !prepared {
		for _, task := range s.config.installTasks() {
			if err := s.beforeInit(ctx, conn, task); err != nil {
				return fmt.Errorf("%s: %w", task.Name, err)
			}
		}
	}
	return s.runInit(ctx, conn)
}

// attempt is the chosen machine, and what is known of init on it.
type attempt struct {
	root   *sshtarget.Conn
	record Record
	// Each start of init is a job on the machine. number is how many there are,
	// and job is the state of the last.
	number int
	job    sshtarget.JobStatus
}

func (s *Steps) inspect(ctx context.Context, conn *bootstrap.Connector) (a attempt, err error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	if a.root, a.record, err = s.connect(ctx, conn); err != nil || a.record.Init == InitSucceeded {
		return a, err
	}
	if a.number, a.job, err = guard.LastInit(ctx, a.root); err != nil {
		_ = a.root.Close()
	}
	return a, err
}

// due reports whether init has to be started. It goes mainly by the job on the
// machine, because a run may have been killed before it could update the record.
func (a attempt) due(init Init) bool {
	switch {
	case a.record.Init == InitSucceeded, a.job.State == sshtarget.JobRunning, a.job.State == sshtarget.JobExited && a.job.Code == 0:
		return false
	case a.job.State == sshtarget.JobMissing && a.record.Init == InitPending:
		return true
	}
	// A run that was killed after it had recorded the ID may not have started its job.
	unused := init.RetryID != a.record.retryID || a.number < a.record.starting
	return init.Retry || init.RetryID != "" && unused
}

func (s *Steps) runInit(ctx context.Context, conn *bootstrap.Connector) error {
	a, err := s.inspect(ctx, conn)
	if err != nil {
		return err
	}
	defer a.root.Close()
	if a.record.Init != InitPending || a.number > 0 {
		if err := s.keepBastion(ctx, conn); err != nil {
			return err
		}
	}
	machine, due := a.record.Machine, a.due(s.config.Init)
	switch {
	case a.record.Init == InitSucceeded:
		flow.Status(ctx, "has already succeeded on "+machine)
		return nil
	case !due && a.job.State == sshtarget.JobMissing:
		return &initError{machine: machine, how: "it was started, but the machine no longer knows how it ended"}
	case due:
		if err := s.checkDeployed(ctx); err != nil {
			return err
		}
		if err := s.keepBastion(ctx, conn); err != nil {
			return err
		}
		flow.Status(ctx, "running on "+machine)
		if err := s.recordStarting(ctx, a.number+1); errors.Is(err, errAlreadySucceeded) {
			return nil
		} else if err != nil {
			return err
		}
		a.number++
	default:
		flow.Status(ctx, "following the init that an earlier run started on "+machine)
		if err := s.spendRetryID(ctx, a); err != nil {
			return err
		}
	}

	job, err := s.start(ctx, a)
	if err != nil {
		return err
	}
	if due || a.record.Init == InitPending {
		if err := s.recordInit(ctx, InitStarted); err != nil {
			return err
		}
	}
	err = s.follow(ctx, job, machine)
	failure := &initError{machine: machine, cause: err}
	switch exit, exited := errors.AsType[*sshtarget.ExitError](err); {
	case err == nil:
		return s.recordInit(ctx, InitSucceeded)
	case errors.Is(err, sshtarget.ErrOutputLost):
		flow.Status(ctx, "warning: init has succeeded, but the disk of "+machine+" had no room for all of its output")
		return s.recordInit(ctx, InitSucceeded)
	case exited && exit.Code == 127:
		failure.how = fmt.Sprintf("exit status 127 (is %s installed?)", s.config.Init.Program())
	case exited:
		failure.how = fmt.Sprintf("exit status %d", exit.Code)
	case errors.Is(err, sshtarget.ErrJobLost):
		failure.how = sshtarget.ErrJobLost.Error()
	default:
		return fmt.Errorf("%w; init goes on without us, and a rerun follows it", err)
	}
	return errors.Join(failure, s.recordInit(ctx, InitFailed))
}

// spendRetryID counts a running init as the start that a new ID asks for. Otherwise
// the ID would lie in wait, and start a failed init at the controller's next restart.
func (s *Steps) spendRetryID(ctx context.Context, a attempt) error {
	id := s.config.Init.RetryID
	if id == "" || a.job.State != sshtarget.JobRunning {
		return nil
	}
	return s.changeRecord(ctx, func(data map[string]string) error {
		data[guard.KeyRetryID] = id
		return nil
	})
}

// start returns the attempt's job. Detach starts a job only if the machine has none
// of that name, so if another run was faster, we follow its init and start no second.
func (s *Steps) start(ctx context.Context, a attempt) (*sshtarget.Job, error) {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	cmd := a.root.Command(s.config.Init.Command[0], s.config.Init.Command[1:]...)
	cmd.Env, cmd.Signals = s.config.Init.Env, s.config.Init.Signals
	return cmd.Detach(ctx, guard.InitJob(a.number))
}

func (s *Steps) follow(ctx context.Context, job *sshtarget.Job, machine string) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.Init.Timeout)
	defer cancel()
	lines := sshtarget.NewPrefixer(cmp.Or(s.config.Init.Output, io.Discard))
	stdout, stderr := lines.Writer(machine), lines.Writer(machine)
	job.Stdout, job.Stderr = stdout, stderr
	err := job.Wait(ctx)
	if ctx.Err() != nil {
		return err // a write may still be blocked, and Close would wait for it
	}
	// Close writes an unfinished last line, which can block too.
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_, _ = stdout.Close(), stderr.Close()
	}()
	select {
	case <-closed:
	case <-ctx.Done():
	}
	return err
}
