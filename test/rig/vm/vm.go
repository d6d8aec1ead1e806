//go:build linux

// Package vm runs Debian guests under QEMU, from the images that hack/install-vm.sh
// builds. They have what a sandbox host lacks: a boot, systemd, cloud-init, PAM,
// and a disk that a power cut leaves as it was last flushed.
//
// A guest has no route out. It reaches only its peer, and is reached through a
// port on this machine's loopback.
package vm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// Guest is one of two virtual machines. It is not safe for concurrent use.
type Guest struct {
	// Port leads from 127.0.0.1 to the guest's port 22.
	Port int
	// PrivateIP is the address at which its peer reaches it.
	PrivateIP string

	model                model
	name, dir, installed string
	number               int    // 1 or 2: the end of PrivateIP and of the MAC addresses that the image knows
	cable, peerCable     int    // UDP ports on loopback, which carry the private network
	powerOff             func() // nil while it is off
}

// model is a kind of guest.
type model struct {
	image, builtBy string // the image's directory, and the make target that builds it
	cores          string
	memory         string // in MiB
	diskCache      string
}

// NewPair returns two guests that are off, with their files in dir.
func NewPair(dir, first, second string) (a, b *Guest, err error) {
	return newPair(model{image: "image", builtBy: "test-vm", cores: "1", memory: "768", diskCache: "writeback"}, dir, first, second)
}

// NewKubeadmPair is [NewPair] for guests that have containerd, a kubelet, kubeadm
// and a control plane's images.
func NewKubeadmPair(dir, first, second string) (a, b *Guest, err error) {
	// kubeadm wants two cores. etcd's flushes need not wait for the host's disk.
	return newPair(model{image: "cluster-image", builtBy: "test-cluster", cores: "2", memory: "2560", diskCache: "unsafe"}, dir, first, second)
}

func newPair(kind model, dir, first, second string) (a, b *Guest, err error) {
	installed, err := tools.Dir()
	if err != nil {
		return nil, nil, err
	}
	installed = filepath.Join(installed, "vm")
	if _, err := os.Stat(filepath.Join(installed, kind.image, ".installed")); err != nil {
		return nil, nil, fmt.Errorf(`find the guests' image (run "make %s"): %w`, kind.builtBy, err)
	}
	var guests [2]*Guest
	for i, name := range []string{first, second} {
		// The ports stay taken until both guests have theirs.
		tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, nil, err
		}
		defer tcp.Close()
		udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, nil, err
		}
		defer udp.Close()
		guests[i] = &Guest{
			Port: tcp.Addr().(*net.TCPAddr).Port, PrivateIP: fmt.Sprint("192.0.2.", i+1),
			model: kind, name: name, dir: filepath.Join(dir, name), installed: installed, number: i + 1, cable: udp.LocalAddr().(*net.UDPAddr).Port,
		}
	}
	a, b = guests[0], guests[1]
	a.peerCable, b.peerCable = b.cable, a.cable
	return a, b, nil
}

// Accelerator returns "kvm" where that can run a guest, and else "tcg", QEMU's
// emulator. In a virtual machine, /dev/kvm may open although the processor lacks
// the extensions, and a guest then hangs.
func Accelerator() string {
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if err != nil {
		return "tcg"
	}
	defer device.Close()
	if cpu, _ := os.ReadFile("/proc/cpuinfo"); !regexp.MustCompile(`\b(vmx|svm)\b`).Match(cpu) {
		return "tcg"
	}
	return "kvm"
}

// Create gives the guest a new disk and its user data, and turns it on.
func (g *Guest) Create(ctx context.Context, userData []byte) error {
	err := errors.Join(
		os.MkdirAll(g.dir+"/seed", 0o700),
		os.WriteFile(g.dir+"/seed/user-data", userData, 0o600),
		os.WriteFile(g.dir+"/seed/meta-data", fmt.Appendf(nil, "instance-id: %s\nlocal-hostname: %[1]s\n", g.name), 0o600),
	)
	if err != nil {
		return err
	}
	create := g.command(ctx, "qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", g.imageFile("root.img"), "disk.qcow2")
	if out, err := create.CombinedOutput(); err != nil {
		return fmt.Errorf("make the disk of %s: %w: %s", g.name, err, out)
	}
	return g.PowerOn()
}

