package sshfake

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
)

const root = "root"

// Program is a program that a client has started on a [Machine].
type Program struct {
	Args, Env []string
	// Dir is the absolute working directory.
	Dir  string
	Sudo bool
	// Job is the job's name, or empty for a plain command.
	Job            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Signals returns the signals that it has been sent so far.
	Signals func() []ssh.Signal
}

// Hooks connect a [Machine] to the test.
type Hooks struct {
	// Start notes a program, before its client hears of it, and returns the
	// function that plays it and gives its exit code. That one's context ends with
	// HUP, INT, QUIT, TERM or KILL.
	Start func(Program) func(context.Context) int
	// Unknown is told about a request that the machine cannot play.
	Unknown func(error)
}

// Machine is a [Server] with files, processes and ports. Its login may use sudo.
type Machine struct {
	*Server
	// Disk holds its files.
	Disk *Disk

	user  string
	hooks Hooks

	mu        sync.Mutex
	off       bool
	lastPID   int
	processes map[int]*process
	jobs      map[jobKey]*job
	listeners map[int]*listener
}

// NewMachine returns a machine that is up.
func NewMachine(login Login, hooks Hooks) *Machine {
	m := &Machine{
		Disk: newDisk(login.User), user: login.User, hooks: hooks, lastPID: 1000,
		processes: map[int]*process{}, jobs: map[jobKey]*job{}, listeners: map[int]*listener{},
	}
	m.Server = NewBastion(login, m.dialLoopback)
	m.session = m.serveSession
	return m
}

// Reboot cuts the links and kills every process. Files and listeners stay.
func (m *Machine) Reboot() {
	up := m.Down()
	defer up()
	m.mu.Lock()
	processes := slices.Collect(maps.Values(m.processes))
	m.mu.Unlock()
	for _, p := range processes {
		p.signal(ssh.SIGKILL)
	}
}

// PowerOff ends the machine for good. Its Disk stays readable.
func (m *Machine) PowerOff() {
	m.Down()
	m.mu.Lock()
	m.off = true
	listeners := slices.Collect(maps.Values(m.listeners))
	m.mu.Unlock()
	for _, l := range listeners {
		l.release()
	}
	m.Reboot()
}

// Listen opens a port on the machine's loopback. That of a machine that is off
// is closed at once.
func (m *Machine) Listen(port int) (net.Listener, error) {
	l := &listener{port: port, conns: make(chan net.Conn), closed: make(chan struct{})}
	l.release = sync.OnceFunc(func() {
		close(l.closed)
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.listeners, port)
	})
	m.mu.Lock()
	off, taken := m.off, m.listeners[port] != nil
	if !taken {
		m.listeners[port] = l
	}
	m.mu.Unlock()
	if taken {
		return nil, fmt.Errorf("port %d is in use", port)
	}
	if off {
		l.release()
	}
	return l, nil
}

func (m *Machine) dialLoopback(ctx context.Context, host string, port int) (net.Conn, error) {
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("a fake machine reaches only its own loopback, not %s", host)
	}
	m.mu.Lock()
	l := m.listeners[port]
	m.mu.Unlock()
	if l == nil {
		return nil, ErrRefused
	}
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, ErrRefused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
