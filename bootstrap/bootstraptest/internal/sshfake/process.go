package sshfake

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/remote"
)

const firstPID = 1001

// process is a process group on a machine.
type process struct {
	pid  int
	user string
	// interrupted ends with the first signal that asks the process to end.
	interrupted context.Context
	interrupt   context.CancelFunc
	running     chan struct{} // closed once the shell has started a program
	ended       chan struct{} // closed once code and killer are set
	ending      sync.Once
	code        int
	killer      ssh.Signal // empty if it exited

	mu      sync.Mutex
	catches bool // a program decides for itself how to end
	signals []ssh.Signal
}

// id is the [remote.ProcessID]. No PID is used twice here, so any start time will do.
func (p *process) id() string { return fmt.Sprintf("%d:1", p.pid) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// spawn starts a process. The caller holds mu.
func (m *Machine) spawn(user string) *process {
	p := &process{pid: firstPID + len(m.processes), user: user, running: make(chan struct{}), ended: make(chan struct{})}
	p.interrupted, p.interrupt = context.WithCancel(context.Background())
	m.processes = append(m.processes, p)
	if m.power.Err() != nil {
		p.signal(ssh.SIGKILL)
	}
	return p
}

// exec returns the function that plays a program in this process.
func (p *process) exec(hooks Hooks, program Program) func() int {
	p.mu.Lock()
	p.catches = true
	p.mu.Unlock()
	program.Signals = func() []ssh.Signal {
		p.mu.Lock()
		defer p.mu.Unlock()
		return slices.Clone(p.signals)
	}
	play := hooks.Start(program)
	close(p.running)
	return func() int { return play(p.interrupted) & 0xff }
}

func (p *process) signal(signal ssh.Signal) {
	if isClosed(p.ended) {
		return
	}
	p.mu.Lock()
	p.signals = append(p.signals, signal)
	catches := p.catches
	p.mu.Unlock()
	switch {
	case signal == ssh.SIGKILL || !catches:
		p.end(0, signal)
	case slices.Contains([]ssh.Signal{ssh.SIGHUP, ssh.SIGINT, ssh.SIGQUIT, ssh.SIGTERM}, signal):
		p.interrupt()
	}
}

// end records how the process ended. Only the first call counts.
func (p *process) end(code int, killer ssh.Signal) {
	p.ending.Do(func() {
		p.code, p.killer = code, killer
		close(p.ended)
		p.interrupt()
	})
}

// run ends the process with the code that body returns, or with 1 if body
// leaves its goroutine, as t.FailNow does.
func (p *process) run(body func() int) {
	defer p.end(1, "")
	p.end(body(), "")
}

func (sh *shell) run(args []string) error {
	// Through a pipe, a signal can end a read that waits for the client.
	stdin, feed := io.Pipe()
	sh.machine.Go(func() {
		_, err := io.Copy(feed, sh.stdin)
		feed.CloseWithError(err)
	})
	sh.machine.Go(func() {
		<-sh.process.interrupted.Done()
		_ = stdin.Close()
	})
	return exit(sh.process.exec(sh.machine.hooks, Program{
		Args: args, Env: sh.env, Dir: sh.dir, Sudo: sh.sudo, Stdin: stdin, Stdout: sh.stdout, Stderr: sh.stderr,
	})())
}

func (sh *shell) background(args []string) error {
	p := sh.machine.start(args[1], streams{bufio.NewReader(strings.NewReader("")), io.Discard, io.Discard, sh.hungUp})
	sh.machine.Go(func() {
		<-p.ended
		_ = sh.print(fmt.Sprintf("%s %d\n", args[0], p.code))
	})
	return nil
}

// reach returns the process group, or nil if it is gone or another user's.
func (sh *shell) reach(id string) *process {
	pid, _, _ := strings.Cut(id, ":")
	m, i := sh.machine, sh.number(pid)-firstPID
	m.mu.Lock()
	defer m.mu.Unlock()
	if i < 0 || i >= len(m.processes) || isClosed(m.processes[i].ended) || sh.user != root && sh.user != m.processes[i].user {
		return nil
	}
	return m.processes[i]
}

func (sh *shell) signal(args []string) error {
	p := sh.reach(args[0])
	if p == nil {
		return exit(1)
	}
	// The client knows the group before the program starts. A test's early
	// signal must reach its handler every time, not kill the shell now and then.
	select {
	case <-p.running:
	case <-p.ended:
	case <-sh.hungUp:
	}
	p.signal(ssh.Signal(args[1]))
	return nil
}

func (sh *shell) stop(args []string) error {
	if p := sh.reach(args[0]); p != nil {
		p.signal(ssh.SIGINT)
		select {
		case <-p.ended:
		case <-time.After(time.Duration(sh.number(args[1])) * remote.StopTick):
			p.signal(ssh.SIGKILL)
		}
	}
	return nil
}
