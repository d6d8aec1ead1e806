package handover

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// ErrCheckFailed says that init would not work on the chosen machine. The error
// names each check that failed and its remedy. That run has migrated nothing.
var ErrCheckFailed = errors.New("the machine is not ready for init")

// checkNames are the built-in checks that [Init.SkipChecks] may name, apart from
// checkAgentName.
const checkNames = "new-shoot cloud-network login sudo first-boot tunnel init-program gardenadm-version containerd machine-name disk-space clock no-cluster machines manifests"

// kindPattern matches the text before the value of "kind" in YAML or JSON. It does
// not match an indented line of YAML, where "kind" is part of a reference to another
// object. It is valid for Go and for grep -E.
const kindPattern = `(^|[[:cntrl:]"']|[{,] *)kind["']? *: *["']?`

//go:embed checks.sh
var checkFunctions string

// check tests one thing that init needs. It runs call and after that then, and
// passes if both succeed.
type check struct {
	name    string
	remedy  error // what to do if it fails; may be nil
	leftOut bool
	// call is a function of checks.sh, and its arguments. It may be nil.
	call []string
	// widenPath lets call find programs outside sudo's secure_path.
	widenPath bool
	// then is the part of the check that is written in Go. It may be nil.
	then    func(context.Context, *sshtarget.Conn) error
	timeout time.Duration
}

// checkLogin makes the checks without which no task could run on the machine.
func (s *Steps) checkLogin(ctx context.Context, conn *bootstrap.Connector) error {
	machine, record, err := s.chosen(ctx, conn)
	if err != nil {
		return err
	}
	if record.Init != InitPending && !s.config.Init.mayRetry() {
		flow.Status(ctx, "left out: init has already started")
		return nil
	}
	login, err := conn.Connect(ctx, machine.Name)
	if err != nil {
		return err
	}
	defer login.Close()
	if err := s.runChecks(ctx, login, []check{
		{name: "login", remedy: errors.New("give the login a shell, and no ForceCommand")},
		{name: "sudo", remedy: errors.New("let the login run sudo without a password"), then: func(ctx context.Context, login *sshtarget.Conn) error {
			return check{name: "sudo", call: []string{"is_root"}}.run(ctx, login.Sudo())
		}},
	}); err != nil {
		return err
	}
	// On some images, cloud-init answers only root.
	return s.runChecks(ctx, login.Sudo(), []check{
		{name: "first-boot", remedy: errors.New("see what holds it up in /var/log/cloud-init-output.log"), call: []string{"first_boot_ended"}, widenPath: true},
	})
}

// checkMachine makes the checks that come after Init.Before.
func (s *Steps) checkMachine(ctx context.Context, root *sshtarget.Conn) error {
	record, err := ReadRecord(ctx, s.client, s.namespace)
	if err != nil {
		return err
	}
	init, gardenadm := s.config.Init, s.config.runsGardenadm()
	space := []string{"has_disk_space"}
	if gardenadm {
		space = append(space, "/opt/bin") // for the kubelet and the node agent
	}
	checks := []check{
		{name: "tunnel", remedy: errors.New("without it the new API server cannot be reached through the machine"), then: checkTunnel},
		programCheck(init),
		s.config.versionCheck(),
		{name: "containerd", leftOut: !gardenadm, remedy: fmt.Errorf("use an image that runs containerd, or start it in %w or the user data", beforeInitField()),
			call: []string{"containerd_serves_cri"}, widenPath: true},
		// Without the file, init names the node agent after the host, which need not be the Machine's name.
		{name: "machine-name", leftOut: !gardenadm, remedy: errors.New("let the user data write <<MACHINE_NAME>> to that file"),
			call: []string{"has_machine_name", "/var/lib/gardener-node-agent/machine-name", root.Name()}},
		{name: "disk-space", remedy: errors.New("give the pool a larger volume that can be written to"), call: space},
		{name: "clock", remedy: errors.New("correct the clock there or here"), call: []string{"clock_agrees", strconv.FormatInt(time.Now().Unix(), 10)}},
		// This check is left out before a retry, where it would find what our own init has
		// left.
		{name: "no-cluster", leftOut: record.Init != InitPending, remedy: errors.New("use a fresh machine"),
			call: []string{"has_no_cluster", init.Kubeconfig, strconv.FormatBool(gardenadm)}},
		{name: "machines", leftOut: s.config.SkipMigration, remedy: errors.New("run again when machine-controller-manager is done"), then: func(ctx context.Context, root *sshtarget.Conn) error {
			return errs.ForNow(s.checkMachinesSettled(ctx, root))
		}},
		{name: "manifests", leftOut: !gardenadm, remedy: errors.New("add it to the manifests"), call: []string{"has_manifests", ManifestsDir, kindPattern}},
	}
	for _, own := range init.Checks {
		checks = append(checks, check{name: own.Name, then: own.Run, timeout: own.Timeout})
	}
	return s.runChecks(ctx, root, checks)
}

// path returns the PATH that Env sets, or "".
func (i Init) path() (path string) {
	for _, pair := range i.Env {
		if value, found := strings.CutPrefix(pair, "PATH="); found {
			path = value
		}
	}
	return path
}

// programCheck looks for init's program on the PATH that init will have. If only
// the command line itself can find gardenadm, it looks for the line's first word.
func programCheck(init Init) check {
	gardenadm := init.findableGardenadm()
	return check{
		name: "init-program", remedy: fmt.Errorf("upload it with %w, install it in %w or the user data, or name it by its absolute path", binaryField(), beforeInitField()),
		call: []string{"program_runs", cmp.Or(gardenadm, init.command()[0]), strconv.FormatBool(gardenadm != ""), init.path()},
	}
}

