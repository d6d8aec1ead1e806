package sshtarget

import (
	"errors"
	"fmt"

	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
)

var (
	// ErrConnectionLost means that the SSH connection broke or went silent, or
	// that the server closed a running command's session. It is unknown whether
	// the operation took effect. The next operation logs in again if necessary.
	ErrConnectionLost = link.ErrConnectionLost

	// ErrHostKeyMismatch means that the server did not prove to be the machine
	// that [Config.HostKeys] trusts. No login was tried.
	ErrHostKeyMismatch = hostkey.ErrMismatch

	// ErrAuth means that the server accepted none of [Config.Signers], or refused
	// the account, as PAM does while a machine boots.
	ErrAuth = link.ErrAuth

	// ErrRemotePermission means that a write, a sync, a download or a job was
	// denied access to a path on the machine. [Conn.Sudo] may help. The error
	// also matches fs.ErrPermission, but so does one about a local file.
	ErrRemotePermission = shell.ErrPermission
)

// ErrTooLarge is returned when an output, a file or a listing that a call would
// hold in memory is over 64 MiB. The error names the call that streams it.
var ErrTooLarge = shell.ErrTooLarge

// ErrJobLost is returned by [Job.Wait] for a job in the state [JobLost].
var ErrJobLost = shell.ErrJobLost

// ErrOutputLost is returned by [Job.Wait] for a job that has exited with 0, but
// whose output is incomplete, as when the machine's disk was full. A Wait that has
// neither Stdout nor Stderr returns nil instead.
var ErrOutputLost = shell.ErrOutputLost

// ExitError says that a remote process has failed. It is returned as
// *ExitError, wrapped with the names of the machine and the program.
type ExitError struct {
	// Code is the exit code. After a signal it is 128 plus the signal's number,
	// as in a shell, or 255 if the server does not say which.
	Code int
	// Signal names the signal that ended the process, such as "KILL"; empty if it
	// exited by itself. For a signal that package ssh has no constant for,
	// OpenSSH says "SIG@openssh.com". It is always empty for a [Job]: look at
	// Code there.
	Signal string
	// Stderr is the last 32 KiB of standard error, whether or not [Cmd.Stderr]
	// was set. Values of [Cmd.Env] that are five bytes or longer are masked.
	Stderr []byte
}

// Error returns the exit status and the end of the standard error.
func (e *ExitError) Error() string { return (*link.ExitError)(e).Error() }

// exportExit converts a link.ExitError in err to an [*ExitError], so that
// callers can find it with errors.As.
func exportExit(err error) error {
	exit, failed := errors.AsType[*link.ExitError](err)
	switch {
	case !failed:
		return err
	case err == error(exit): //nolint:errorlint // the question is whether it is wrapped
		return (*ExitError)(exit)
	default:
		return fmt.Errorf("%w%.0w", err, (*ExitError)(exit)) // %.0w wraps it without repeating its text
	}
}

// describe names the action and the machine in err. Nil stays nil.
func (c *Conn) describe(action string, err error) error {
	if err == nil || c == nil {
		return err
	}
	return fmt.Errorf("%s on %s: %w", action, c.Name(), exportExit(err))
}
