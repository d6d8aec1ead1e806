package sshtarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/remote"
)

const (
	defaultGrace     = 500 * time.Millisecond
	defaultWaitDelay = 2 * time.Second

	// confirmWindow is how long a cancelled operation waits for the machine to
	// confirm its end. The work goes on in the background after that.
	confirmWindow = 800 * time.Millisecond
)

// process is one run of a [Cmd].
type process struct {
	*script
	cmd *Cmd

	out, errOut *sink
	greeted     chan struct{} // closed once remote and helloErr are set
	remote      remote.Process
	helloErr    error
	drained     chan struct{} // closed at the end of both streams
}

// execute runs a call that stands for the command, with the command's streams
// and settings.
func (c *Cmd) execute(ctx context.Context, stdout io.Writer, library remote.Library, calls ...remote.Call) error {
	if c.conn == nil {
		return errors.New("this Cmd has no machine: make it with Conn.Command or Conn.Shell")
	}
	setup, err := c.setup()
	if err != nil {
		return err
	}
	last := len(calls) - 1
	s, err := newScript(library, c.conn.sudo, setup, slices.Concat(calls[:last], c.environment(), calls[last:])...)
	if err != nil {
		return fmt.Errorf("an argument or path is invalid: %w", err)
	}
	ctx, end, err := c.conn.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	session, err := c.conn.session(ctx)
	if err != nil {
		return err
	}

	failed := make(chan error, 3) // one place for each stream
	p := &process{script: s, cmd: c, greeted: make(chan struct{}), drained: make(chan struct{})}
	p.out, p.errOut = newSinks(stdout, c.Stderr, failed)
	defer p.out.detach()
	defer p.errOut.detach()
	p.start(session, p.errOut)
	go p.receive()
	go p.send(failed)
	return p.supervise(ctx, failed)
}

func (p *process) receive() {
	defer close(p.drained)
	p.remote, p.helloErr = p.hello()
	close(p.greeted)
	if p.helloErr == nil {
		_, _ = io.Copy(p.out, p.stdout) // the sink reports its own failure
		_, _ = io.Copy(io.Discard, p.stdout)
		<-p.stderrDone
	}
}

func (p *process) send(failed chan<- error) {
	<-p.sent
	if p.cmd.Stdin != nil {
		if err := feed(p.session, p.cmd.Stdin); err != nil {
			// No EOF, which the command would take for the end of complete input.
			failed <- fmt.Errorf("read Stdin: %w", err)
			return
		}
	}
	_ = p.CloseWrite()
}

// feed copies r to the session until either ends, and returns only r's failure.
func feed(s *session, r io.Reader) error {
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
		case <-s.exited:
			return nil
		default:
		}
	}
}

// supervise waits for the end of the command, or brings it about.
func (p *process) supervise(ctx context.Context, failed <-chan error) error {
	finished := make(chan error, 1)
	go func() { finished <- p.finish() }()

	greeted, signals := p.greeted, (<-chan ssh.Signal)(nil)
	var delivered chan error // while a signal is on its way, which keeps their order
	for {
		select {
		case <-greeted:
			if greeted = nil; p.helloErr == nil {
				signals = p.cmd.Signals
			}
		case signal, open := <-signals:
			if signals = nil; !open {
				continue
			}
			call, err := signalCall(p.remote.Group, signal)
			if err != nil {
				return p.cancel(err)
			}
			result := make(chan error, 1)
			delivered = result
			p.link.spawn(func() { result <- p.cmd.conn.control(p.link, call) })
		case <-delivered: // a failure means that the process or the link is gone, which finish reports
			signals = p.cmd.Signals
		case err := <-finished:
			p.release()
			select {
			case streamErr := <-failed:
				return errors.Join(streamErr, err)
			default:
				return err
			}
		case err := <-failed:
			return p.cancel(err)
		case <-ctx.Done():
			return p.cancel(contextError(ctx))
		}
	}
}

// finish waits for the exit and the output, and returns the command's result.
func (p *process) finish() error {
	if <-p.greeted; p.helloErr != nil {
		return p.helloErr
	}
	err := p.result()
	exit, failed := errors.AsType[*ExitError](err)
	if err != nil && !failed {
		<-p.drained
		// The link is up, and the outcome is as unknown as if it were not.
		if p.link.err() == nil {
			return fmt.Errorf("%w: %w (if sshd's ChannelTimeout ends silent sessions, use Cmd.Detach)", ErrConnectionLost, err)
		}
		return err
	}
	if err := p.drain(); err != nil {
		return err
	}
	if failed {
		exit.Stderr = maskValues(p.stderr.bytes(), p.cmd.Env)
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
			return p.link.intact()
		case <-time.After(cmp.Or(p.cmd.WaitDelay, defaultWaitDelay)):
		}
		if !silent() {
			continue
		}
		// The silence may be the link's. The server answers the first ping before it
		// acts on the window that we have opened, and the second one after.
		for range 2 {
			if err := p.link.ping(); err != nil {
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

// cancel ends the process group, and returns cause with what is left of it.
func (p *process) cancel(cause error) error {
	grace := gracePeriod(p.cmd.Grace)
	stopped := make(chan error, 1)
	go func() {
		defer p.release()
		if <-p.greeted; p.helloErr != nil {
			stopped <- nil
			return
		}
		err := p.cmd.conn.control(p.link, stopCall(p.remote.Group, grace))
		select {
		case <-p.drained: // with its last words
		case <-time.After(stopTick):
		}
		stopped <- err
	}()
	select {
	case err := <-stopped:
		if err != nil {
			return fmt.Errorf("%w (the process may still be running: %s)", cause, err.Error())
		}
		return cause
	case <-time.After(grace + confirmWindow):
		return fmt.Errorf("%w (the process may still be running: the machine has not confirmed its end)", cause)
	}
}
