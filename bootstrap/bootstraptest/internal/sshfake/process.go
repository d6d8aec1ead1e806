package sshfake

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
)

// process is a process group on a machine.
type process struct {
	pid  int
	user string
	// interrupted ends with the first signal that asks the process to end.
	interrupted context.Context
	interrupt   context.CancelFunc
	playing     chan struct{} // closed once it has become a program
	ended       chan struct{}
	forget      func()

	mu      sync.Mutex
	catches bool // a program decides for itself how to end
	signals []ssh.Signal
	over    bool
	code    int
	killer  ssh.Signal // empty if it exited
}

func (m *Machine) spawn(user string) *process {
	p := &process{user: user, playing: make(chan struct{}), ended: make(chan struct{})}
	p.interrupted, p.interrupt = context.WithCancel(context.Background())
	p.forget = func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.processes, p.pid)
	}
	m.mu.Lock()
	m.lastPID++
	p.pid = m.lastPID
	m.processes[p.pid] = p
	off := m.off
	m.mu.Unlock()
	if off {
		p.signal(ssh.SIGKILL)
	}
	return p
}

func (m *Machine) process(pid int) *process {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.processes[pid]
}

// become returns the function that plays a program in this process.
func (p *process) become(hooks Hooks, program Program) func() int {
	p.mu.Lock()
	p.catches = true
	p.mu.Unlock()
	program.Signals = func() []ssh.Signal {
		p.mu.Lock()
		defer p.mu.Unlock()
		return slices.Clone(p.signals)
	}
	play := hooks.Start(program)
	close(p.playing)
	return func() int { return play(p.interrupted) & 0xff }
}

func (p *process) signal(signal ssh.Signal) {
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
	p.forget()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.over {
		p.over, p.code, p.killer = true, code, killer
		close(p.ended)
		p.interrupt()
	}
}

// run ends the process with the code that body returns, or with 1 if body
// leaves its goroutine, as t.FailNow does.
func (p *process) run(body func() int) {
	defer p.end(1, "")
	p.end(body(), "")
}