// versionCheck finds a gardenadm of another release, which may compute another hash
// for the pool and then replace the machine.
func (c Config) versionCheck() check {
	version := cmp.Or(c.Init.Version, cloud.GardenerVersion)
	return check{
		name: "gardenadm-version", leftOut: c.SkipMigration || c.Init.namedGardenadm() == "",
		remedy: fmt.Errorf("use gardenadm %s, as another release may replace the machine under itself", version),
		call:   []string{"gardenadm_is", c.Init.likelyGardenadm(), version, c.Init.path()},
		// For a command line that sets its own PATH, the usual directories are the best guess.
		widenPath: c.Init.findableGardenadm() == "",
	}
}

// runChecks runs all at once, and reports every failure.
func (s *Steps) runChecks(ctx context.Context, machine *sshtarget.Conn, checks []check) error {
	failures := make([]error, len(checks))
	var running sync.WaitGroup
	pending := &pendingChecks{machine: machine.Name()}
	for i, c := range checks {
		if c.leftOut || slices.Contains(s.config.Init.SkipChecks, c.name) {
			continue
		}
		pending.add(ctx, c.name)
		running.Go(func() {
			defer pending.remove(ctx, c.name)
			ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.timeout, s.config.Timeout))
			defer cancel()
			if err := c.run(ctx, machine); err != nil && c.remedy != nil {
				failures[i] = fmt.Errorf("  %s: %w; %w", c.name, err, c.remedy)
			} else if err != nil {
				failures[i] = fmt.Errorf("  %s: %w", c.name, err)
			}
		})
	}
	running.Wait()
	if failed := errors.Join(failures...); failed != nil {
		return fmt.Errorf("%s: %w:\n%w", machine.Name(), ErrCheckFailed, failed)
	}
	return nil
}

// pendingChecks keeps the names of the checks that are still running in the status.
type pendingChecks struct {
	machine string

	mu    sync.Mutex
	names []string
}

func (p *pendingChecks) add(ctx context.Context, name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.names = append(p.names, name)
	p.show(ctx)
}

func (p *pendingChecks) remove(ctx context.Context, name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.names = slices.DeleteFunc(p.names, func(other string) bool { return other == name }); len(p.names) > 0 {
		p.show(ctx)
	}
}

func (p *pendingChecks) show(ctx context.Context) {
	flow.Status(ctx, "waiting for these checks on "+p.machine+": "+strings.Join(p.names, ", "))
}

// run makes the check. It runs a script even if call is nil, so that a fake machine
// in a test can make any check fail.
func (c check) run(ctx context.Context, machine *sshtarget.Conn) error {
	script := ":"
	if c.call != nil {
		// A checkout on Windows may have changed the line ends.
		script = strings.ReplaceAll(checkFunctions, "\r\n", "\n") + `shift; "$@"`
	}
	if c.widenPath {
		script = remote.WidenPath + script
	}
	err := machine.Command("sh", remote.CheckArgs(c.name, script, c.call...)...).Run(ctx)
	if exit, ok := errors.AsType[*sshtarget.ExitError](err); ok && len(exit.Stderr) > 0 {
		return fmt.Errorf("%.300q", bytes.TrimSpace(exit.Stderr))
	}
	if err != nil || c.then == nil {
		return err
	}
	return c.then(ctx, machine)
}

// checkTunnel checks that sshd allows TCP forwarding to the API server's port. No
// API server runs yet, so a failed connection passes too: it shows that sshd has
// tried.
func checkTunnel(ctx context.Context, root *sshtarget.Conn) error {
	conn, err := root.DialContext(ctx, "tcp", "127.0.0.1:443")
	if err == nil {
		return conn.Close()
	}
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok && refusal.Reason == ssh.ConnectionFailed {
		return nil
	}
	return err
}

// checkMachinesSettled fails if machine-controller-manager is still creating,
// deleting or replacing a machine. Scaling it down would leave that work half done.
func (s *Steps) checkMachinesSettled(ctx context.Context, root *sshtarget.Conn) error {
	var machines machinev1alpha1.MachineList
	var sets machinev1alpha1.MachineSetList
	if err := errors.Join(s.list(ctx, &machines), s.list(ctx, &sets)); err != nil {
		return err
	}
	if !slices.ContainsFunc(machines.Items, func(m machinev1alpha1.Machine) bool { return m.Name == root.Name() }) {
		return fmt.Errorf("the Machine %s is not in the cluster", root.Name())
	}
	for _, machine := range machines.Items {
		switch phase := machine.Status.CurrentStatus.Phase; {
		case machine.DeletionTimestamp != nil, phase == machinev1alpha1.MachineTerminating, phase == machinev1alpha1.MachineFailed:
			return fmt.Errorf("the Machine %s is terminating or has failed", machine.Name)
		case phase == "", phase == machinev1alpha1.MachineCrashLoopBackOff:
			return fmt.Errorf("the Machine %s is still being created", machine.Name)
		}
	}
	active := map[string]bool{}
	for _, set := range sets.Items {
		owner := metav1.GetControllerOf(&set)
		if owner == nil || set.Spec.Replicas == 0 {
			continue
		}
		if active[owner.Name] {
			return fmt.Errorf("the machines of %s are being replaced", owner.Name)
		}
		active[owner.Name] = true
	}
	return nil
}
