package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// Each host mounts its own tmpfs here, in its own mount namespace.
const (
	stagingDir = stateDir + "/host"
	rootDir    = stagingDir + "/root"
	upperDir   = stagingDir + "/upper"
	workDir    = stagingDir + "/work"
)

func mount(source, target, kind string, flags uintptr, data string) error {
	if err := unix.Mount(source, target, kind, flags, data); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}

// bindReadOnly shows source at target, which is made if it is missing.
func bindReadOnly(source, target string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else {
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
	}
	if err != nil {
		return err
	}
	if err := mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return err
	}
	// A user namespace must repeat the flags that the source is mounted with.
	var stat unix.Statfs_t
	if err := unix.Statfs(target, &stat); err != nil {
		return err
	}
	kept := uintptr(stat.Flags) & (unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC)
	return mount(source, target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|kept, "")
}

// buildRoot lays out the host's files at rootDir. Of the real machine's it
// shows only read-only mounts and the lower layers of overlays.
func (h *Host) buildRoot(o HostOptions) error {
	if err := errors.Join(mount("tmpfs", stagingDir, "tmpfs", 0, "mode=755"), os.Mkdir(rootDir, 0o755)); err != nil {
		return err
	}
	if err := mount("tmpfs", rootDir, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	for _, dir := range []string{
		"dev/pts", "dev/shm", "etc/ssh/sshd_config.d", "etc/sudoers.d", "home", "mnt", "opt", "proc", "root", "run/sshd",
		"srv", "sys", "tmp", "var/empty", "var/lib", "var/log", "var/mail", "var/tmp",
	} {
		if err := os.MkdirAll(filepath.Join(rootDir, dir), 0o755); err != nil {
			return err
		}
	}
	const shared = fs.ModeSticky | 0o777
	for dir, mode := range map[string]fs.FileMode{"root": 0o700, "tmp": shared, "var/tmp": shared, "dev/shm": shared} {
		if err := os.Chmod(filepath.Join(rootDir, dir), mode); err != nil {
			return err
		}
	}
	if err := errors.Join(mountSystem(), mountDevices(), copySystemConfig(), h.addSudo(o), addDropbear(o), addUserlands(o)); err != nil {
		return err
	}
	return h.addPrograms(o)
}

func mountSystem() error {
	// An unprivileged overlay cannot copy the system's directories up, so those
	// that get new files are in the upper layer from the start.
	for _, dir := range []string{"usr/bin", "usr/sbin", "usr/lib/openssh", "usr/libexec", "usr/local/bin", "usr/local/sbin"} {
		if info, err := os.Lstat("/" + dir); err == nil && !info.IsDir() {
			continue
		}
		if err := os.MkdirAll(filepath.Join(upperDir, dir), 0o755); err != nil {
			return err
		}
	}
	for _, dir := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib64"} {
		var err error
		if target, notLink := os.Readlink(dir); notLink == nil {
			err = os.Symlink(target, rootDir+dir)
		} else if _, missing := os.Stat(dir); missing == nil {
			err = errors.Join(
				os.MkdirAll(upperDir+dir, 0o755), os.MkdirAll(workDir+dir, 0o755), os.Mkdir(rootDir+dir, 0o755),
				mount("overlay", rootDir+dir, "overlay", 0, "lowerdir="+dir+",upperdir="+upperDir+dir+",workdir="+workDir+dir),
			)
		}
		if err != nil {
			return err
		}
	}
	// A fresh machine has no CAs of its own. Gardener's script copies these with
	// their owner, which a user namespace cannot do for the real machine's files.
	const localCAs = rootDir + "/usr/local/share/ca-certificates"
	if _, err := os.Stat(localCAs); err == nil {
		return mount("tmpfs", localCAs, "tmpfs", 0, "mode=755")
	}
	return nil
}

func mountDevices() error {
	errs := []error{mount("devpts", rootDir+"/dev/pts", "devpts", 0, "newinstance,ptmxmode=666,mode=620")}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		errs = append(errs, bindReadOnly(device, rootDir+device))
	}
	for link, target := range map[string]string{
		"/dev/ptmx": "pts/ptmx", "/dev/fd": "/proc/self/fd",
		"/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
		"/var/run": "/run", "/etc/mtab": "/proc/self/mounts",
		"/etc/nologin": "/run/nologin", // where an sshd without PAM looks
	} {
		errs = append(errs, os.Symlink(target, rootDir+link))
	}
	return errors.Join(errs...)
}