// PowerOn starts the guest, and does not wait for its boot.
func (g *Guest) PowerOn() error {
	ctx, cancel := context.WithCancel(context.Background())
	qemu, err := g.startQEMU(ctx)
	if err != nil {
		cancel()
		return err
	}
	off := make(chan struct{})
	g.powerOff = func() { cancel(); <-off }
	go func() {
		defer close(off)
		// A reboot gets a new QEMU, since an emulated guest has hung after a reset in the old one.
		for err := error(nil); err == nil && qemu.Wait() == nil; {
			qemu, err = g.startQEMU(ctx)
		}
	}()
	return nil
}

func (g *Guest) startQEMU(ctx context.Context) (*exec.Cmd, error) {
	console, err := os.OpenFile(g.dir+"/console", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer console.Close()
	firmware := g.installed + "/programs/usr/share/"
	qemu := g.command(ctx, "qemu-system-x86_64",
		"-accel", Accelerator(), "-M", "q35", "-smp", g.model.cores, "-m", g.model.memory,
		"-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-L", firmware+"qemu", "-L", firmware+"seabios",
		"-kernel", g.imageFile("kernel"),
		// On a busy host the timer check would fail, and the self-tests take long. Random
		// addresses would make the emulator translate each library anew for each process.
		"-append", "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet systemd.show_status=yes no_timer_check cryptomgr.notests mitigations=off norandmaps",
		"-drive", "if=none,id=root,file=disk.qcow2,cache="+g.model.diskCache, "-device", "nvme,drive=root,serial=root",
		"-drive", "if=virtio,readonly=on,format=raw,file.driver=vvfat,file.dir=seed,file.label=CIDATA",
		"-device", "virtio-rng-pci",
		"-netdev", fmt.Sprintf("user,id=public,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:%d-:22", g.Port),
		"-device", "virtio-net-pci,romfile=,netdev=public,mac=52:54:00:00:00:00",
		"-netdev", fmt.Sprintf("socket,id=private,localaddr=127.0.0.1:%d,udp=127.0.0.1:%d", g.cable, g.peerCable),
		"-device", fmt.Sprintf("virtio-net-pci,romfile=,netdev=private,mac=52:54:00:00:00:%02d", g.number),
	)
	qemu.Stdout, qemu.Stderr = console, console
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := qemu.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", g.name, err)
	}
	return qemu, nil
}

// PowerOff cuts the power: what the guest has not flushed is lost. It does
// nothing to a guest that is off.
func (g *Guest) PowerOff() {
	if g.powerOff != nil {
		g.powerOff()
		g.powerOff = nil
	}
}

// Console returns the last lines that the guest and QEMU have printed.
func (g *Guest) Console() string {
	const shown = 40
	text, _ := os.ReadFile(g.dir + "/console") // none before the first start
	lines := strings.Split(string(text), "\n")
	return strings.Join(lines[max(0, len(lines)-shown):], "\n")
}

func (g *Guest) imageFile(name string) string {
	return filepath.Join(g.installed, g.model.image, name)
}

func (g *Guest) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	const libraries = "/lib/x86_64-linux-gnu"
	root := g.installed + "/programs"
	cmd := exec.CommandContext(ctx, root+"/usr/bin/"+program, args...)
	cmd.Dir = g.dir
	cmd.Env = []string{"LD_LIBRARY_PATH=" + root + "/usr" + libraries + ":" + root + libraries, "QEMU_MODULE_DIR=" + root + "/usr" + libraries + "/qemu"}
	return cmd
}
