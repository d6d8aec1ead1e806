package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Userland says whose basic programs a host has: dd, stat, mv and the like.
type Userland string

const (
	// GNU leaves the system's programs as they are.
	GNU Userland = ""
	// Uutils replaces GNU's coreutils with uutils, as Ubuntu does. The system's
	// other programs stay, such as tar, find and setsid.
	Uutils Userland = "uutils"
	// BusyBox removes all of the system's programs except sudo, bash and dash, and
	// gives the host BusyBox's. What that build lacks is missing: Debian's has no flock.
	BusyBox Userland = "busybox"
)

const userlandsMount = toolsMount + "/userlands"

// needsUserlands reports whether the host uses a program of BusyBox or uutils.
func (o HostOptions) needsUserlands() bool { return o.Userland != GNU || o.Sh == "ash" }

// installUserland runs inside the host, where removing a system's program only hides it.
func installUserland(o HostOptions) error {
	var err error
	switch o.Userland {
	case GNU:
	case Uutils:
		err = installUutils()
	case BusyBox:
		err = installBusyBox()
	default:
		err = fmt.Errorf("unknown Userland %q", o.Userland)
	}
	if err != nil || o.Sh == "" {
		return err
	}
	shell := "/bin/" + o.Sh
	if o.Sh == "ash" {
		shell = userlandsMount + "/bin/busybox"
	}
	if _, err := os.Stat(shell); err != nil {
		return fmt.Errorf("make %s the host's sh: %w", o.Sh, err)
	}
	return linkPrograms(shell, "sh")
}

func installUutils() error {
	const program = userlandsMount + "/bin/coreutils"
	// Older releases have no --list, and name their programs only at the end of the usage.
	usage, err := exec.Command(program, "--help").Output()
	_, list, found := strings.Cut(string(usage), "functions:")
	if !found {
		return errors.Join(errors.New("uutils does not list its programs"), err)
	}
	return linkPrograms(program, strings.Fields(strings.ReplaceAll(list, ",", " "))...)
}

func installBusyBox() error {
	const program = userlandsMount + "/bin/busybox"
	list, err := exec.Command(program, "--list").Output()
	if err != nil {
		return fmt.Errorf("list BusyBox's programs: %w", err)
	}
	kept := []string{"sudo", "bash", "dash", "dropbear", "dropbearconvert"}
	for _, dir := range filepath.SplitList(hostPath) {
		entries, _ := os.ReadDir(dir) // not every system has all of them
		for _, entry := range entries {
			if slices.Contains(kept, entry.Name()) {
				continue
			}
			if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return linkPrograms(program, strings.Fields(string(list))...)
}

// linkPrograms makes each name in /usr/bin and /bin a link to target.
func linkPrograms(target string, names ...string) error {
	var errs []error
	for _, name := range names {
		for _, link := range []string{"/usr/bin/" + name, "/bin/" + name} {
			errs = append(errs, os.RemoveAll(link), os.Symlink(target, link))
		}
	}
	return errors.Join(errs...)
}
