package handover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"golang.org/x/crypto/ssh"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/machinecheck"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// ErrCheckFailed says that init would not work on the chosen machine. The error
// names each check that failed and its remedy. That run has migrated nothing.
var ErrCheckFailed = errors.New("the machine is not ready for init")

// checkNames are what [Init.SkipChecks] may hold, beside the caller's own.
const checkNames = "login sudo first-boot tunnel init-program containerd machine-name disk-space clock no-cluster machines manifests"

// kindPattern precedes a kind in YAML or JSON. It is valid for Go and for grep -E.
const kindPattern = `kind["']? *: *["']?`

// check is something that init needs. Its script, then its function must pass.
type check struct {
	name, remedy string
	leftOut      bool
	// script fails with the reason on stderr. Its args start at $2.
	script string
	args   []string
	// then may be nil.
	then    func(context.Context, *sshtarget.Conn) error
	timeout time.Duration
}

// checkLogin makes the checks without which no task could run on the machine.
func (s *Steps) checkLogin(ctx context.Context, conn *bootstrap.Connector) error {
	machine, record, err := s.chosen(ctx, conn)
	if err != nil {
		return err
	}
	if record.Init != InitPending && !s.config.Init.Retry {
		flow.Status(ctx, "left out: init has already started")
		return nil
	}
	login, err := conn.Connect(ctx, machine.Name)
	if err != nil {
		return err
	}
	defer login.Close()
	return s.runChecks(ctx, login, []check{
		{name: "login", remedy: "give the login a shell, and no ForceCommand"},
		{name: "sudo", remedy: "let the login run sudo without a password", then: func(ctx context.Context, login *sshtarget.Conn) error {
			return check{name: "sudo"}.run(ctx, login.Sudo())
		}},
		// How cloud-init ended is not our concern: the other checks find what is missing.
		{name: "first-boot", remedy: "see what holds it up in /var/log/cloud-init-output.log",
			script: `[ ! -d /run/cloud-init ] || cloud-init status --wait >/dev/null 2>&1 || :`},
	})
}

// checkMachine makes the checks that come after Init.Before.
func (s *Steps) checkMachine(ctx context.Context, root *sshtarget.Conn) error {
	record, err := ReadRecord(ctx, s.client, s.namespace)
	if err != nil {
		return err
	}
	init, notGardenadm := s.config.Init, !s.config.runsGardenadm()
	checks := []check{
		{name: "tunnel", remedy: "without it the new API server cannot be reached through the machine", then: checkTunnel},
		// An exit code from 126 up means that the program could not be run at all.
		{name: "init-program", remedy: "upload it with Init.Binary, or install it in Init.Before or the user data",
			args: []string{init.Command[0], strconv.FormatBool(!notGardenadm)}, script: `
			command -v "$2" >/dev/null || { echo "$2 is not installed" >&2; exit 1; }
			! $3 || "$2" version >/dev/null || [ $? -lt 126 ]`},
		{name: "containerd", leftOut: notGardenadm, remedy: "use an image that runs containerd, or start it in Init.Before or the user data",
			script: `ctr version >/dev/null`},
		// Without the file, init names the node agent after the host, which need not
		// be the Machine's name. User data of the caller's may not have written it.
		{name: "machine-name", leftOut: notGardenadm, remedy: "let the user data write <<MACHINE_NAME>> to that file",
			args:   []string{"/var/lib/gardener-node-agent/machine-name", root.Name()},
			script: `[ -s "$2" ] || { mkdir -p "${2%/*}" && printf %s "$3" >"$2"; }`},
		{name: "disk-space", remedy: "give the pool a larger volume", script: `
			set -- $(df -Pk /var/lib | tail -n 1)
			[ "$4" -ge 2097152 ] || { echo "/var/lib has $(($4 / 1024)) MiB free, and needs 2048" >&2; exit 1; }`},
		// Gardener dates a certificate back by one minute, and no further.
		{name: "clock", remedy: "correct the clock there or here", args: []string{strconv.FormatInt(time.Now().Unix(), 10)}, script: `
			ahead=$(($(date +%s) - $2))
			[ "${ahead#-}" -le 60 ] || { echo "its clock is $ahead s ahead of ours" >&2; exit 1; }`},
		// Before a retry, these files are what our own init has left.
		{name: "no-cluster", leftOut: record.Init != InitPending, remedy: "use a fresh machine",
			args: []string{init.Kubeconfig, "/etc/kubernetes/kubelet.conf", "/var/lib/kubelet/kubeconfig-real"}, script: `
			shift
			for file; do [ ! -e "$file" ] || { echo "it belongs to a cluster: $file exists" >&2; exit 1; }; done`},
		{name: "machines", leftOut: s.config.SkipMigration, remedy: "run again when machine-controller-manager is done", then: s.checkMachinesSettled},
		{name: "manifests", leftOut: notGardenadm, remedy: "add it to the manifests",
			args: []string{ManifestsDir, kindPattern}, script: `
			for kind in Shoot Project CloudProfile; do
				grep -rqE "$3$kind([^A-Za-z]|$)" "$2" || { echo "$2 holds no $kind" >&2; exit 1; }
			done`},
	}
	for _, own := range init.Checks {
		checks = append(checks, check{name: own.Name, then: own.Run, timeout: own.Timeout})
	}
	return s.runChecks(ctx, root, checks)
}

// runChecks runs all at once, and reports every failure.
func (s *Steps) runChecks(ctx context.Context, machine *sshtarget.Conn, checks []check) error {
	failures := make([]error, len(checks))
	var running sync.WaitGroup
	for i, c := range checks {
		if c.leftOut || slices.Contains(s.config.Init.SkipChecks, c.name) {
			continue
		}
		running.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.timeout, s.config.Timeout))
			defer cancel()
			if err := c.run(ctx, machine); err != nil && c.remedy != "" {
				failures[i] = fmt.Errorf("  %s: %w; %s", c.name, err, c.remedy)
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

// run always runs a script, so that a fake machine can fail any check.
func (c check) run(ctx context.Context, machine *sshtarget.Conn) error {
	err := machine.Command("sh", machinecheck.Args(c.name, cmp.Or(c.script, ":"), c.args...)...).Run(ctx)
	if exit, ok := errors.AsType[*sshtarget.ExitError](err); ok && len(exit.Stderr) > 0 {
		return fmt.Errorf("%.300q", bytes.TrimSpace(exit.Stderr))
	}
	if err != nil || c.then == nil {
		return err
	}
	return c.then(ctx, machine)
}

// checkTunnel expects a refused connection, since no API server runs yet.
func checkTunnel(ctx context.Context, root *sshtarget.Conn) error {
	conn, err := root.DialContext(ctx, "tcp", "127.0.0.1:443")
	if err == nil {
		return conn.Close()
	}
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok && refusal.Reason != ssh.Prohibited {
		return nil
	}
	return err
}

// checkMachinesSettled fails if the scale-down would stop a change halfway.
func (s *Steps) checkMachinesSettled(ctx context.Context, _ *sshtarget.Conn) error {
	var machines machinev1alpha1.MachineList
	var sets machinev1alpha1.MachineSetList
	if err := errors.Join(s.list(ctx, &machines), s.list(ctx, &sets)); err != nil {
		return err
	}
	for _, machine := range machines.Items {
		if machine.DeletionTimestamp != nil || machine.Status.CurrentStatus.Phase == machinev1alpha1.MachineFailed {
			return fmt.Errorf("the Machine %s is terminating or has failed", machine.Name)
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
