package sshtarget

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
)

// Job is a named command that runs in the background on a machine. It keeps
// running when the SSH connection or this process ends. Its output and exit
// code stay on the machine until [Job.Remove]. Each user has their own job
// names, so a job that was started on [Conn.Sudo] is found only there.
//
// A job runs until its program has ended, and also every process that the
// program has left in the background. To leave a daemon behind, start it with
// setsid and redirect its output.
//
// A Job is made by [Cmd.Detach] or [Conn.Job]. It is not safe for concurrent
// use, since Wait changes Offset: to stop a job that is being waited for, get
// another Job of its name.
type Job struct {
	// Stdout and Stderr receive the output during [Job.Wait]; nil discards it.
	// Each is in order, but the order between the two is not kept. After a
	// cancellation, one Write may still be under way, which Offset does not count.
	Stdout, Stderr io.Writer
	// Offset is where in the output Wait starts. Wait advances it by what it has
	// written. Zero means the beginning. Store it to continue in another process.
	Offset JobOffset
	// Signals are passed on to the job's process group during Wait. Nil means none.
	Signals <-chan ssh.Signal
	// Grace is the time between INT and KILL in [Job.Stop]. Zero means 500 ms.
	Grace time.Duration

	conn *Conn
	name string
	env  []string // of the command, whose values errors must not show
}

// JobOffset counts bytes of a job's output. The zero value is its beginning.
type JobOffset struct{ Stdout, Stderr int64 }

// JobState says how far a [Job] has come. The zero value comes only with an error.
type JobState string

// The states of a [Job].
const (
	JobMissing JobState = "missing" // never started, or removed
	JobRunning JobState = "running"
	JobExited  JobState = "exited"
	JobLost    JobState = "lost" // ended without an exit code: killed, or interrupted by a shutdown
)

// JobStatus is what a machine knows about a [Job].
type JobStatus struct {
	// State says how far it has come.
	State JobState
	// Code is the exit code, if State is [JobExited]. After a signal it is 128
	// plus the signal's number.
	Code int
}

// Detach starts the command as a job with that name, and returns at once. If
// the name is already taken, even by another command, it starts nothing and
// returns the existing job. So Detach is safe to repeat, also after an error.
// The start of a job is flushed to the disk before it runs, and its end before
// that is reported.
//
// If logind kills a user's processes at logout (KillUserProcesses), only root's
// jobs would survive, and Detach refuses all others.
//
// A name has up to 100 letters, digits, dots, dashes and underscores, and does
// not start with a dot. The job takes over Stdout, Stderr, Signals and Grace;
// Stdin must be nil. Env is not stored on the machine.
func (c *Cmd) Detach(ctx context.Context, name string) (*Job, error) {
	job := &Job{Stdout: c.Stdout, Stderr: c.Stderr, Signals: c.Signals, Grace: c.Grace, conn: c.conn, name: name, env: c.Env}
	err := job.do("start", func(j shell.Job) error {
		if c.Stdin != nil {
			return errors.New("a job has no Stdin: write the input to a file first")
		}
		j.Command.Argv, j.Command.Dir = c.argv, c.Dir
		return j.Start(ctx)
	})
	if err != nil {
		return nil, err
	}
	return job, nil
}

// Job returns the job of that name, whether or not it exists.
func (c *Conn) Job(name string) *Job {
	return &Job{conn: c, name: name}
}

// Status asks the machine about the job.
func (j *Job) Status(ctx context.Context) (JobStatus, error) {
	var status JobStatus
	err := j.do("look at", func(job shell.Job) error {
		reported, err := job.Status(ctx)
		status = JobStatus{State: JobState(reported.State), Code: reported.Code}
		return err
	})
	return status, err
}

// Wait copies the job's output from Offset on, and returns when the job has
// ended. The result is nil, an [*ExitError], [ErrJobLost] or [ErrOutputLost].
// If the job is missing, or another caller removes it meanwhile, the error
// matches [fs.ErrNotExist].
//
// If the connection drops, Wait keeps trying to log in again, and no byte is
// missed or repeated. It gives up if the host key has changed or the error is
// marked with [flow.Permanent]. When ctx ends, Wait returns and the job keeps
// running; see [Job.Stop].
func (j *Job) Wait(ctx context.Context) error {
	return j.do("wait for", func(job shell.Job) error { return job.Wait(ctx, (*shell.Offset)(&j.Offset)) })
}

// Stop sends INT to all of the job's processes and, after Grace, KILL, which leaves
// the job [JobLost]. It does nothing to a job that is not running, and fails if
// processes are left, such as those of another user.
func (j *Job) Stop(ctx context.Context) error {
	return j.do("stop", func(job shell.Job) error { return job.Stop(ctx) })
}

// Remove deletes the job's output and exit code, so that its name can be used
// again. It refuses a running job, and accepts a missing or damaged one.
func (j *Job) Remove(ctx context.Context) error {
	return j.do("remove", func(job shell.Job) error { return job.Remove(ctx) })
}

var jobName = regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9._-]{0,99}$`)

// do checks the job, hands it to action, and names both in an error.
func (j *Job) do(verb string, action func(shell.Job) error) (err error) {
	switch {
	case j.conn == nil:
		return errors.New("it has no machine: make it with Cmd.Detach or Conn.Job")
	case !jobName.MatchString(j.name):
		err = errors.New("a name has 1 to 100 letters, digits, dots, dashes and underscores, and no leading dot")
	case j.Offset.Stdout < 0 || j.Offset.Stderr < 0:
		err = errors.New("its Offset is negative")
	default:
		command := shell.Command{Env: j.env, Stdout: j.Stdout, Stderr: j.Stderr, Signals: j.Signals, Grace: j.Grace}
		err = action(shell.Job{Machine: j.conn.machine, Name: j.name, Command: command})
	}
	return j.conn.describe(fmt.Sprintf("%s job %q", verb, j.name), err)
}
