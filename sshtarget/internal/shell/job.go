package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
)

// ErrJobLost is sshtarget.ErrJobLost.
var ErrJobLost = errors.New("it ended without an exit code: it was killed, or interrupted by a shutdown or restart of the machine")

// Job is a named command that runs without a session. See sshtarget.Job, whose
// methods state the contracts of those here.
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
	var reply tail
	p := j.Machine.newProcess(Command{Dir: j.Command.Dir, Env: j.Command.Env, Stdout: &reply})
	err := p.run(ctx, remote.Jobs, remote.SelectJob(j.Name), remote.Detach(j.Command.Argv...))
	if err == nil && string(reply.bytes()) != remote.Detached {
		return utilityError(link.LastWords(maskValues(p.stderr.bytes(), j.Command.Env)))
	}
	return err
}

// Status asks the machine about the job.
func (j Job) Status(ctx context.Context) (remote.Job, error) { return j.ask(ctx, remote.JobStatus()) }

func (j Job) ask(ctx context.Context, call remote.Call) (remote.Job, error) {
	var reply tail
	if err := j.Machine.newProcess(Command{Stdout: &reply}).run(ctx, remote.Jobs, remote.SelectJob(j.Name), call); err != nil {
		return remote.Job{}, fileError(err)
	}
	return remote.ParseJob(string(reply.bytes()))
}

// Wait copies the job's output from offset on, across dropped links, until it ends.
func (j Job) Wait(ctx context.Context, offset *Offset) error {
	ctx, end := j.Machine.Begin(ctx)
	defer end()
	var stderr tail
	for {
		status, err := j.follow(ctx, offset, &stderr)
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
		case status.State == remote.JobRunning: // follow gave way, or the job was removed and started anew
			continue
		case status.State == remote.JobMissing:
			return fmt.Errorf("%w: start it with Cmd.Detach, as the same user", fs.ErrNotExist)
		case status.State == remote.JobLost:
			return ErrJobLost
		case status.Code != 0:
			return &link.ExitError{Code: status.Code, Stderr: maskValues(stderr.bytes(), j.Command.Env)}
		}
		return err
	}
}

// follow copies the output in one session, and then returns the job's status.
func (j Job) follow(ctx context.Context, offset *Offset, stderr *tail) (remote.Job, error) {
	p := j.Machine.newProcess(Command{Stdout: j.Command.Stdout, Stderr: j.Command.Stderr, Signals: j.Command.Signals, Grace: remote.StopTick})
	p.cmd.Stdin = untilSessionWanted{p}
	p.signal = func(_ context.Context, signal ssh.Signal) { // it may need the session that p gives up
		_ = j.sendControl(ctx, func(group int) remote.Call { return remote.Signal(group, string(signal)) })
	}
	err := p.run(ctx, remote.Jobs, remote.SelectJob(j.Name), remote.FollowJob(offset.Stdout, offset.Stderr))
	offset.Stdout += p.out.written.Load()
	offset.Stderr += p.errOut.written.Load()
	_, _ = stderr.Write(p.stderr.bytes())

	if exitCode(err) == remote.ExitUnfinished {
		return remote.Job{State: remote.JobRunning}, nil
	} else if err != nil {
		return remote.Job{}, err
	}
	return j.Status(ctx)
}

// untilSessionWanted is an empty input that ends when others queue for a session.
// Waits may last for hours, and would otherwise keep out even the Stop that ends them.
type untilSessionWanted struct{ *process }

func (u untilSessionWanted) Read([]byte) (int, error) {
	const turn = time.Second
	for {
		select {
		case <-u.Exited:
			return 0, io.EOF
		case <-time.After(turn):
			if u.Link.SessionWanted() {
				return 0, io.EOF
			}
		}
	}
}

// Stop ends the job's process group.
func (j Job) Stop(ctx context.Context) error {
	return j.sendControl(ctx, func(group int) remote.Call { return remote.Stop(group, gracePeriod(j.Command.Grace)) })
}

// sendControl makes a control call for the job's process group, if it is running.
func (j Job) sendControl(ctx context.Context, call func(group int) remote.Call) error {
	ctx, end := j.Machine.Begin(ctx)
	defer end()
	status, err := j.Status(ctx)
	if status.State != remote.JobRunning {
		return err
	}
	l, err := j.Machine.Link(ctx)
	if err == nil {
		_, err = link.Interruptible(ctx, func() (struct{}, error) { return struct{}{}, j.Machine.sendControl(l, call(status.Group)) })
	}
	return err
}

// Remove deletes the job's files, unless it is running.
func (j Job) Remove(ctx context.Context) error {
	switch status, err := j.ask(ctx, remote.RemoveJob()); {
	case errors.Is(err, remote.ErrJobDamaged): // they were, and are gone now
		return nil
	case status.State == remote.JobRunning:
		return errors.New("it is running: call Wait or Stop first")
	default:
		return err
	}
}
