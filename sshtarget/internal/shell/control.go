package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
)

// controlShell is a shell that waits in the spare session of a link, and sends
// signals with kill. We cannot use SSH's own signal request. OpenSSH sends that
// signal as the login user, who may not signal what runs under sudo, and older
// releases refuse it for a root login.
type controlShell struct {
	*script
	ended chan struct{}

	writing sync.Mutex
	mu      sync.Mutex
	lastID  int
	pending map[int]chan<- int // receives the exit code of the script with that ID
}

// controlShells holds the controlShell of a machine's current link.
type controlShells struct {
	mu      sync.Mutex
	current *controlShell
}

var errNoControl = errors.New("the link has no session left for signals")

// sendControl runs a function of [remote.Control], such as sending a signal,
// without waiting for a free session. It returns when the function has returned
// or the link has ended.
func (m Machine) sendControl(l *link.Link, call remote.Call) error {
	command, _, err := remote.Script{Library: remote.Control, Sudo: m.Sudo, Calls: []remote.Call{call}}.Encode()
	if err != nil {
		return err
	}
	control, err := m.controlShell(l)
	if err == nil {
		err = control.run(command)
	}
	if errors.Is(err, errNoControl) {
		err = m.runOnExtraLink(l, command)
	}
	switch exitCode(err) {
	case remote.ExitOtherUser:
		return fmt.Errorf("it has started processes of another user, as sudo does, which only a command %w can stop", errs.GoOrTool("on Conn.Sudo", "with --sudo"))
	case remote.ExitSurvived:
		return errors.New("one of its processes has outlasted KILL, as one does that waits for a disk or a network file system")
	case remote.ExitNoSession:
		return errors.New("the machine lacks the program setsid, without which a command's background processes cannot be found: install it")
	default:
		return err
	}
}

// runOnExtraLink runs command over another SSH connection, for a server that
// allows only one session. It gives up when l ends.
func (m Machine) runOnExtraLink(l *link.Link, command string) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	l.Go(func() {
		_ = l.Await(ctx, nil)
		cancel()
	})
	extra, err := m.ExtraLink(ctx)
	if err != nil {
		return fmt.Errorf("%w, and a second login failed: %w", errNoControl, err)
	}
	defer extra.Close()
	s, err := extra.Session(ctx)
	if err != nil {
		return err
	}
	if err := s.Exec(command); err != nil {
		return err
	}
	_ = s.CloseWrite()
	return s.Wait()
}

// controlShell returns the link's control shell, which starts on first use.
func (m Machine) controlShell(l *link.Link) (*controlShell, error) {
	spare, err := l.Spare(context.Background())
	m.control.mu.Lock()
	defer m.control.mu.Unlock()
	if err := cmp.Or(err, l.Err()); err != nil || spare == nil { // a dead link must not replace the shell of a newer one
		return nil, cmp.Or(err, errNoControl)
	}
	if m.control.current == nil || m.control.current.Link != l {
		m.Sudo = false // each script that it is given says so for itself
		c := &controlShell{script: m.start(spare, io.Discard, remote.Control, nil), ended: make(chan struct{}), pending: map[int]chan<- int{}}
		l.Go(c.readResults)
		m.control.current = c
	}
	return m.control.current, nil
}

func (c *controlShell) run(command string) error {
	status := make(chan int, 1)
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.pending[id] = status
	c.mu.Unlock()

	line, err := remote.Background(id, command).Line()
	if err != nil {
		return err
	}
	<-c.sent
	c.writing.Lock()
	_, _ = io.WriteString(c, line) // if this fails, the shell has ended
	c.writing.Unlock()

	select {
	case code := <-status:
		if code != 0 {
			return &link.ExitError{Code: code}
		}
		return nil
	case <-c.ended:
		return c.Link.LostOr(errNoControl)
	}
}

func (c *controlShell) readResults() {
	defer close(c.ended)
	for _, err := c.awaitStart(); err == nil; {
		var id, code int
		id, code, err = remote.ReadBackground(c.stdout)
		c.mu.Lock()
		if status, ok := c.pending[id]; ok && err == nil {
			status <- code
			delete(c.pending, id)
		}
		c.mu.Unlock()
	}
}
