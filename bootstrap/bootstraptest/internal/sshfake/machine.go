package sshfake

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/sshserver"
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
	// Start is called when a program starts, before the client learns of that. It
	// returns the function that stands in for the program and gives its exit
	// code. That function's context ends with HUP, INT, QUIT, TERM or KILL.
	Start func(Program) func(context.Context) int
	// Unsupported is told about a request that the fake does not implement.
	Unsupported func(error)
	// Refuses reports whether a port acts as closed, although it has a listener. It may be nil.
	Refuses func(port int) bool
}

// Machine is an SSH server with files, processes and ports. Its login may use sudo.
type Machine struct {
	*sshserver.Server
	// Disk holds its files.
	Disk *Disk

	user     string
	hooks    Hooks
	power    context.Context // ends with PowerOff
	powerOff context.CancelFunc
	locks    sync.Map // by directory, a channel that is full while a script has it

	mu        sync.Mutex
	boots     int
	processes []*process // all that ever ran, from firstPID on
	jobs      map[jobKey]*job
	listeners map[int]*listener
}

// Authorize returns the check that lets one user in with any of these keys.
func Authorize(login string, keys []ssh.PublicKey) func(string, ssh.PublicKey) bool {
	return func(user string, key ssh.PublicKey) bool {
		return user == login && slices.ContainsFunc(keys, func(known ssh.PublicKey) bool { return bytes.Equal(known.Marshal(), key.Marshal()) })
	}
}

// NewMachine returns a machine that is up, and lets user in with these keys.
func NewMachine(user string, keys []ssh.PublicKey, hooks Hooks) *Machine {
	m := &Machine{Disk: newDisk(user), user: user, hooks: hooks, jobs: map[jobKey]*job{}, listeners: map[int]*listener{}}
	m.power, m.powerOff = context.WithCancel(context.Background())
	m.Server = sshserver.New(sshserver.Options{Authorize: Authorize(user, keys), Forward: m.dialLoopback, Session: m.serveSession})
	return m
}

// Reboot closes the SSH connections and kills every process. Files and
// listeners stay.
func (m *Machine) Reboot() {
	up := m.Down()
	defer up()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.boots++
	for _, p := range m.processes {
		p.signal(ssh.SIGKILL)
	}
}

func (sh *shell) boot(args []string) error {
	m := sh.machine
	m.mu.Lock()
	id := fmt.Sprint("boot-", m.boots)
	m.mu.Unlock()
	if slices.Contains(args, id) {
		m.Reboot()
	}
	return sh.printAndExit(id + "\n")
}

// PowerOff ends the machine for good. Its Disk stays readable.
func (m *Machine) PowerOff() {
	m.Down()
	m.powerOff()
	m.Reboot()
}

// Listen opens a port on the machine's loopback. If the machine is powered off,
// the listener is closed at once.
func (m *Machine) Listen(port int) (net.Listener, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if old := m.listeners[port]; old != nil && old.life.Err() == nil {
		return nil, fmt.Errorf("port %d is in use", port)
	}
	l := &listener{port: port, conns: make(chan net.Conn)}
	l.life, l.end = context.WithCancel(m.power)
	m.listeners[port] = l
	return l, nil
}

func (m *Machine) dialLoopback(ctx context.Context, host string, port int) (net.Conn, error) {
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("a fake machine reaches only its own loopback, not %s", host)
	}
	m.mu.Lock()
	l := m.listeners[port]
	m.mu.Unlock()
	if l == nil || m.hooks.Refuses != nil && m.hooks.Refuses(port) {
		return nil, sshserver.ErrRefused
	}
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.life.Done():
		return nil, sshserver.ErrRefused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// listener is a port on a machine's loopback.
type listener struct {
	port  int
	conns chan net.Conn
	life  context.Context
	end   context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.end()
	return nil
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: l.port} }
