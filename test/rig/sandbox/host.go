package sandbox

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	hostPath   = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	toolsMount = "/.tools"
)

var errNoNamespaces = errors.New(`this needs namespaces, which are turned off here; run as root, or give the spec the label "namespaces"`)

// Host is a machine with its own processes, files and network interfaces, and
// an sshd on port 22 of them all. Its methods are safe for concurrent use.
type Host struct {
	// Name is its hostname, and User its login.
	Name, User string
	// Signer is a key that may log in, and PrivateKey the same key in OpenSSH's format.
	Signer     ssh.Signer
	PrivateKey []byte
	// HostKeys are the keys that it was started with.
	HostKeys []ssh.PublicKey
	// Addresses has an entry for each of its networks, in their order.
	Addresses []Address

	mode   Mode
	port   uint16
	dir    string            // where the Loopback mode keeps what belongs in /etc, /run and /var
	links  map[string]string // symbolic links that the image needs, to their targets
	ns     struct{ net, mnt, uts, ipc, pid *os.File }
	egress sync.Mutex

	mu       sync.RWMutex
	closed   bool
	cleanups []func() error
}

// StartHost starts a host, and returns once its sshd listens. The context
// bounds only the start.
func StartHost(ctx context.Context, o HostOptions) (*Host, error) {
	mode := Current()
	if mode == Outside {
		return nil, errOutside
	}
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	h := &Host{Name: o.Name, User: o.User, mode: mode, port: 22}
	if err := h.start(ctx, o); err != nil {
		return nil, errors.Join(fmt.Errorf("start host %s: %w", o.Name, err), h.Close())
	}
	return h, nil
}

func (h *Host) start(ctx context.Context, o HostOptions) error {
	if err := h.makeKeys(o); err != nil {
		return err
	}
	setUp := h.startInNamespaces
	if h.mode == Loopback {
		setUp = h.startOnLoopback
	}
	if err := setUp(o); err != nil || o.Stopped {
		return err
	}
	return h.StartSSH(ctx)
}

func (h *Host) startInNamespaces(o HostOptions) error {
	if len(o.Networks) == 0 {
		own, err := NewNetwork()
		if err != nil {
			return err
		}
		h.onClose(own.Close)
		o.Networks = []*Network{own}
	}
	if err := h.boot(o); err != nil {
		return err
	}
	for i, network := range o.Networks {
		number, err := network.claim()
		if err != nil {
			return err
		}
		h.onClose(func() error { network.release(number); return nil })
		h.Addresses = append(h.Addresses, network.address(number))
		if err := h.plug(i, network, h.Addresses[i]); err != nil {
			return err
		}
	}
	return h.inside(func() error { return h.installImage(o) })
}

func (h *Host) makeKeys(o HostOptions) error {
	for _, key := range o.HostKeys {
		public, err := ssh.NewPublicKey(key.Public())
		if err != nil {
			return fmt.Errorf("host key: %w", err)
		}
		h.HostKeys = append(h.HostKeys, public)
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	if h.PrivateKey, err = marshalKey(key); err != nil {
		return err
	}
	h.Signer, err = ssh.NewSignerFromKey(key)
	return err
}

func (h *Host) onClose(fn func() error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cleanups = append(h.cleanups, fn)
}

// Close pulls the host's cables, so that its peers see silence, then ends all
// its processes and drops its files. It may be called twice.
func (h *Host) Close() error {
	h.mu.Lock()
	cleanups := h.cleanups
	h.closed, h.cleanups = true, nil
	h.mu.Unlock()
	var errs []error
	for _, cleanup := range slices.Backward(cleanups) {
		errs = append(errs, cleanup())
	}
	return errors.Join(errs...)
}

// Addr returns sshd's IPv4 address and port on the host's first network.
func (h *Host) Addr() string { return netip.AddrPortFrom(h.Addresses[0].IPv4, h.port).String() }

// Run runs a script with sh, as root on the host and without SSH, and returns
// its standard output. The arguments are $1, $2 and so on. An error holds its
// standard error. What the script leaves in the background lives on.
func (h *Host) Run(ctx context.Context, script string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", script, "sh"}, args...)...)
	var stdout, stderr bytes.Buffer
	cmd.Env, cmd.Dir, cmd.SysProcAttr = []string{"PATH=" + hostPath, "HOME=/root", "USER=root"}, "/", ownGroup()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	cmd.Cancel = func() error { return killGroup(cmd.Process.Pid) }
	if h.mode == Loopback {
		cmd.Env, cmd.Dir = h.loopbackEnv(), h.dir
	}
	if err := h.inside(cmd.Start); err != nil {
		return "", fmt.Errorf("run a script on host %s: %w", h.Name, err)
	}
	if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return stdout.String(), fmt.Errorf("run a script on host %s: %w: %s", h.Name, errors.Join(err, ctx.Err()), bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.String(), nil
}

// ReadFile reads one of the host's files as root.
func (h *Host) ReadFile(path string) (data []byte, err error) {
	err = h.inside(func() error {
		data, err = os.ReadFile(path)
		return err
	})
	return data, err
}

// WriteFile replaces one of the host's files, at once and as root, and makes its parents.
func (h *Host) WriteFile(path string, data []byte, mode fs.FileMode) error {
	if h.mode == Loopback {
		return errNoNamespaces
	}
	return h.inside(func() error { return writeFile(path, data, mode) })
}

// writeFile does not write through a link or into a file of the lower layer.
func writeFile(path string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// A child forked meanwhile would hold the file open for writing, and running it would fail.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.CreateTemp(filepath.Dir(path), ".new")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}

// StartSSH starts sshd unless it runs, and returns once it listens.
func (h *Host) StartSSH(ctx context.Context) error { return h.systemctl(ctx, "start") }

// StopSSH ends the listener. As on a real machine, open connections stay.
func (h *Host) StopSSH(ctx context.Context) error { return h.systemctl(ctx, "stop") }

// RestartSSH makes sshd read /etc/ssh again. Open connections stay.
func (h *Host) RestartSSH(ctx context.Context) error { return h.systemctl(ctx, "restart") }

// DropConnections ends the server's side of every SSH connection, and leaves
// the listener and the running commands alone.
func (h *Host) DropConnections(ctx context.Context) error {
	if h.mode == Loopback {
		return errNoNamespaces
	}
	_, err := h.Run(ctx, `for p in /proc/[0-9]*; do
		if read -r name <"$p/comm" && [ "$name" = sshd-session ]; then kill -KILL "${p#/proc/}"; fi
	done 2>/dev/null; true`)
	return err
}

func (h *Host) systemctl(ctx context.Context, verb string) error {
	_, err := h.Run(ctx, `exec systemctl "$1" ssh`, verb)
	return err
}

// Log returns what sshd has logged so far.
func (h *Host) Log() (string, error) {
	log, err := h.ReadFile(h.dir + "/var/log/sshd.log")
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(log), err
}

// Listen opens a TCP listener in the host's network, to be served by this
// process. The address is an IP and a port, such as "127.0.0.1:6443".
func (h *Host) Listen(addr string) (l net.Listener, err error) {
	local, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	err = h.inNetwork(func() error {
		l, err = net.Listen("tcp", local.String())
		return err
	})
	return l, err
}

// DialContext connects from the host's network. The address is an IP and a port.
func (h *Host) DialContext(ctx context.Context, network, addr string) (conn net.Conn, err error) {
	// A name would be resolved and dialled on other threads, outside the host.
	remote, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	err = h.inNetwork(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, remote.String())
		return err
	})
	return conn, err
}
