package bootstraptest

import (
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest/internal/sshfake"
	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
	"github.com/gardenboot/gardenboot/internal/sshserver"
)

// Machine is a fake VM, as seen from inside. To have it replaced, delete its
// Machine object in the cluster. Its methods are safe for concurrent use.
type Machine struct {
	// Name is the name that the Connector knows it by.
	Name string

	env  *Env
	host *sshfake.Machine
	uid  types.UID // empty for a self-managed one

	proofSecret            hostproof.Secret // from the user data
	hostname               string
	internalIP, externalIP netip.Addr
	gone                   bool // guarded by the Env's mu

	servesAPI, joined atomic.Bool
	apiPorts          *sync.Map // has each port of ServeAPI; a pointer keeps Machine comparable
}

// File is a file, directory or symbolic link on a [Machine].
type File struct {
	// Content is a file's bytes, or a link's target.
	Content      string
	Mode         fs.FileMode
	Owner, Group string
}

// Machines returns the machines that exist, oldest first. The Worker's are in
// the order of bootstrap.Connector.Machines.
func (e *Env) Machines() []*Machine {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(e.machines), func(m *Machine) bool { return m.gone })
}

// AddStatic starts a self-managed machine that accepts the key in Config, and
// returns its entry for Config.Static, with an external address and its host key.
func (e *Env) AddStatic(name string) bootstrap.Machine {
	m := &Machine{Name: name, hostname: name, apiPorts: new(sync.Map)}
	_, m.internalIP, m.externalIP = e.newHost()
	e.boot(m, []ssh.PublicKey{e.key})
	return bootstrap.Machine{
		Name: name, SelfManaged: true, HostKey: m.host.HostKey(), Via: internet{e},
		Addresses: []corev1.NodeAddress{{Type: corev1.NodeExternalIP, Address: m.externalIP.String()}},
	}
}

func (e *Env) boot(m *Machine, keys []ssh.PublicKey) {
	m.env = e
	m.host = sshfake.NewMachine(e.options.User, keys, sshfake.Hooks{
		Start:       m.start,
		Refuses:     m.refuses,
		Unsupported: func(err error) { e.fail("on %s: %v", m.Name, err) },
	})
	if e.options.Boot != nil {
		e.options.Boot(m)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.machines = append(e.machines, m)
	if e.closed {
		m.host.PowerOff()
	}
}

// Files returns a copy of all that is on the machine, by absolute path. A new
// machine has a few empty directories, such as /etc, /tmp and /var/lib.
func (m *Machine) Files() map[string]File {
	files := map[string]File{}
	for path, f := range m.host.Disk.Files() {
		files[path] = File{Content: string(f.Data), Mode: f.Mode, Owner: f.Owner, Group: f.Group}
	}
	return files
}

// WriteFile writes a file that belongs to root, and makes its parents. With
// fs.ModeDir it makes a directory, and with fs.ModeSymlink a link to data. A
// failure fails the test.
func (m *Machine) WriteFile(path string, data []byte, mode fs.FileMode) {
	if err := m.host.Disk.WriteFile(path, data, mode); err != nil {
		m.env.fail("write a file on %s: %v", m.Name, err)
	}
}

// Listen opens a port on the machine's loopback, which tunnels can reach. The
// listener is closed with the machine.
func (m *Machine) Listen(port int) (net.Listener, error) {
	l, err := m.host.Listen(port)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", m.Name, err)
	}
	return l, nil
}

// Disconnect closes the SSH connections to the machine. Its programs keep
// running.
func (m *Machine) Disconnect() { m.host.Down()() }

// Down closes the SSH connections, and refuses new ones until up is called.
// Call it in [Options.Boot] to simulate a slow boot.
func (m *Machine) Down() (up func()) { return m.host.Down() }

// Reboot closes the SSH connections and kills all programs, so running jobs are
// lost. Files, finished jobs and listeners stay.
func (m *Machine) Reboot() { m.host.Reboot() }

// ChangeHostKey closes the SSH connections, and gives the machine a new host
// key.
func (m *Machine) ChangeHostKey() {
	m.host.SetHostKey(sshserver.NewKey())
	m.Disconnect()
}
