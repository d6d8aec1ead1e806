package shell

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/internal/safetext"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
)

// ErrPermission is sshtarget.ErrRemotePermission.
var ErrPermission = errors.New("permission denied on the machine")

// ErrLocked means that a script has ended because another one holds the lock on
// its directory.
var ErrLocked = errors.New("another copy to the directory is under way")

// FileScript is a running script of the library [remote.Files], which takes
// further calls. Its methods block until they are done or the session ends.
type FileScript struct {
	*script
	stderr     safetext.Tail
	replyBytes int
	numbering  *remote.Numbering
}

// StartFiles starts a script in the session, which begins with these calls. The
// caller must then call AwaitStart, Reply for each reply to these calls, and
// Listen, in that order, before any other method.
func (m Machine) StartFiles(session *link.Session, calls ...remote.Call) *FileScript {
	f := &FileScript{}
	f.script = m.start(session, &f.stderr, remote.Files, nil, append(slices.Clip(calls), remote.Listen())...)
	return f
}

// AwaitStart returns when the script runs.
func (f *FileScript) AwaitStart() error {
	_, err := f.awaitStart()
	return err
}

// Listen waits until the script accepts further calls, and returns the name of
// its temporary directories (stages).
func (f *FileScript) Listen() (stage string, err error) {
	reply, err := f.Reply()
	if err == nil {
		f.numbering, stage, err = remote.ParseListening(reply)
	}
	return stage, err
}

// Send makes calls without waiting for their effect.
func (f *FileScript) Send(calls ...remote.Call) error {
	var lines []byte
	for _, call := range calls {
		line, err := f.numbering.Line(call)
		if err != nil {
			return err
		}
		lines = append(lines, line...)
	}
	return f.write(lines)
}

// SendContent makes a call that is followed by content.
func (f *FileScript) SendContent(call remote.Call, content []byte) error {
	if err := f.Send(call); err != nil {
		return err
	}
	if err := f.write(content); err != nil {
		return err
	}
	return f.write(bytes.Repeat([]byte{' '}, remote.PaddingAfterContent))
}

func (f *FileScript) write(data []byte) error {
	// Write in pieces that, with their SSH header, fit into one 32 KiB packet of
	// a jump host's tunnel.
	const piece = 32<<10 - 256
	<-f.sent
	for part := range slices.Chunk(data, piece) {
		if _, err := f.Write(part); err != nil {
			return f.endedEarly()
		}
	}
	return nil
}

// Reply reads the next reply. All replies together are limited to [MaxInMemory].
func (f *FileScript) Reply() (string, error) {
	var reply []byte
	for {
		part, err := f.stdout.ReadSlice(0)
		f.replyBytes += len(part)
		if f.replyBytes > MaxInMemory {
			return "", fmt.Errorf("the directory's listing is %w: copy each subdirectory by itself", ErrTooLarge)
		}
		reply = append(reply, part...)
		if err == nil {
			return string(reply[:len(reply)-1]), nil
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return "", f.endedEarly()
		}
	}
}

// Finish ends the script, and returns when all calls have had their effect.
func (f *FileScript) Finish() error {
	<-f.sent
	_ = f.CloseWrite() // if this fails, result has the better error
	return f.result()
}

func (f *FileScript) result() error {
	err := f.Wait()
	if exit, failed := errors.AsType[*link.ExitError](err); failed {
		if exit.Code == remote.ExitLocked {
			return ErrLocked
		}
		<-f.stderrDone
		exit.Stderr = f.stderr.Bytes()
	}
	return fileError(err)
}

func (f *FileScript) endedEarly() error {
	if err := f.result(); err != nil {
		return err
	}
	return f.Link.LostOr(errors.New("the session ended early"))
}

// Stream copies what one call of the library [remote.Download] prints to w, and
// returns the end of its standard error.
func (m Machine) Stream(ctx context.Context, call remote.Call, w io.Writer) (string, error) {
	p := m.newProcess(Command{Stdout: w, Grace: remote.StopTick})
	err := p.run(ctx, remote.Download, call)
	return string(p.stderr.Bytes()), fileError(err)
}

// ErrNoSFTPServer means that [Machine.StartSFTP] found no program to start.
var ErrNoSFTPServer = errors.New("not started: found no sftp-server")

// StartSFTP runs the program sftp-server in the session, and returns its
// output. Unlike the sftp subsystem, this works under sudo, when the user's
// start-up files print something, and without a Subsystem line in sshd_config.
func (m Machine) StartSFTP(session *link.Session, setup ...remote.Call) (*bufio.Reader, error) {
	s := m.start(session, io.Discard, remote.SFTP, append(setup, remote.LocateSFTP()), remote.ServeSFTP())
	_, err := s.awaitStart()
	if notStarted, ok := errors.AsType[*startError](err); ok && strings.Contains(notStarted.said, "sftp-server") {
		return nil, ErrNoSFTPServer
	}
	return s.stdout, err
}

// utilityError is the error message of a program such as cat or tar on the
// machine, in the C locale.
type utilityError string

func (e utilityError) Error() string {
	if e.Is(fs.ErrPermission) {
		return string(e) + useSudo().Error()
	}
	return string(e)
}

// useSudo is empty for the tool, which names its flag on a line of its own.
func useSudo() error { return errs.GoOrTool(" (use Sudo to act as root)", "") }

// Unwrap lets the tool find its wording.
func (utilityError) Unwrap() error { return useSudo() }

func (e utilityError) Is(target error) bool {
	has := func(text string) bool { return strings.Contains(string(e), text) }
	switch target {
	case fs.ErrNotExist:
		return has("No such file or directory")
	case fs.ErrPermission, ErrPermission:
		return has("Permission denied") || has("Operation not permitted")
	default:
		return false
	}
}

// CompleteComplaint takes the results of [Machine.Stream]. It reports whether a
// program such as tar has failed, and stderr holds its whole message and not
// just the end.
func CompleteComplaint(stderr string, err error) bool {
	_, complained := errors.AsType[utilityError](err)
	return complained && len(stderr) < safetext.DefaultTail
}

// fileError turns the exit of a file utility into its message.
func fileError(err error) error {
	if exit, failed := errors.AsType[*link.ExitError](err); failed && len(exit.Stderr) > 0 && !errors.Is(err, ErrTooLarge) {
		return utilityError(link.LastWords(exit.Stderr))
	}
	return err
}
