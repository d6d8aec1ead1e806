package sshtarget

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/remote"
)

const (
	maxJobName        = 100
	maxReconnectPause = 5 * time.Second
)

// Job is a named command that runs on a machine without us: it outlives the
// link and this process. Its output and exit code stay on the machine until
// [Job.Remove]. Names belong to the user that runs the job, so one that was
// started on [Conn.Sudo] is found only there.
//
// A Job is made by [Cmd.Detach] or [Conn.Job]. It is not safe for concurrent
// use, since Wait changes Offset: to stop a job that is being waited for, get
// another Job of its name.
type Job struct {
	// Stdout and Stderr receive the output during [Job.Wait]; nil discards it.
	// Each is in order, but the order between the two is not kept.
	Stdout, Stderr io.Writer
	// Offset is where Wait goes on from, and Wait advances it by what the writers
	// took. Zero means the beginning. Store it to go on in another process.
	Offset JobOffset
	// Signals are passed on to the job's process group during Wait. Nil means none.
	Signals <-chan ssh.Signal
	// Grace is the time between INT and KILL in [Job.Stop]. Zero means 500 ms.
	Grace time.Duration

	conn *Conn
	name string
	env  []string // to mask in errors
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
	JobLost    JobState = "lost" // ended without an exit code: killed, or the machine restarted
)

// JobStatus is what a machine knows about a [Job].
type JobStatus struct {
	// State says how far it has come.
	State JobState
	// Code is the exit code, if State is [JobExited]. After a signal it is 128
	// plus the signal's number.
	Code int
}

// ErrJobLost is returned by [Job.Wait] for a job in the state [JobLost].
var ErrJobLost = errors.New("it ended without an exit code: it was killed, or the machine has restarted")

var errJobDamaged = errors.New("its files on the machine are damaged")

// Detach starts the command as the job of that name and returns at once. If the
// name has been used, by anyone and for any command, nothing is started and the
// job is that one; so Detach is safe to repeat, after any error too.
//
// A name has up to 100 letters, digits, dots, dashes and underscores, and does
// not start with a dot. The job takes over Stdout, Stderr, Signals and Grace;
// Stdin must be nil. Env is not stored on the machine.
func (c *Cmd) Detach(ctx context.Context, name string) (*Job, error) {
	job := &Job{Stdout: c.Stdout, Stderr: c.Stderr, Signals: c.Signals, Grace: c.Grace, conn: c.conn, name: name, env: c.Env}
	if err := job.check(); err != nil {
		return nil, job.describe("start", err)
	}
	if c.Stdin != nil {
		return nil, job.describe("start", errors.New("a job has no Stdin: write the input to a file first"))
	}
	// WaitDelay must not cut off the supervisor's answer, which follows the exit.
	starter := Cmd{conn: c.conn, Dir: c.Dir, Env: c.Env, WaitDelay: time.Hour}
	var answer, complaint tail
	starter.Stderr = &complaint
	err := starter.execute(ctx, &answer, remote.Jobs, remote.Do("job", name), remote.Do("detach", c.argv...))
	if err == nil && string(answer.bytes()) != "ok\n" {
		err = machineError(lastWords(maskValues(complaint.bytes(), c.Env)))
	}
	if err != nil {
		return nil, job.describe("start", err)
	}
	return job, nil
}

// Job returns the job of that name, whether or not it exists.
func (c *Conn) Job(name string) *Job {
	return &Job{conn: c, name: name}
}

// Status asks the machine about the job.
func (j *Job) Status(ctx context.Context) (JobStatus, error) {
	status, _, err := j.ask(ctx, "status")
	return status, j.describe("look at", err)
}

// Wait copies the job's output from Offset on, and returns when the job has
// ended: nil, an [*ExitError], [ErrJobLost], or for a missing job an error that
// matches [fs.ErrNotExist]. If the link drops, Wait keeps logging in again,
// unless the host key has changed or the error is marked with [flow.Permanent],
// and no byte is missed or repeated. The end of ctx only ends the waiting; see
// [Job.Stop].
func (j *Job) Wait(ctx context.Context) error {
	if err := j.check(); err != nil {
		return j.describe("wait for", err)
	}
	var stderr tail
	for {
		status, err := j.follow(ctx, &stderr)
		if errors.Is(err, ErrConnectionLost) && ctx.Err() == nil {
			flow.Status(ctx, fmt.Sprintf("lost the link to %s; job %s goes on", j.conn.Name(), j.name))
			if err = j.conn.reconnect(ctx); err == nil {
				continue
			}
		}
		switch {
		case err != nil:
		case status.State == JobRunning: // removed and started anew
			continue
		case status.State == JobMissing:
			err = fmt.Errorf("%w: start it with Cmd.Detach, as the same user", fs.ErrNotExist)
		case status.State == JobLost:
			err = ErrJobLost
		case status.Code != 0:
			err = &ExitError{Code: status.Code, Stderr: maskValues(stderr.bytes(), j.env)}
		}
		return j.describe("wait for", err)
	}
}

