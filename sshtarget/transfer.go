package sshtarget

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gardenboot/gardenboot/internal/remote"
)

const (
	maxAbandoned = 256

	// maxCallArgs keeps a call's arguments well under any system's limit.
	maxCallArgs = 16 << 10
)

// transfer is a conversation with the files library.
type transfer struct {
	*script
	conn  *Conn
	stage string
	held  int // bytes of replies
}

// transact makes the opening calls in a new session and leaves the rest to
// talk, whose blocking calls end with the session.
func (c *Conn) transact(ctx context.Context, opening []remote.Call, talk func(context.Context, *transfer) error) error {
	s, err := newScript(remote.Files, c.sudo, nil, opening...)
	if err != nil {
		return err
	}
	ctx, end, err := c.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	session, err := c.session(ctx)
	if err != nil {
		return err
	}
	s.start(session, io.Discard)

	// talk runs apart, since it calls readers of the caller's that may never return.
	talked, stage := make(chan error, 1), make(chan string, 1)
	go func() {
		process, err := s.hello()
		if err == nil {
			stage <- process.Stage
			err = talk(ctx, &transfer{script: s, conn: c, stage: process.Stage})
		}
		talked <- err
		close(talked)
	}()
	select {
	case err = <-talked:
	case <-session.link.done:
		select { // the answer may have come just before
		case err = <-talked:
		case <-time.After(stopTick):
			err = session.link.err()
		}
	case <-ctx.Done():
		err = contextError(ctx)
	}
	session.release()
	if err == nil {
		return nil
	}

	// The script removes its stages as it ends.
	end()
	window := time.NewTimer(confirmWindow)
	defer window.Stop()
	select {
	case <-session.exited:
		select {
		case <-talked:
		case <-time.After(stopTick):
		}
	case <-window.C:
	}
	select {
	case name := <-stage:
		c.abandoned.add(name)
	default:
	}
	return err
}

// send makes calls without waiting for their effect.
func (t *transfer) send(calls ...remote.Call) error {
	var lines []byte
	for _, call := range calls {
		line, err := call.Line()
		if err != nil {
			return err
		}
		lines = append(lines, line...)
	}
	return t.write(lines)
}

func (t *transfer) write(data []byte) error {
	<-t.sent
	if _, err := t.Write(data); err != nil {
		return t.failure()
	}
	return nil
}

// reply reads the next answer.
func (t *transfer) reply() (string, error) {
	var reply []byte
	for {
		part, err := t.stdout.ReadSlice(0)
		if t.held += len(part); t.held > maxInMemory {
			return "", fmt.Errorf("the directory's listing is %w: call Sync for each subdirectory", ErrTooLarge)
		}
		reply = append(reply, part...)
		if err == nil {
			return string(reply[:len(reply)-1]), nil
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return "", t.failure()
		}
	}
}

// finish returns when all calls have had their effect.
func (t *transfer) finish() error {
	<-t.sent
	_ = t.CloseWrite() // the result tells more than its error
	err := t.result()
	if exit, failed := errors.AsType[*ExitError](err); failed {
		<-t.stderrDone
		exit.Stderr = t.stderr.bytes()
	}
	return fileError(err)
}

// failure explains why the script has stopped early.
func (t *transfer) failure() error {
	<-t.exited
	if t.exit == nil || t.exit.Code == 0 {
		return t.link.blame(errors.New("the session ended early"))
	}
	<-t.stderrDone
	exit := *t.exit
	exit.Stderr = t.stderr.bytes()
	return fileError(&exit)
}

// machineError is what a file utility said, in the C locale.
type machineError string

func (e machineError) Error() string {
	if e.Is(fs.ErrPermission) {
		return string(e) + " (use Sudo to act as root)"
	}
	return string(e)
}

func (e machineError) Is(target error) bool {
	has := func(text string) bool { return strings.Contains(string(e), text) }
	switch target {
	case fs.ErrNotExist:
		return has("No such file or directory")
	case fs.ErrPermission, ErrRemotePermission:
		return has("Permission denied") || has("Operation not permitted")
	default:
		return false
	}
}

// fileError turns the exit of a file utility into its message.
func fileError(err error) error {
	if exit, failed := errors.AsType[*ExitError](err); failed && len(exit.Stderr) > 0 && !errors.Is(err, ErrTooLarge) {
		return machineError(lastWords(exit.Stderr))
	}
	return err
}

func (c *Conn) pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: fmt.Errorf("on %s: %w", c.Name(), err)}
}

// batched repeats a call so that each has a share of the operands between its
// own arguments and after.
func batched(call remote.Call, operands []string, after ...string) []remote.Call {
	var calls []remote.Call
	for len(operands) > 0 {
		n := 0
		for size := 0; n < len(operands) && size < maxCallArgs; n++ {
			size += len(operands[n]) + 1
		}
		calls = append(calls, remote.Do(call.Name, slices.Concat(call.Args, operands[:n], after)...))
		operands = operands[n:]
	}
	return calls
}

// abandonedStages remembers the stages of failed transfers. Behind a silent
// link their scripts still run, and could yet publish an outdated file.
type abandonedStages struct {
	mu    sync.Mutex
	names []string
}

func (a *abandonedStages) add(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.names = append(a.names[max(0, len(a.names)+1-maxAbandoned):], name)
}

// sweep returns the calls that clear dirs of these stages and of dead writers'.
func (a *abandonedStages) sweep(dirs ...string) []remote.Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	return append([]remote.Call{remote.Do("abandoned", slices.Clone(a.names)...)}, batched(remote.Do("sweep"), dirs)...)
}
