package transfer

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
)

const (
	privateFile fs.FileMode = 0o600
	privateDir  fs.FileMode = 0o700
)

// Client transfers files as the user of its Machine.
type Client struct {
	shell.Machine
	// Abandoned is shared by all clients of a machine.
	Abandoned *AbandonedStages
}

// PathError names the operation, the path and the machine in err. Nil stays nil.
func (c Client) PathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: fmt.Errorf("on %s: %w", c.Name(), err)}
}

// writer is a script on the machine that writes files to a stage and then
// renames them into place.
type writer struct {
	*shell.FileScript
	stage     string
	listening chan<- string // gets stage
}

// listen must be called after the replies to the opening calls are read, and
// before the first Send.
func (w *writer) listen() (err error) {
	w.stage, err = w.Listen()
	if err == nil {
		w.listening <- w.stage
	}
	return err
}

// finish makes the last calls and ends the script. A script whose input is cut
// short exits with 0 too, so only a reply proves that it has made them.
func finish(script *shell.FileScript, calls ...remote.Call) error {
	if err := script.Send(append(calls, remote.Ready())...); err != nil {
		return err
	}
	if err := script.Finish(); err != nil {
		return err
	}
	_, err := script.Reply()
	return err
}

// flushed puts a flush to the disk before and after the calls that rename files
// into place. Without the first, a power cut could leave a new name with no
// content.
func flushed(publish, flushContent, flushNames []remote.Call) []remote.Call {
	return slices.Concat(flushContent, publish, []remote.Call{remote.Unstage()}, flushNames)
}

// withWriter starts a script with the opening calls in a new session, and calls
// work to do the rest. When the session ends, work's calls to the script fail.
func (c Client) withWriter(ctx context.Context, opening []remote.Call, work func(context.Context, *writer) error) error {
	ctx, end := c.Begin(ctx)
	defer end()
	session, err := c.Session(ctx)
	if err != nil {
		return err
	}
	script := c.StartFiles(session, opening...)

	// work runs in its own goroutine, since a reader of the caller's may block
	// for ever.
	worked, listening := make(chan error, 1), make(chan string, 1)
	go func() {
		defer close(worked)
		err := script.AwaitStart()
		if err == nil {
			err = work(ctx, &writer{FileScript: script, listening: listening})
		}
		worked <- err
	}()
	select {
	case err = <-worked:
	case <-session.Link.Done:
		err = receive(worked, remote.StopTick, session.Link.Err()) // the last reply may have come just before
	case <-ctx.Done():
		err = link.ContextError(ctx)
	}
	session.Release()
	if err == nil {
		return nil
	}

	// Give the script a moment to remove its temporary directories, and work a
	// moment to return from the caller's reader and callbacks.
	end()
	deadline := time.Now().Add(shell.ConfirmWindow)
	select {
	case <-session.Exited:
	case <-time.After(shell.ConfirmWindow):
	}
	_ = receive(worked, time.Until(deadline), nil)
	if len(listening) > 0 { // otherwise it has been sent nothing to write
		c.Abandoned.add(<-listening)
	}
	return err
}

// receive returns the value from result, or otherwise if none comes within the
// timeout.
func receive(result <-chan error, timeout time.Duration, otherwise error) error {
	select {
	case err := <-result:
		return err
	case <-time.After(timeout):
		return otherwise
	}
}

// AbandonedStages remembers the uploads that have failed, by the name of their
// stage. If the network has stalled, their scripts are still running on the
// machine, and could later rename an outdated file into place.
type AbandonedStages struct {
	mu    sync.Mutex
	names []string
}

func (a *AbandonedStages) add(name string) {
	const maxAbandoned = 256 // 12 KiB, which still fit into the command of a session
	a.mu.Lock()
	defer a.mu.Unlock()
	a.names = append(a.names[max(0, len(a.names)+1-maxAbandoned):], name)
}

// stop returns the call that ends these scripts. Each upload makes it before it
// writes anything.
func (a *AbandonedStages) stop() remote.Call {
	a.mu.Lock()
	defer a.mu.Unlock()
	return remote.Abandoned(a.names)
}
