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
	// Env holds NAME=value pairs that are added to the login's environment, or
	// under sudo to root's. They need no AcceptEnv and appear on no command line,
	// so this is the place for secrets; arguments show in the process list and in
	// sudo's log. The exception are names that a shell keeps to itself, such as UID,
	// RANDOM or BASH_ENV: these are arguments of env for a moment.
	Env []string
	// Dir is the working directory. Empty means the login's home, to which a
	// relative Dir is relative too.
	Dir string
	// Stdin is the command's input; nil means none. The command's end does not
	// wait for Stdin's: a Read that is under way is left to return by itself, and
	// what it returns is dropped. If Stdin fails, the command is cancelled.
	Stdin io.Reader
	// Stdout and Stderr receive the output as it comes; nil discards it. If they
	// are the same, only one Write runs at a time. If one fails, the command is
	// cancelled. After a cancellation, one Write may still be under way.
	Stdout, Stderr io.Writer
	// Signals are passed on to the command's process group while it runs. Nil
	// means none. A value that is no constant of package ssh cancels the command.
	Signals <-chan ssh.Signal
	// Grace is the time between INT and KILL when the command is cancelled. Zero
	// means 500 ms.
	Grace time.Duration
	// WaitDelay is how long the output may stay silent after the command has
	// exited, as when a daemon that it started keeps it open. It never cuts off a
	// slow Stdout or a slow link. Zero means 2 s.
	WaitDelay time.Duration

	conn  *Conn
	label string // for errors, which leave the arguments out
	argv  []string
}

// Command returns the command that runs the named program, found on the PATH of
// the login or of sudo. The arguments arrive as they are: no shell reads them.
func (c *Conn) Command(name string, args ...string) *Cmd {
	return &Cmd{conn: c, label: fmt.Sprintf("%q", name), argv: append([]string{name}, args...)}
}

// Shell returns the command that runs script with sh, whatever the login shell.
// On a [Conn.Sudo] view all of it runs as root, its redirections too. The script
// is an argument of sh, which Linux usually limits to 128 KiB.
func (c *Conn) Shell(script string) *Cmd {
	return &Cmd{conn: c, label: "a shell script", argv: []string{"sh", "-c", "--", script}}
}

// Run runs the command and waits for it. A failure of the command itself is an
// [*ExitError]; a program that is not found exits with 127.
//
// When ctx ends, the command and all that it has started get INT and, after Grace,
// KILL. Only a daemon stays that has left both the command's session and its parent.
// Run then returns the context's error within a second more, and says so if it
// could not confirm the end. Processes of another user, such as those of a sudo
// inside the command, are out of reach unless the command runs on [Conn.Sudo];
// the error says when some are left.
//
// After [ErrConnectionLost] the outcome is unknown and the command may still be
// running; it is never run again. See [Cmd.Detach] for one that must outlive the
// link.
func (c *Cmd) Run(ctx context.Context) error {
	return c.run(ctx, c.Stdout)
}

// Output is like [Cmd.Run] and returns the standard output, also beside an
// error. Past 64 MiB the command is cancelled with [ErrTooLarge].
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
