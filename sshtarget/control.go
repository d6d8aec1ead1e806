package sshtarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// stopTick is the unit in which the script counts a grace period.
const stopTick = 50 * time.Millisecond

// controlShell sends signals from the spare session of a link. The protocol's
// own signal request will not do: OpenSSH sends it as the login user, who cannot
// reach what runs under sudo, and older releases refuse it for a root login.
type controlShell struct {
	once   sync.Once
	script *script
	ended  chan struct{}

	writing sync.Mutex
	mu      sync.Mutex
	lastID  int
	pending map[int]chan<- int
}

var errNoControl = errors.New("the link has no session left for signals")

func signalCall(group int, signal ssh.Signal) (remote.Call, error) {
	if signalNumber(signal) == 0 {
		return remote.Call{}, fmt.Errorf("%q is no signal: use a constant of package ssh, such as ssh.SIGUSR1", signal)
	}
	return remote.Do("signal", strconv.Itoa(group), string(signal)), nil
}

// gracePeriod is what the Grace of a Cmd or Job stands for.
func gracePeriod(grace time.Duration) time.Duration { return max(0, cmp.Or(grace, defaultGrace)) }

func stopCall(group int, grace time.Duration) remote.Call {
	return remote.Do("stop", strconv.Itoa(group), strconv.FormatInt(int64((grace+stopTick-1)/stopTick), 10))
}

// control makes a call of the control library without queueing for a session.
// It returns when the call has, or the link has ended.
func (c *Conn) control(l *link, call remote.Call) error {
	command, _, err := remote.Script{Library: remote.Control, Sudo: c.sudo, Calls: []remote.Call{call}}.Encode()
	if err != nil {
		return err
	}
	err = l.sessions.control.run(l, command)
	if !errors.Is(err, errNoControl) {
		return err
	}

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	l.spawn(func() {
		_ = l.await(ctx, nil)
		cancel()
	})
	extra, err := c.extraLink(ctx)
	if err != nil {
		return fmt.Errorf("%w, and a second login failed: %w", errNoControl, err)
	}
	defer extra.close()
	s, err := extra.session(ctx)
	if err != nil {
		return err
	}
	if err := s.request("exec", sshString(command)); err != nil {
		return err
	}
	_ = s.CloseWrite()
	return s.result()
}

func (c *controlShell) run(l *link, command string) error {
	c.once.Do(func() { c.start(l) })
	if c.script == nil {
		return errNoControl
	}
	status := make(chan int, 1)
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.pending[id] = status
	c.mu.Unlock()

	line, err := remote.Do("background", strconv.Itoa(id), command).Line()
	if err != nil {
		return err
	}
	<-c.script.sent
	c.writing.Lock()
	_, _ = io.WriteString(c.script, line) // if this fails, the shell has ended
	c.writing.Unlock()

	select {
	case code := <-status:
		if code != 0 {
			return &ExitError{Code: code}
		}
		return nil
	case <-c.ended:
		return l.blame(errNoControl)
	}
}

func (c *controlShell) start(l *link) {
	s, err := newScript(remote.Control, false, nil)
	if err != nil || l.sessions.spare == nil {
		return
	}
	c.script, c.ended, c.pending = s, make(chan struct{}), map[int]chan<- int{}
	s.start(l.sessions.spare, io.Discard)
	l.spawn(func() {
		defer close(c.ended)
		for _, err := s.hello(); err == nil; {
			var id, code int
			if _, err = fmt.Fscanln(s.stdout, &id, &code); err == nil {
				c.deliver(id, code)
			}
		}
	})
}

func (c *controlShell) deliver(id, code int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if status, ok := c.pending[id]; ok {
		status <- code
		delete(c.pending, id)
	}
}