// copySystemConfig takes what the programs in /usr cannot do without.
func copySystemConfig() error {
	for _, path := range []string{"/etc/alternatives", "/etc/ld.so.cache", "/etc/protocols", "/etc/services", "/etc/terminfo"} {
		if _, err := os.Stat(path); err == nil {
			if err := bindReadOnly(path, rootDir+path); err != nil {
				return err
			}
		}
	}
	// A copy, because provider-local edits it.
	if release, err := os.ReadFile("/etc/os-release"); err == nil {
		return writeFile(rootDir+"/etc/os-release", release, 0o644)
	}
	return nil
}

// addSudo copies in the unpacked package if the system has no sudo of its own.
// Only this copy, which nothing outside the host can see, is setuid.
func (h *Host) addSudo(o HostOptions) error {
	if _, err := os.Stat("/usr/bin/sudo"); err == nil || o.NoSudo || h.mode != Root {
		return nil
	}
	dir, err := tools.Dir()
	if err != nil {
		return err
	}
	pkg := filepath.Join(dir, string(tools.Sudo))
	program, err := os.ReadFile(pkg + "/usr/bin/sudo")
	if err != nil {
		return fmt.Errorf(`find sudo (run "make tools" as root): %w`, err)
	}
	for _, plugins := range []string{"/usr/libexec/sudo", "/usr/lib/sudo"} {
		if _, err := os.Stat(pkg + plugins); err == nil {
			if err := os.CopyFS(rootDir+plugins, os.DirFS(pkg+plugins)); err != nil {
				return err
			}
		}
	}
	return writeFile(rootDir+"/usr/bin/sudo", program, fs.ModeSetuid|0o755)
}

// addDropbear mounts the unpacked packages if the system has no dropbear of its own.
func addDropbear(o HostOptions) error {
	if _, err := os.Stat("/usr/sbin/dropbear"); err == nil || !o.Dropbear {
		return nil
	}
	dir, err := tools.Dir()
	if err != nil {
		return err
	}
	if err := bindReadOnly(filepath.Join(dir, string(tools.Dropbear)), rootDir+toolsMount+"/dropbear"); err != nil {
		return fmt.Errorf(`find dropbear (run "make tools" as root): %w`, err)
	}
	return nil
}

// addUserlands mounts BusyBox and uutils if the host uses either.
func addUserlands(o HostOptions) error {
	if !o.needsUserlands() {
		return nil
	}
	busybox, err := tools.Find(tools.Userlands, "busybox")
	if err != nil {
		return err
	}
	return bindReadOnly(filepath.Dir(filepath.Dir(busybox)), rootDir+userlandsMount)
}

// addPrograms mounts the tools where every user can read them, since they may
// lie in a private home, and notes the links to make once the root is switched.
func (h *Host) addPrograms(o HostOptions) error {
	sshd, err := tools.Find(tools.SSH, "sshd")
	if err != nil {
		return err
	}
	if err := bindReadOnly(filepath.Dir(filepath.Dir(sshd)), rootDir+toolsMount+"/ssh"); err != nil {
		return err
	}
	h.links = map[string]string{}
	for _, name := range []string{"ssh", "scp", "sftp", "ssh-keygen"} {
		h.links["/usr/bin/"+name] = toolsMount + "/ssh/bin/" + name
	}
	if fish, err := tools.Find(tools.Shells, "fish"); err == nil {
		if err := bindReadOnly(filepath.Dir(filepath.Dir(fish)), rootDir+toolsMount+"/shells"); err != nil {
			return err
		}
		for _, name := range []string{"fish", "tcsh", "rsync"} {
			h.links["/usr/bin/"+name] = toolsMount + "/shells/bin/" + name
		}
	} else if o.Shell == "fish" || o.Shell == "tcsh" {
		return err
	}
	for _, program := range o.Programs {
		mounted := toolsMount + "/bin/" + filepath.Base(program)
		if err := bindReadOnly(program, rootDir+mounted); err != nil {
			return err
		}
		h.links["/usr/bin/"+filepath.Base(program)] = mounted
	}
	return nil
}

// switchRoot makes rootDir the root, and drops every way to the real one.
func (h *Host) switchRoot() error {
	if err := errors.Join(os.Chdir(rootDir), unix.PivotRoot(".", ".")); err != nil {
		return fmt.Errorf("switch the root: %w", err)
	}
	if err := errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/")); err != nil {
		return fmt.Errorf("drop the old root: %w", err)
	}
	if h.mode != Root {
		return nil
	}
	// Most of the kernel's settings belong to no namespace.
	for path := range strings.FieldsSeq("/proc/sys /proc/sysrq-trigger /proc/irq /proc/bus") {
		if _, err := os.Stat(path); err == nil {
			err := errors.Join(mount(path, path, "", unix.MS_BIND, ""), mount(path, path, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""))
			if err != nil {
				return err
			}
		}
	}
	return nil
}
