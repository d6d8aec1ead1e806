package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

const (
	// exitGrace is how long a command's processes get to end before they are killed.
	exitGrace = time.Second
	maxStderr = 512
)

// Command dials by running a shell command with the tokens %h, %p and %%.
type Command string

// DialContext returns once the command has started. If it then fails, so do
// Read and Write.
func (c Command) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	to, err := destination(network, addr)
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, errs.FromContext(ctx)
	}
	conn, err := start(strings.NewReplacer("%%", "%", "%h", to.Host, "%p", strconv.Itoa(to.Port)).Replace(string(c)))
	if err != nil {
		return nil, fmt.Errorf("start the proxy command: %w", err)
	}
	return conn, nil
}

// commandConn is the standard input and output of a running command.
type commandConn struct {
	stdin, stdout *os.File
	stderr        safetext.Tail
	stop          context.CancelFunc
	exited        chan struct{}
	failure       error // set before exited is closed
}

func start(line string) (*commandConn, error) {
	theirStdin, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirStdin.Close()
	stdout, theirStdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	defer theirStdout.Close()

	life, stop := context.WithCancel(context.Background())
	c := &commandConn{stdin: stdin, stdout: stdout, stop: stop, exited: make(chan struct{})}
	cmd := shellCommand(life, line)
	c.stderr.Limit = maxStderr
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirStdin, theirStdout, &c.stderr, exitGrace
	cmd.Cancel = func() error { return signalAll(cmd.Process, syscall.SIGTERM) }
	if err := cmd.Start(); err != nil {
		stop()
		return nil, errors.Join(err, stdin.Close(), stdout.Close())
	}
	go func() {
		defer close(c.exited)
		c.failure = exitFailure(cmd.Wait())
		_ = signalAll(cmd.Process, syscall.SIGKILL) // whatever it has started
	}()
	return c, nil
}

// exitFailure returns the error for a proxy command that has ended. It has the
// exit status only as text, so that nobody mistakes it for that of a remote
// command.
func exitFailure(err error) error {
	const notExecutable, notFound = 126, 127
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return nil
	}
	err = fmt.Errorf("the proxy command failed (%s)", exit.ProcessState)
	if exit.ExitCode() == notExecutable || exit.ExitCode() == notFound {
		return flow.Permanent(err)
	}
	return err
}

func (c *commandConn) Read(p []byte) (int, error) {
	n, err := c.stdout.Read(p)
	return n, c.explain(err)
}

func (c *commandConn) Write(p []byte) (int, error) {
	n, err := c.stdin.Write(p)
	return n, c.explain(err)
}

// explain replaces the error of a pipe by the command's own, if it has failed.
func (c *commandConn) explain(err error) error {
	if errors.Is(err, os.ErrClosed) {
		return net.ErrClosed
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) {
		select {
		case <-c.exited:
			if c.failure != nil {
				return c.failure
			}
		case <-time.After(2 * exitGrace): // it has closed one stream and runs on
		}
	}
	return err
}

// Close returns when the command has ended.
func (c *commandConn) Close() error {
	_, _ = c.stdin.Close(), c.stdout.Close()
	c.stop()
	<-c.exited
	return nil
}

// ProxyStderr returns the end of what the command has printed, for the error of a login.
func (c *commandConn) ProxyStderr() string { return strings.TrimSpace(string(c.stderr.Bytes())) }

func (c *commandConn) LocalAddr() net.Addr  { return &net.TCPAddr{} }
func (c *commandConn) RemoteAddr() net.Addr { return &net.TCPAddr{} }

func (c *commandConn) SetReadDeadline(t time.Time) error  { return c.stdout.SetReadDeadline(t) }
func (c *commandConn) SetWriteDeadline(t time.Time) error { return c.stdin.SetWriteDeadline(t) }

func (c *commandConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
