// Command kubeadm is a custom installer that makes a cluster with kubeadm, from an
// inventory of machines to a kubeconfig and Ready Nodes. It is safe to run again,
// also to add machines.
//
//	go run ./examples/kubeadm --inventory machines.yaml --control-plane metal-1 \
//		--ssh-key ~/.ssh/id_ed25519 --kubeconfig-output admin.conf
//
// Each machine needs systemd, a running containerd, iptables, and Kubernetes' packages
// kubeadm, kubelet and kubernetes-cni. In the inventory it needs a providerID, a
// hostKey and an IPv4 InternalIP. All machines must be on one network segment.
//
// "make test-cluster" runs it on two virtual machines. This file reads the flags,
// install.go has the steps, kubeadm.go runs kubeadm, and network.go connects the pods.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"golang.org/x/crypto/ssh"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/sshtarget"
)

//go:embed kubeadm.yaml
var defaultTemplate string

type flags struct {
	inventory, controlPlane, sshKey, kubeconfigOutput string
	template, proxy                                   string
}

func main() {
	var f flags
	flag.StringVar(&f.inventory, "inventory", "", "`file` that lists the machines")
	flag.StringVar(&f.controlPlane, "control-plane", "", "`name` of the machine that runs the control plane")
	flag.StringVar(&f.sshKey, "ssh-key", "", "`file` with a private key that the machines accept")
	flag.StringVar(&f.kubeconfigOutput, "kubeconfig-output", "", "`file` for the new cluster's kubeconfig")
	flag.StringVar(&f.template, "config", "", "your own version of kubeadm.yaml, as a `file` (optional)")
	flag.StringVar(&f.proxy, "proxy", "", "`URL` of an HTTP proxy that reaches the machines (optional)")
	flag.Parse()
	if f.inventory == "" || f.controlPlane == "" || f.sshKey == "" || f.kubeconfigOutput == "" || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "installer: every flag that is not marked as optional is required, and nothing else is allowed")
		flag.Usage()
		os.Exit(2)
	}

	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	ctrllog.SetLogger(logr.Discard())

	// After Ctrl-C, kubeadm goes on in the background, and the next run waits for it.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := run(ctx, f); err != nil {
		fmt.Fprintln(os.Stderr, "installer:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, f flags) error {
	machines, inventoryErr := inventory.Read(f.inventory)
	login, loginErr := readLogin(f)
	template, templateErr := readTemplate(f.template)
	if err := errors.Join(inventoryErr, loginErr, templateErr); err != nil {
		return err
	}
	in := &installer{controlPlane: f.controlPlane, template: template, kubeconfigFile: f.kubeconfigOutput}
	return in.install(ctx, bootstrap.Config{Static: machines, SSH: login, Internal: true}, os.Stderr)
}

func readLogin(f flags) (login sshtarget.Config, err error) {
	pem, err := os.ReadFile(f.sshKey)
	if err != nil {
		return login, fmt.Errorf("--ssh-key: %w", err)
	}
	key, err := sshtarget.ParseKey(pem, nil)
	if err != nil {
		return login, fmt.Errorf("--ssh-key: %w", err)
	}
	login.Signers = []ssh.Signer{key}
	if f.proxy != "" {
		login.Via, err = sshtarget.HTTPProxy(f.proxy)
	}
	return login, err
}

func readTemplate(path string) (string, error) {
	if path == "" {
		return defaultTemplate, nil
	}
	text, err := os.ReadFile(path)
	return string(text), err
}
