package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/internal/safetext"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
)

const (
	defaultGrace     = 500 * time.Millisecond
	defaultWaitDelay = 2 * time.Second

	// followerTurn is how long a script that follows a job's output keeps its
	// session before it yields to a caller that waits for one. A Wait may last
	// for hours, and would otherwise block even the Stop that ends it.
	followerTurn = time.Second

	// ConfirmWindow is how long a cancelled operation waits for the machine to
	// confirm its end. The work goes on in the background after that.
	ConfirmWindow = 800 * time.Millisecond
)

// Command is a program and its settings. See sshtarget.Cmd.
type Command struct {
	Argv, Env        []string
	Dir              string
	Stdin            io.Reader
	Stdout, Stderr   io.Writer
	Signals          <-chan ssh.Signal
	Grace, WaitDelay time.Duration
}

// Run is sshtarget.Cmd.Run.
func (m Machine) Run(ctx context.Context, cmd Command) error {
	return m.newProcess(cmd).run(ctx, remote.Commands, remote.Run(cmd.Argv...))
}

// process is one run of a script with the streams and settings of a Command.
type process struct {
	*script
	machine Machine
	cmd     Command
	// signal passes on one of cmd.Signals. It returns no error: a failure means
	// that the process or the link is gone, which the run reports anyway.
	signal func(ssh.Signal)
	// follower marks a script that only follows a job's output. It ends when its
	// session is closed, and can be run again. So it gives its session up when
	// other callers wait for one, and gaveWay is then set.
	follower bool
	gaveWay  atomic.Bool

	out, errOut *sink
	stderr      safetext.Tail
	failed      chan error    // of the caller's streams
	started     chan struct{} // closed once id and noStart are set
	id          remote.ProcessID
	noStart     error         // why no start was seen
	drained     chan struct{} // closed at the end of both output streams
}

func (m Machine) newProcess(cmd Command) *process {
	const streams = 3
	p := &process{machine: m, cmd: cmd, failed: make(chan error, streams), started: make(chan struct{}), drained: make(chan struct{})}
	p.out, p.errOut = newSinks(cmd.Stdout, cmd.Stderr, p.failed)
	p.signal = func(signal ssh.Signal) {
		_ = m.sendControl(p.Link, remote.Signal(p.id, string(signal)))
	}
	return p
}

// run starts a script that makes the calls, and waits for it. The last call is
// the command itself.
func (p *process) run(ctx context.Context, library remote.Library, calls ...remote.Call) error {
	if err := checkEnv(p.cmd.Env); err != nil {
		return err
	}
	var setup []remote.Call
	if p.cmd.Dir != "" {
		setup = append(setup, remote.Workdir(p.cmd.Dir))
	}
	if len(p.cmd.Env) > 0 { // as late as can be, since the calls after it cost a round trip
		calls = slices.Insert(calls, len(calls)-1, remote.Setenv(p.cmd.Env))
	}
	ctx, end := p.machine.Begin(ctx)
	defer end()
	session, err := p.machine.Session(ctx)
	if err != nil {
		return err
	}
	defer p.out.detach()
	defer p.errOut.detach()
	p.script = p.machine.start(session, io.MultiWriter(&p.stderr, p.errOut), library, setup, calls...)
	go p.copyOutput()
	go p.copyInput()
	return p.supervise(ctx)
}

