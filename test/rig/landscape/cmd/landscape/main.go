// Command landscape starts the landscape with one shoot, runs a program inside
// it, removes everything again, and exits with the program's code.
//
//	landscape [flags] [-- program [arguments]]
//
// In the arguments, {kubeconfig}, {worker} and {ssh-key} stand for the paths of
// those files, {manifests} for a directory that handover.Load reads, {ingress} for
// the client's address range and {namespace} for the shoot's. With -self-managed,
// {inventory} stands for the path of a file that lists that host.
// Without a program it stays up until it is interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

const (
	interrupted = 130
	// cleanupTime is what an interrupted program gets before it is killed.
	cleanupTime = 45 * time.Second
)

func main() {
	o := landscape.ShootOptions{Name: "demo"}
	machines := flag.Int("machines", 3, "machines in the Worker's manifest")
	flag.BoolVar(&o.HostnameOnly, "hostname-only", false, "machines report only a hostname")
	flag.BoolVar(&o.ExternalIP, "external-ip", false, "machines can be reached without a bastion")
	flag.DurationVar(&o.BootDelay, "boot-delay", 0, "time until a VM runs its user data")
	flag.BoolVar(&o.FailFirstMachine, "fail-first-machine", false, "the first Machine fails and is replaced")
	flag.BoolVar(&o.ForbidServices, "forbid-services", false, "the driver may not create Services")
	flag.DurationVar(&o.RoundTrip, "round-trip", 0, "delay of SSH connections")
	withSelfManaged := flag.Bool("self-managed", false, "add a self-managed host, with a stand-in for its kubelet")
	flag.Parse()

	landscape.Enter()
	klog.SetLogger(logr.Discard())
	// The handler stays to the end, so that a second Ctrl-C does not cut the clean-up short.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code, err := run(ctx, o, int32(*machines), *withSelfManaged, flag.Args())
	if errors.Is(err, context.Canceled) {
		code = interrupted
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "landscape:", err)
		code = max(code, 1)
	}
	os.Exit(code)
}

func run(ctx context.Context, o landscape.ShootOptions, machines int32, withSelfManaged bool, program []string) (code int, err error) {
	fmt.Fprintln(os.Stderr, "landscape: starting etcd, kube-apiserver and machine-controller-manager")
	l, err := landscape.Start(ctx, landscape.Options{})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	shoot, err := l.NewShoot(ctx, o)
	if err != nil {
		return 0, err
	}

	manifest, err := yaml.Marshal(shoot.Worker(landscape.Pool{Name: "control-plane", Machines: machines}))
	if err != nil {
		return 0, err
	}
	worker, key := filepath.Join(l.Dir, "worker.yaml"), filepath.Join(l.Dir, "ssh-key")
	if err := errors.Join(os.WriteFile(worker, manifest, 0o600), os.WriteFile(key, shoot.PrivateKey, 0o600)); err != nil {
		return 0, err
	}
	manifests := filepath.Join(l.Dir, "manifests")
	if err := shoot.WriteManifests(manifests, machines); err != nil {
		return 0, err
	}
	var inventory string
	if withSelfManaged {
		inventory = filepath.Join(l.Dir, "inventory.yaml")
		host, startErr := startSelfManaged(ctx, shoot, inventory)
		if startErr != nil {
			return 0, startErr
		}
		defer func() { err = errors.Join(err, host.finish(code == 0 && err == nil && ctx.Err() == nil)) }()
	}
	fill := strings.NewReplacer("{kubeconfig}", l.Kubeconfig, "{worker}", worker, "{ssh-key}", key, "{manifests}", manifests,
		"{ingress}", shoot.Ingress.String(), "{namespace}", shoot.Namespace, "{inventory}", inventory)
	if len(program) == 0 {
		return 0, stayUp(ctx, l.Dir, fill)
	}
	for i, arg := range program {
		program[i] = fill.Replace(arg)
	}
	return runProgram(ctx, program, l.Kubeconfig)
}

func runProgram(ctx context.Context, args []string, kubeconfig string) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig)
	// The sandbox gives the program each signal that we get. A second would cut its clean-up short.
	cmd.Cancel, cmd.WaitDelay = nil, cleanupTime
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	if ctx.Err() != nil { // it came too early for the program
		_ = cmd.Process.Signal(os.Interrupt)
	}
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
