package sshtarget

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
)

// Cmd is a command for a machine, made by [Conn.Command] or [Conn.Shell]. It may
// be run more than once, and must not be changed while it runs.
type Cmd struct {
	// Env holds NAME=value pairs that are added to the user's environment, or
	// under sudo to root's. They need no AcceptEnv and appear on no command line,
	// so this is the place for secrets. Arguments, by contrast, show in the
	// process list and in sudo's log.
	//
	// There is one exception. Names that are special to a shell, such as UID,
	// RANDOM or BASH_ENV, are passed as arguments of env, and so are visible for
	// a moment.
	Env []string
	// Dir is the working directory. Empty means the user's home, and a relative
	// Dir starts there.
	Dir string
	// Stdin is the command's input; nil means none. Run does not wait for the end
	// of Stdin once the command has exited. A Read that is still blocked then is
	// left running, and its data is dropped. If reading fails, the command is
	// cancelled.
	Stdin io.Reader
	// Stdout and Stderr receive the output as it comes; nil discards it. If they
	// are the same, only one Write runs at a time. If one fails, the command is
	// cancelled. After a cancellation, one Write may still be under way.
	Stdout, Stderr io.Writer
	// Signals are passed on to the command's process group while it runs. Nil
	// means none. A value that is not one of package ssh's constants cancels the
	// command.
	Signals <-chan ssh.Signal
	// Grace is the time between INT and KILL when the command is cancelled. Zero
	// means 500 ms.
	Grace time.Duration
	// WaitDelay is for a command that exits while its output is still open, as
	// when it has started a daemon. Run then returns once the output has been
	// silent for this long. A slow Stdout or a slow network does not count as
	// silence. Zero means 2 s.
	WaitDelay time.Duration

	conn  *Conn
	label string // for errors, which leave the arguments out
	argv  []string
}

// Command returns a command that runs the named program, which is looked up in
// the user's PATH, or in sudo's. The arguments arrive unchanged: no shell
// interprets them.
func (c *Conn) Command(name string, args ...string) *Cmd {
	return &Cmd{conn: c, label: fmt.Sprintf("%q", name), argv: append([]string{name}, args...)}
}

// Shell returns a command that runs script with sh, whatever the login shell
// is. On [Conn.Sudo] the whole script runs as root, including its redirections.
// The script is an argument of sh, which Linux usually limits to 128 KiB.
func (c *Conn) Shell(script string) *Cmd {
	return &Cmd{conn: c, label: "a shell script", argv: []string{"sh", "-c", "--", script}}
}

// Run runs the command and waits for it. A failure of the command itself is an
// [*ExitError]; a program that is not found exits with 127.
//
// When ctx ends, the command and every process that it has started get INT and,
// after Grace, KILL. The only exception is a daemon that has left both the
// command's session and its parent. Run returns the context's error at most a
// second later, and the error says if it could not confirm that they have
// ended.
//
// Processes of another user, such as those of a sudo inside the command, cannot
// be stopped unless the command runs on [Conn.Sudo]. The error says when some
// are left.
//
// After [ErrConnectionLost] the outcome is unknown, and the command may still
// be running. It is never started again automatically. For a command that must
// survive a lost connection, see [Cmd.Detach].
func (c *Cmd) Run(ctx context.Context) error {
	return c.run(ctx, c.Stdout)
}

// Output is like [Cmd.Run], and returns the standard output even if there is an
// error. If the output exceeds 64 MiB, the command is cancelled with
// [ErrTooLarge].
func (c *Cmd) Output(ctx context.Context) ([]byte, error) {
	if c.Stdout != nil {
		return nil, c.conn.describe("run "+c.label, errors.New("the command's Stdout is set, so there is no output to return: call Run"))
	}
	output := &shell.Buffer{Instead: "set Cmd.Stdout and call Run"}
	err := c.run(ctx, output)
	return output.Bytes(), err
}

func (c *Cmd) run(ctx context.Context, stdout io.Writer) error {
	if c.conn == nil {
		return errors.New("this Cmd has no machine: make it with Conn.Command or Conn.Shell")
	}
	return c.conn.describe("run "+c.label, c.conn.machine.Run(ctx, shell.Command{
		Argv: c.argv, Env: c.Env, Dir: c.Dir, Stdin: c.Stdin, Stdout: stdout, Stderr: c.Stderr,
		Signals: c.Signals, Grace: c.Grace, WaitDelay: c.WaitDelay,
	}))
}
