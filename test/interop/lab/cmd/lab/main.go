// Command lab starts an empty cluster that can run Gardener's programs, runs a
// program beside it, and removes everything again.
//
//	lab program [arguments]
//
// The program finds the cluster in $KUBECONFIG, a Shoot's directory in $SHOOT_DIR,
// and its own address range in $INGRESS.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/gardenboot/gardenboot/test/interop/lab"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

func main() {
	sandbox.Enter()
	// The program gets each signal too, and the lab outlasts its clean-up.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if err := run(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, program []string) error {
	if len(program) == 0 {
		return errors.New("name the program to run, such as bash")
	}
	fmt.Fprintln(os.Stderr, "lab: starting an empty cluster, whose Pods are played by hosts in Linux namespaces")
	l, err := lab.Start(ctx)
	if err != nil {
		return err
	}
	cmd := exec.Command(program[0], program[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "KUBECONFIG="+l.Kubeconfig, "SHOOT_DIR="+l.ConfigDir, "INGRESS="+l.Ingress)
	return errors.Join(cmd.Run(), l.Close())
}