var envEntry = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`)

// checkEnv checks the form of each entry. An error gives only the index, since
// an entry without a name may be nothing but the secret.
func checkEnv(env []string) error {
	for i, entry := range env {
		if !envEntry.MatchString(entry) {
			return fmt.Errorf("%w is not NAME=value with a name of letters, digits and underscores",
				errs.GoOrTool(fmt.Sprintf("the entry Env[%d]", i), fmt.Sprintf("--env number %d", i+1)))
		}
		if strings.Contains(entry, "\x00") {
			return fmt.Errorf("the entry Env[%d]: %w", i, remote.ErrNUL)
		}
	}
	return nil
}

func (p *process) copyOutput() {
	defer close(p.drained)
	process, err := p.awaitStart()
	p.id, p.noStart = process.ID, err
	close(p.started)
	if p.noStart == nil {
		copyUnpadded(p.out, p.stdout, process.Mark) // the sink reports its own failure
		_, _ = io.Copy(io.Discard, p.stdout)
		<-p.stderrDone
	}
}

func (p *process) copyInput() {
	<-p.sent
	if p.follower { // it ends when its standard input is closed
		return
	}
	if p.cmd.Stdin != nil {
		if err := feed(p.Session, p.cmd.Stdin); err != nil {
			// Do not send EOF: the command would think that it has got all of its
			// input.
			p.failed <- fmt.Errorf("%w: %w", errs.GoOrTool("read Stdin", "read standard input"), err)
			return
		}
	}
	_ = p.CloseWrite()
}

// feed copies r to the session until either ends, and returns only r's failure.
func feed(s *link.Session, r io.Reader) error {
	buffer := make([]byte, 32<<10)
	for {
		n, err := r.Read(buffer)
		if _, err := s.Write(buffer[:n]); err != nil {
			return nil //nolint:nilerr // the command has ended, and its exit status is the result
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		select {
		case <-s.Exited:
			return nil
		default:
		}
	}
}

// supervise waits for the command, and passes signals on meanwhile. It cancels
// the command if ctx ends or one of the caller's streams fails.
func (p *process) supervise(ctx context.Context) error {
	finished := make(chan error, 1)
	go func() {
		err := p.finish()
		if p.gaveWay.Load() { // closing the session is what ended it
			<-p.drained
			err = nil
		}
		finished <- err
	}()

	started, signals := p.started, (<-chan ssh.Signal)(nil)
	var delivered chan struct{} // the next signal waits for it, which keeps their order
	var turnOver <-chan time.Time
	for {
		select {
		case <-started:
			started = nil
			if p.noStart == nil {
				signals = p.cmd.Signals
			}
			if p.noStart == nil && p.follower {
				turnOver = time.Tick(followerTurn)
			}
		case <-turnOver:
			if p.Link.SessionWanted() {
				turnOver = nil
				p.gaveWay.Store(true)
				p.Release() // the output that has arrived still goes to the caller's writers
			}
		case signal, open := <-signals:
			signals = nil
			if !open {
				continue
			}
			if link.SignalNumber(signal) == 0 {
				return p.cancel(fmt.Errorf("%q is no signal: use a constant of package ssh, such as ssh.SIGUSR1", signal))
			}
			done := make(chan struct{})
			delivered = done
			p.Link.Go(func() {
				defer close(done)
				p.signal(signal)
			})
		case <-delivered:
			delivered = nil
			signals = p.cmd.Signals
		case err := <-finished:
			p.Release()
			select {
			case streamErr := <-p.failed:
				return errors.Join(streamErr, err)
			default:
				return err
			}
		case err := <-p.failed:
			return p.cancel(err)
		case <-ctx.Done():
			return p.cancel(link.ContextError(ctx))
		}
	}
}

// finish waits for the exit and the output, and returns the command's result.
func (p *process) finish() error {
	<-p.started
	if p.noStart != nil {
		return p.noStart
	}
	err := p.Wait()
	exit, failed := errors.AsType[*link.ExitError](err)
	if err != nil && !failed {
		<-p.drained
		// The server closed the session without a status. The outcome is as unknown
		// as after a lost link.
		if p.Link.Err() == nil {
			return fmt.Errorf("%w: %w (if sshd's ChannelTimeout ends silent sessions, %w)", link.ErrConnectionLost, err,
				errs.GoOrTool("use Cmd.Detach", "let the command print now and then"))
		}
		return err
	}
	if err := p.drain(); err != nil {
		return err
	}
	if failed {
		exit.Stderr = maskValues(p.stderr.Bytes(), p.cmd.Env)
	}
	return err
}

// drain waits until the output has ended, or has been silent for WaitDelay.
func (p *process) drain() error {
	for {
		out, errOut := p.out.activity(), p.errOut.activity()
		silent := func() bool { return p.out.silentSince(out) && p.errOut.silentSince(errOut) }
		select {
		case <-p.drained:
			return p.Link.Check()
		case <-time.After(cmp.Or(p.cmd.WaitDelay, defaultWaitDelay)):
		}
		if !silent() {
			continue
		}
		// The output is silent, but the network may just be stalled. After two
		// pings, anything that was on its way has arrived: the server answers the
		// first before it acts on our last window update, and the second after.
		for range 2 {
			if err := p.Link.Ping(); err != nil {
				return err
			}
		}
		if silent() {
			// Closing ends both streams after what has arrived.
			_ = p.Close()
			<-p.drained
			return nil
		}
	}
}

// cancel ends all that the script has started, and returns cause, with a note if the
// end is not certain.
func (p *process) cancel(cause error) error {
	if p.follower {
		p.Release()
		p.awaitLastOutput()
		return cause
	}
	grace := gracePeriod(p.cmd.Grace)
	stopped := make(chan error, 1)
	go func() {
		defer p.Release()
		<-p.started
		if _, neverStarted := errors.AsType[*startError](p.noStart); neverStarted {
			stopped <- nil
			return
		} else if p.noStart != nil {
			stopped <- p.noStart
			return
		}
		err := p.machine.sendControl(p.Link, remote.Stop(p.id, grace))
		p.awaitLastOutput()
		stopped <- err
	}()
	select {
	case err := <-stopped:
		if err != nil {
			return fmt.Errorf("%w (the process may still be running: %s)", cause, err.Error())
		}
		return cause
	case <-time.After(grace + ConfirmWindow):
		p.Link.Go(p.EndLogin)
		return fmt.Errorf("%w (the process may still be running: the machine has not confirmed its end)", cause)
	}
}

// awaitLastOutput gives the output of a script that was ended a moment to arrive.
func (p *process) awaitLastOutput() {
	select {
	case <-p.drained:
	case <-time.After(remote.StopTick):
	}
}

// gracePeriod applies the default to the Grace of a Cmd or Job.
func gracePeriod(grace time.Duration) time.Duration { return max(0, cmp.Or(grace, defaultGrace)) }

// exitCode returns the exit code in err, or 0 if it holds none.
func exitCode(err error) int {
	if exit, failed := errors.AsType[*link.ExitError](err); failed {
		return exit.Code
	}
	return 0
}

// wasCutOff reports whether a script lost its link, or got the HUP or TERM that a
// shutdown sends to every process.
func wasCutOff(err error) bool {
	signal := exitCode(err) - 128
	return errors.Is(err, link.ErrConnectionLost) || signal == link.SignalNumber(ssh.SIGHUP) || signal == link.SignalNumber(ssh.SIGTERM)
}
