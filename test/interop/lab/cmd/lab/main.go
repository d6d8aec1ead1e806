// Command lab starts an empty cluster that can run Gardener's programs, runs a
// program beside it, and removes everything again.
//
//	lab [-openstack] program [arguments]
//
// The program finds the cluster in $KUBECONFIG, a Shoot's directory in $SHOOT_DIR,
// and its own address range in $INGRESS. With -openstack there is a mock cloud too,
// and $INIT_FLAGS has the flags of "gardenboot init" for it.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/gardenboot/gardenboot/test/interop/lab"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

func main() {
	sandbox.Enter()
	// The program gets each signal too, and the lab outlasts its clean-up.
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	withOpenStack := flag.Bool("openstack", false, "add a mock of OpenStack, for provider-openstack")
	flag.Parse()
	start := lab.Start
	if *withOpenStack {
		start = lab.StartWithOpenStack
	}
	if err := run(ctx, start, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, start func(context.Context) (*lab.Lab, error), program []string) error {
	if len(program) == 0 {
		return errors.New("name the program to run, such as bash")
	}
	fmt.Fprintln(os.Stderr, "lab: starting an empty cluster, whose Pods are played by hosts in Linux namespaces")
	l, err := start(ctx)
	if err != nil {
		return err
	}
	cmd := exec.Command(program[0], program[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "KUBECONFIG="+l.Kubeconfig, "SHOOT_DIR="+l.ConfigDir, "INGRESS="+l.Ingress)
	if l.OpenStack != nil {
		cmd.Env = append(cmd.Env, "INIT_FLAGS="+strings.Join(l.OpenStack.InitFlags, " "))
	}
	err = cmd.Run()
	if l.OpenStack != nil {
		for _, left := range l.OpenStack.Resources() {
			fmt.Fprintf(os.Stderr, "lab: the mock cloud still has the %s %s\n", left.Kind, cmp.Or(left.Name, left.ID))
		}
	}
	return errors.Join(err, l.Close())
}
