package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Three processes run the same binary: the outer one, which only waits; the
// sandbox's init, whose end makes the kernel kill all the others; and the program.
const (
	initEnv = "GARDENBOOT_SANDBOX_INIT"
	// lifelineFD carries signal numbers to init, and ends when the outer process does.
	lifelineFD = 3
	// setupFD carries the reason back if init cannot set the sandbox up.
	setupFD = 4
	// echoWindow is how far apart init may see the two copies of a signal to the group.
	echoWindow = 200 * time.Millisecond
)

func notify() chan os.Signal {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
	return signals
}

func enter() (code int, inside bool, err error) {
	if mode := os.Getenv(initEnv); mode != "" && os.Getpid() == 1 {
		code, err := runInit(Mode(mode))
		return code, false, err
	}
	modes := []Mode{Root, UserNS, Loopback}
	if wanted := os.Getenv("GARDENBOOT_SANDBOX"); wanted != "" {
		modes = []Mode{Mode(wanted)}
	}
	for _, mode := range modes {
		switch mode {
		case Root, UserNS:
			if code, err = runOuter(mode); err == nil {
				return code, false, nil
			}
			err = fmt.Errorf("make namespaces in mode %q: %w", mode, err)
		case Loopback:
			fmt.Fprintln(os.Stderr, "sandbox:", mode.Caveat())
			return 0, true, os.Setenv(loopbackEnv, "true")
		default:
			err = fmt.Errorf("GARDENBOOT_SANDBOX is %q; use root, userns or loopback", mode)
		}
	}
	return 0, false, err
}

func self() *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: os.Args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
}

// runOuter returns an error only if the program has not been started.
func runOuter(mode Mode) (int, error) {
	lifelineOut, lifeline, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer lifeline.Close()
	setup, setupIn, err := os.Pipe()
	if err != nil {
		return 0, errors.Join(err, lifelineOut.Close())
	}
	defer setup.Close()

	cmd := self()
	cmd.Env = append(os.Environ(), initEnv+"="+string(mode))
	cmd.ExtraFiles = []*os.File{lifelineOut, setupIn}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID}
	if mode == UserNS {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	signals := notify()
	defer signal.Stop(signals)
	err = cmd.Start()
	_, _ = lifelineOut.Close(), setupIn.Close()
	if err != nil {
		return 0, err
	}
	if reason, _ := io.ReadAll(setup); len(reason) > 0 {
		_ = cmd.Wait()
		return 0, errors.New(string(reason))
	}

	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case sig := <-signals:
			_, _ = lifeline.Write([]byte{byte(sig.(syscall.Signal))})
		case <-done:
			return exitCode(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
		}
	}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func runInit(mode Mode) (int, error) {
	unix.CloseOnExec(lifelineFD)
	unix.CloseOnExec(setupFD)
	setup := os.NewFile(setupFD, "setup")
	if err := errors.Join(os.Unsetenv(initEnv), setUp(mode)); err != nil {
		_, err = setup.WriteString(err.Error())
		return 1, err
	}
	_ = setup.Close()
	if caveat := mode.Caveat(); caveat != "" {
		fmt.Fprintln(os.Stderr, "sandbox:", caveat)
	}

	program := self()
	if err := program.Start(); err != nil {
		return 0, err
	}
	// Only now: a signal to the group before this has not reached the program.
	direct := notify()
	exited, relayed := make(chan int), make(chan syscall.Signal)
	go func() { exited <- reap(program.Process.Pid) }()
	go readLifeline(relayed)

	seen := map[os.Signal]time.Time{}
	due := make(chan syscall.Signal)
	for {
		select {
		case code := <-exited:
			return code, nil
		case sig := <-direct:
			seen[sig] = time.Now()
		case sig, alive := <-relayed:
			if !alive {
				return 1, nil
			}
			time.AfterFunc(echoWindow, func() { due <- sig })
		case sig := <-due:
			// If init got it too, it went to the group. A second copy would
			// read as a second Ctrl-C, which tells programs to skip their clean-up.
			if time.Since(seen[sig]) > 5*echoWindow {
				signalForeground(sig)
			}
		}
	}
}

func setUp(mode Mode) error {
	// /proc is still the outside's, and so is this number.
	outerPID, err := os.Readlink("/proc/self")
	if err != nil {
		return err
	}
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return err
	}
	if err := mount("tmpfs", "/run", "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	// Root in a container may have no second user to give.
	if mode == Root {
		if err := errors.Join(os.Chown("/run", loginID, loginID), os.Chown("/run", 0, 0)); err != nil {
			return err
		}
	}
	const tmp = "/run/tmp"
	return errors.Join(
		os.MkdirAll(stagingDir, 0o755),
		os.Mkdir(tmp, 0o700),
		os.Chmod(tmp, os.ModeSticky|0o777),
		os.Setenv("TMPDIR", tmp),
		os.WriteFile(modeFile, []byte(mode), 0o644),
		os.WriteFile(pidFile, []byte(outerPID), 0o644),
		loopbackUp(),
		serveNames(),
	)
}

func loopbackUp() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(lo)
}

// reap collects orphans until the program ends, and returns its exit code.
func reap(program int) int {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == program {
			return exitCode(status)
		}
		if err != nil && !errors.Is(err, unix.EINTR) {
			return 1
		}
	}
}

func readLifeline(signals chan<- syscall.Signal) {
	defer close(signals)
	lifeline := os.NewFile(lifelineFD, "lifeline")
	for number := []byte{0}; ; {
		if _, err := lifeline.Read(number); err != nil {
			return
		}
		signals <- syscall.Signal(number[0])
	}
}

// signalForeground signals those of the sandbox's processes that are still in
// the caller's process group, which has no number in here.
func signalForeground(sig syscall.Signal) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != 1 {
			if group, err := unix.Getpgid(pid); err == nil && group == 0 {
				_ = unix.Kill(pid, sig)
			}
		}
	}
}