func (j *Job) follow(ctx context.Context, stderr *tail) (JobStatus, error) {
	out, errOut := &countingWriter{w: j.Stdout}, &countingWriter{w: j.Stderr, also: stderr}
	if sameWriter(j.Stdout, j.Stderr) {
		out.turn = new(sync.Mutex)
		errOut.turn = out.turn
	}
	follower := Cmd{conn: j.conn, Stderr: errOut, Grace: stopTick}

	following, stop := context.WithCancelCause(ctx)
	var forwarding sync.WaitGroup
	forwarding.Go(func() { stop(j.forwardSignals(following)) })
	err := follower.execute(following, out, remote.Jobs, remote.Do("job", j.name),
		remote.Do("follow", strconv.FormatInt(j.Offset.Stdout, 10), strconv.FormatInt(j.Offset.Stderr, 10)))
	stop(nil)
	forwarding.Wait()
	j.Offset.Stdout += out.n.Load()
	j.Offset.Stderr += errOut.n.Load()

	if exit, failed := errors.AsType[*ExitError](err); failed { // of the follower, not the job
		return JobStatus{}, fmt.Errorf("read its output: %w", machineError(fmt.Sprintf("exit status %d", exit.Code)))
	} else if err != nil {
		return JobStatus{}, err
	}
	status, _, err := j.ask(ctx, "status")
	return status, err
}

// forwardSignals returns when ctx ends, or with a signal that is none.
func (j *Job) forwardSignals(ctx context.Context) error {
	for signals := j.Signals; ; {
		select {
		case signal, open := <-signals:
			if !open {
				signals = nil
				continue
			}
			if _, err := signalCall(0, signal); err != nil {
				return err
			}
			// A failure means that the job or the link is gone, which the follower reports.
			_ = j.tell(ctx, func(group int) remote.Call {
				call, _ := signalCall(group, signal)
				return call
			})
		case <-ctx.Done():
			return nil
		}
	}
}

// Stop sends INT to the job's process group and, after Grace, KILL, which leaves
// the job [JobLost]. It does nothing to a job that is not running.
func (j *Job) Stop(ctx context.Context) error {
	return j.describe("stop", j.tell(ctx, func(group int) remote.Call {
		return stopCall(group, gracePeriod(j.Grace))
	}))
}

// tell makes a control call for the job's process group, if it is running.
func (j *Job) tell(ctx context.Context, call func(group int) remote.Call) error {
	if err := j.check(); err != nil {
		return err
	}
	ctx, end, err := j.conn.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	status, group, err := j.ask(ctx, "status")
	if err != nil || status.State != JobRunning {
		return err
	}
	l, err := j.conn.link(ctx)
	if err != nil {
		return err
	}
	if err := l.prepare(ctx); err != nil {
		return err
	}
	_, err = inBackground(ctx, func() (struct{}, error) { return struct{}{}, j.conn.control(l, call(group)) })
	return err
}

// Remove deletes the job's output and exit code, so that its name starts a
// command again. It refuses a running job, and accepts a missing or damaged one.
func (j *Job) Remove(ctx context.Context) error {
	status, _, err := j.ask(ctx, "remove")
	if errors.Is(err, errJobDamaged) { // they were, and are gone now
		return nil
	}
	if err == nil && status.State == JobRunning {
		err = errors.New("it is running: call Wait or Stop first")
	}
	return j.describe("remove", err)
}

// ask makes a call that prints the job's state.
func (j *Job) ask(ctx context.Context, call string) (status JobStatus, group int, err error) {
	if err := j.check(); err != nil {
		return JobStatus{}, 0, err
	}
	var answer tail
	asker := Cmd{conn: j.conn}
	if err := asker.execute(ctx, &answer, remote.Jobs, remote.Do("job", j.name), remote.Do(call)); err != nil {
		return JobStatus{}, 0, fileError(err)
	}
	text := strings.TrimSpace(string(answer.bytes()))
	state, detail, _ := strings.Cut(text, " ")
	number, err := strconv.Atoi(detail)
	switch state := JobState(state); {
	case state == JobMissing || state == JobLost:
		return JobStatus{State: state}, 0, nil
	case state == JobRunning && number > 1:
		return JobStatus{State: state}, number, nil
	case state == JobRunning:
		return JobStatus{}, 0, fmt.Errorf("the machine reports its process as %.80q, which no job can be", detail)
	case state == JobExited && err == nil:
		return JobStatus{State: state, Code: number}, 0, nil
	default:
		return JobStatus{}, 0, fmt.Errorf("%w (state %.80q): call Remove", errJobDamaged, text)
	}
}

func (j *Job) check() error {
	const allowed = "-._0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	switch {
	case j.conn == nil:
		return errors.New("it has no machine: make it with Cmd.Detach or Conn.Job")
	case j.name == "" || len(j.name) > maxJobName || j.name[0] == '.' || strings.Trim(j.name, allowed) != "":
		return fmt.Errorf("a name has 1 to %d letters, digits, dots, dashes and underscores, and no leading dot", maxJobName)
	case j.Offset.Stdout < 0 || j.Offset.Stderr < 0:
		return errors.New("its Offset is negative")
	default:
		return nil
	}
}

func (j *Job) describe(verb string, err error) error {
	if err == nil || j.conn == nil {
		return err
	}
	return fmt.Errorf("%s job %q on %s: %w", verb, j.name, j.conn.Name(), err)
}

// reconnect returns when the link is up again, or waiting would not bring it back.
func (c *Conn) reconnect(ctx context.Context) error {
	for pause := stopTick; ; pause = min(2*pause, maxReconnectPause) {
		select {
		case <-time.After(pause):
		case <-c.handle.life.Done():
		case <-ctx.Done():
		}
		_, err := c.link(ctx)
		if err == nil || ctx.Err() != nil || c.handle.life.Err() != nil || flow.IsPermanent(err) || errors.Is(err, ErrHostKeyMismatch) {
			return err
		}
		flow.Status(ctx, err.Error())
	}
}
