package sandbox

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
)

// Mode says how much of a sandbox is real. [Enter] takes the best that works,
// or only the one named by $GARDENBOOT_SANDBOX.
type Mode string

const (
	// Outside means that the process is in no sandbox.
	Outside Mode = ""
	// Root has real users, permissions and sudo.
	Root Mode = "root"
	// UserNS has the networks and private file systems of Root, but all of a
	// host's users are one user underneath.
	UserNS Mode = "userns"
	// Loopback has no namespaces: a host is an sshd of the calling user on a
	// loopback address, and shares this machine's files.
	Loopback Mode = "loopback"
)

const (
	stateDir = "/run/gardenboot-sandbox"
	modeFile = stateDir + "/mode"
	pidFile  = stateDir + "/pid"
	// loopbackEnv marks the one mode that has no private /run for modeFile.
	loopbackEnv = "GARDENBOOT_SANDBOX_LOOPBACK"
)

var errOutside = errors.New("this process is in no sandbox; call sandbox.EnterTest in TestMain, or sandbox.Enter in main")

// Current returns the mode of the sandbox that this process is in.
func Current() Mode {
	// A file that only the sandbox can see, unlike a variable, cannot leak to
	// a process that would then change the real network.
	if mode, err := os.ReadFile(modeFile); err == nil {
		return Mode(mode)
	}
	if os.Getenv(loopbackEnv) != "" {
		return Loopback
	}
	return Outside
}

// Caveat says what is not real in this mode; it is empty if all is.
func (m Mode) Caveat() string {
	switch m {
	case UserNS:
		return "not root, so using user namespaces: sudo, useradd and chown are stand-ins, and file permissions between users prove nothing"
	case Loopback:
		return "no namespaces here, so hosts are your own user's sshd on loopback: they share this machine's files and network, and have no sudo"
	default:
		return ""
	}
}

// UnmetLabels returns the Ginkgo labels of the specs that cannot run in this mode.
func (m Mode) UnmetLabels() []string {
	switch m {
	case UserNS:
		return []string{"root"}
	case Loopback:
		return []string{"root", "namespaces"}
	default:
		return nil
	}
}

// Enter runs this program again, with the same arguments, in a new sandbox,
// and exits with its exit code. Inside a sandbox it returns at once. So what
// comes before the call runs several times, and what follows runs once, inside.
// If no sandbox can be made, it prints why and exits with 1.
//
// INT, TERM, HUP and QUIT arrive once, whether they were sent to the process or
// to its group. Like a terminal's Ctrl-C, they also reach the program's
// children, except those that have a process group of their own.
func Enter() {
	if Current() != Outside {
		return
	}
	code, inside, err := enter()
	if inside {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		code = 1
	}
	os.Exit(code) //nolint:forbidigo // The program has run, in the sandbox.
}

// EnterTest is [Enter] for TestMain. It does nothing under -short and -list.
func EnterTest() {
	if !Skipped() {
		Enter()
	}
}

// Skipped reports whether this is a test binary whose flags ask for no real program.
func Skipped() bool {
	short, list := flag.Lookup("test.short"), flag.Lookup("test.list")
	if short == nil || list == nil {
		return false
	}
	if !flag.Parsed() {
		flag.Parse()
	}
	return short.Value.String() == "true" || list.Value.String() != ""
}

// Detach gives cmd a process group of its own, so that Ctrl-C leaves it running
// while the program cleans up. The end of the sandbox still ends it.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = ownGroup() }

// JoinCommand returns the start of a command line that runs a program in this
// sandbox, for the same user to type outside it.
func JoinCommand() (string, error) {
	pid, err := os.ReadFile(pidFile)
	if err != nil {
		return "", fmt.Errorf("this process is in no sandbox with namespaces: %w", err)
	}
	command := fmt.Sprintf("nsenter --target %s --mount --net --pid", pid)
	if Current() == UserNS {
		command += " --user --preserve-credentials"
	}
	return command, nil
}
