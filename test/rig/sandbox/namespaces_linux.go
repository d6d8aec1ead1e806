package sandbox

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const hostNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWPID

// onSpareThread runs fn on a thread that ends with it, so that fn may move the
// thread to other namespaces. Processes that fn starts inherit those.
func onSpareThread(fn func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end, and stands for the process in /proc.
			// While it is held here, the next try gets another.
			defer runtime.UnlockOSThread()
			result <- onSpareThread(fn)
			return
		}
		result <- fn()
	}()
	return <-result
}

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func killGroup(pid int) error { return unix.Kill(-pid, unix.SIGKILL) }

// boot makes the host's namespaces, root file system and first process.
func (h *Host) boot(o HostOptions) error {
	// On first use, the os package probes the kernel with a short-lived child.
	// That must not become the host's process 1.
	if me, err := os.FindProcess(os.Getpid()); err == nil {
		_ = me.Release()
	}
	return onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS | hostNamespaces); err != nil {
			return fmt.Errorf("make namespaces: %w", err)
		}
		unix.Umask(0o022)
		err := errors.Join(unix.Sethostname([]byte(h.Name)), loopbackUp(), sysctl("ipv4/ip_unprivileged_port_start", "0"))
		if err != nil {
			return err
		}
		if err := h.buildRoot(o); err != nil {
			return fmt.Errorf("build the root file system: %w", err)
		}
		if err := h.startInit(); err != nil {
			return err
		}
		for name, file := range map[string]**os.File{
			"net": &h.ns.net, "mnt": &h.ns.mnt, "uts": &h.ns.uts, "ipc": &h.ns.ipc, "pid_for_children": &h.ns.pid,
		} {
			if *file, err = os.Open("/proc/thread-self/ns/" + name); err != nil {
				return err
			}
			h.onClose((*file).Close)
		}
		return h.switchRoot()
	})
}

// startInit starts a shell as the host's process 1: it reaps orphans while it
// waits, and its end is the end of all the host's processes.
func (h *Host) startInit() error {
	// Only a member of a PID namespace can mount its /proc.
	const script = `exec 3<&0; mount -n -t proc proc "$0/proc" || exit; cat <&3 >/dev/null & echo; wait`
	cmd := exec.Command("/bin/sh", "-c", script, rootDir)
	var stderr bytes.Buffer
	cmd.Env, cmd.Dir, cmd.Stderr, cmd.SysProcAttr = []string{"PATH=" + hostPath}, "/", &stderr, ownGroup()
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	stop := func() error {
		err := cmd.Process.Kill()
		_ = cmd.Wait() // killed, as asked
		return err
	}
	if _, err := bufio.NewReader(stdout).ReadByte(); err != nil {
		_ = stop()
		return fmt.Errorf("mount /proc: %s", bytes.TrimSpace(stderr.Bytes()))
	}
	h.onClose(stop)
	return nil
}

// inside runs fn in all of the host's namespaces: paths are the host's, and so
// are the processes that it starts.
func (h *Host) inside(fn func() error) error {
	if h.mode == Loopback {
		return fn()
	}
	return h.join(fn, h.ns.net, h.ns.uts, h.ns.ipc, h.ns.pid, h.ns.mnt)
}

// inNetwork runs fn in the host's network namespace alone.
func (h *Host) inNetwork(fn func() error) error {
	if h.mode == Loopback {
		return errNoNamespaces
	}
	return h.join(fn, h.ns.net)
}

func (h *Host) join(fn func() error, namespaces ...*os.File) error {
	return onSpareThread(func() error {
		if err := h.setns(namespaces); err != nil {
			return err
		}
		unix.Umask(0o022)
		return fn()
	})
}

func (h *Host) setns(namespaces []*os.File) error {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.closed {
		return fmt.Errorf("host %s: %w", h.Name, os.ErrClosed)
	}
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	for _, ns := range namespaces {
		if err := unix.Setns(int(ns.Fd()), 0); err != nil {
			return fmt.Errorf("enter host %s: %w", h.Name, err)
		}
	}
	return nil
}
