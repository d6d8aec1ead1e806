package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/internal/safetext"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
)

// ErrJobLost is sshtarget.ErrJobLost.
var ErrJobLost = errors.New("it ended without an exit code: it was killed, or interrupted by a shutdown or restart of the machine")

// ErrOutputLost is sshtarget.ErrOutputLost.
var ErrOutputLost = errors.New("it has succeeded, but part of its output could not be stored: make room on the machine's disk")

// Job is a named command that runs in the background, without an SSH session.
// See sshtarget.Job, which documents the methods.
type Job struct {
	Machine Machine
	Name    string
	// Command has the job's program for Start, and its streams for Wait.
	Command Command
}

// Offset counts the bytes of a job's output that have been delivered.
type Offset struct{ Stdout, Stderr int64 }

// Start starts the job unless it exists.
func (j Job) Start(ctx context.Context) error {
	var reply safetext.Tail
	p := j.Machine.newProcess(Command{Dir: j.Command.Dir, Env: j.Command.Env, Stdout: &reply})
	err := p.run(ctx, remote.Jobs, remote.SelectJob(j.Name), remote.Detach(j.Command.Argv...))
	if err == nil && string(reply.Bytes()) != remote.Detached {
		said := link.LastWords(maskValues(p.stderr.Bytes(), j.Command.Env))
		return utilityError(cmp.Or(said, "its supervisor was killed before it answered: start it again"))
	}
	return err
}

// Status asks the machine about the job.
func (j Job) Status(ctx context.Context) (remote.Job, error) { return j.ask(ctx, remote.JobStatus()) }

func (j Job) ask(ctx context.Context, call remote.Call) (remote.Job, error) {
	var reply safetext.Tail
	if err := j.Machine.newProcess(Command{Stdout: &reply}).run(ctx, remote.Jobs, remote.SelectJob(j.Name), call); err != nil {
		return remote.Job{}, fileError(err)
	}
	return remote.ParseJob(string(reply.Bytes()))
}

// Wait copies the job's output from offset on, across dropped links, until it ends.
func (j Job) Wait(ctx context.Context, offset *Offset) error {
	ctx, end := j.Machine.Begin(ctx)
	defer end()
	w := &waiter{Job: j, offset: offset}
	for {
		status, err := w.copyToEnd(ctx)
		if wasCutOff(err) && ctx.Err() == nil {
			flow.Status(ctx, fmt.Sprintf("lost the link to %s; job %s goes on", j.Machine.Name(), j.Name))
			if err := j.Machine.Reconnect(ctx); err != nil {
				return err
			}
			continue
		}
		if exit, failed := errors.AsType[*link.ExitError](err); failed { // of a script, not of the job
			return fmt.Errorf("read its output: exit status %d", exit.Code)
		}
		switch {
		case status.State == remote.JobLost:
			return ErrJobLost
		case status.Code != 0:
			return &link.ExitError{Code: status.Code, Stderr: maskValues(w.stderr.Bytes(), j.Command.Env)}
		case status.Incomplete && (j.Command.Stdout != nil || j.Command.Stderr != nil):
			return ErrOutputLost
		}
		return err
	}
}

// waiter is the state that one Wait keeps across reconnects.
type waiter struct {
	Job
	offset     *Offset
	stderr     safetext.Tail
	supervisor remote.ProcessID // of the job that it first saw
}

// copyToEnd copies the rest of the output, and returns how the job has ended.
func (w *waiter) copyToEnd(ctx context.Context) (remote.Job, error) {
	status, err := w.status(ctx)
	for err == nil {
		var complete bool
		complete, err = w.follow(ctx, status.State == remote.JobRunning)
		switch {
		case exitCode(err) != 0 && !wasCutOff(err): // most likely the job was removed
			_, gone := w.status(ctx)
			err = cmp.Or(gone, err)
		case complete && status.State == remote.JobRunning:
			if status, err = w.status(ctx); err == nil && status.State != remote.JobRunning {
				return status, nil
			}
		case complete:
			return status, nil
		}
	}
	return remote.Job{}, err
}

// status fails if the job is missing, or has been replaced by another of its name,
// whose output and exit code are not what the caller is waiting for.
func (w *waiter) status(ctx context.Context) (remote.Job, error) {
	status, err := w.Status(ctx)
	switch {
	case err != nil:
		return remote.Job{}, err
	case w.supervisor != "" && status.Supervisor != w.supervisor:
		return remote.Job{}, fmt.Errorf("%w: another caller has removed it%w", fs.ErrNotExist, errs.GoOrTool(", and Cmd.Detach would start it anew", ""))
	case status.State == remote.JobMissing:
		return remote.Job{}, fmt.Errorf("%w: %w", fs.ErrNotExist, errs.GoOrTool("start it with Cmd.Detach, as the same user", "it was never started on this machine"))
	}
	w.supervisor = status.Supervisor
	return status, nil
}

// follow copies the output in one session, and tells whether it has reached the end.
func (w *waiter) follow(ctx context.Context, running bool) (complete bool, err error) {
	p := w.Machine.newProcess(Command{Stdout: w.Command.Stdout, Stderr: w.Command.Stderr, Signals: w.Command.Signals})
	p.follower = true
	supervisor := w.supervisor
	p.signal = func(signal ssh.Signal) {
		if running {
			_ = w.Machine.sendControl(p.Link, remote.Signal(supervisor, string(signal)))
		}
	}
	err = p.run(ctx, remote.Jobs, remote.SelectJob(w.Name), remote.FollowJob(supervisor, w.offset.Stdout, w.offset.Stderr))
	w.offset.Stdout += p.out.written.Load()
	w.offset.Stderr += p.errOut.written.Load()
	_, _ = w.stderr.Write(p.stderr.Bytes())
	return err == nil && !p.gaveWay.Load(), err
}

// Stop ends all of the job's processes.
func (j Job) Stop(ctx context.Context) error {
	ctx, end := j.Machine.Begin(ctx)
	defer end()
	status, err := j.Status(ctx)
	if status.State != remote.JobRunning {
		return err
	}
	l, err := j.Machine.Link(ctx)
	if err == nil {
		stop := remote.Stop(status.Supervisor, gracePeriod(j.Command.Grace))
		_, err = link.Interruptible(ctx, func() (struct{}, error) { return struct{}{}, j.Machine.sendControl(l, stop) })
	}
	return err
}

// Remove deletes the job's files, unless it is running.
func (j Job) Remove(ctx context.Context) error {
	switch status, err := j.ask(ctx, remote.RemoveJob()); {
	case errors.Is(err, remote.ErrJobDamaged): // its damaged files were deleted all the same
		return nil
	case status.State == remote.JobRunning:
		return errors.New("it is running: call Wait or Stop first")
	default:
		return err
	}
}
