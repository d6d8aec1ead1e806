// Command installer is a small custom installer, written to be read. It turns a
// Worker into a running API server, on machines that only a bastion can reach.
//
// "make demo" runs it on real components. This file turns the flags into a
// bootstrap.Config; install.go has the steps, and install_test.go tests them.
// join.go adds the steps by which self-managed machines join.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/go-logr/logr"
	"golang.org/x/crypto/ssh"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/inventory"
	"github.com/gardenboot/gardenboot/sshtarget"
)

type flags struct {
	kubeconfig, worker, sshKey, manifests, inventory string
	ingress                                          netip.Prefix
}

func main() {
	var f flags
	flag.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `file` of the bootstrap cluster")
	flag.StringVar(&f.worker, "worker", "", "`file` with the Worker's manifest")
	flag.StringVar(&f.sshKey, "ssh-key", "", "`file` with the private key that the Worker's user data authorizes")
	flag.TextVar(&f.ingress, "ingress", netip.Prefix{}, "the `range` that you connect from, such as 203.0.113.7/32")
	flag.StringVar(&f.manifests, "manifests", "", "`directory` to copy to the machines, with a kubeadm.yaml")
	flag.StringVar(&f.inventory, "inventory", "", "`file` that lists self-managed machines to join (optional)")
	flag.Parse()
	if f.kubeconfig == "" || f.worker == "" || f.sshKey == "" || !f.ingress.IsValid() || f.manifests == "" || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "installer: every flag but --inventory is required, and nothing else is allowed")
		flag.Usage()
		os.Exit(2)
	}

	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	ctrllog.SetLogger(logr.Discard())

	// Ctrl-C only ends the context. The flow then stops and removes the Bastion.
	// A second Ctrl-C ends the program at once, and the next run removes the
	// Bastion.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := run(ctx, f); err != nil {
		fmt.Fprintln(os.Stderr, "installer:", err)
		if errors.Is(err, context.Canceled) {
			os.Exit(130)
		}
		os.Exit(1)
	}
}

func run(ctx context.Context, f flags) error {
	// Read all input first, so that a mistake is found before any machine is
	// created.
	c, clientErr := newClient(f.kubeconfig)
	worker, workerErr := readWorker(f.worker)
	key, keyErr := readKey(f.sshKey)
	_, manifestsErr := os.Stat(f.manifests + "/" + kubeadmConfig)
	static, inventoryErr := readInventory(f.inventory)
	if err := errors.Join(about("--kubeconfig", clientErr), about("--worker", workerErr), about("--ssh-key", keyErr),
		about("--manifests", manifestsErr), about("--inventory", inventoryErr)); err != nil {
		return err
	}
	return install(ctx, bootstrap.Config{
		Client:  c,
		Worker:  worker,
		Static:  static,
		Bastion: &bastion.Options{Ingress: []netip.Prefix{f.ingress}},
		SSH:     sshtarget.Config{Signers: []ssh.Signer{key}},
	}, os.DirFS(f.manifests), os.Stdout)
}

func about(flag string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", flag, err)
}

// newClient returns a client that can watch, and so sees each change at once.
func newClient(kubeconfig string) (client.Client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // client-go would allow only five requests a second
	c, err := client.NewWithWatch(config, client.Options{})
	if err != nil {
		return nil, err
	}
	return c, bootstrap.AddToScheme(c.Scheme())
}

func readWorker(path string) (*extensionsv1alpha1.Worker, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	worker := new(extensionsv1alpha1.Worker)
	return worker, yaml.UnmarshalStrict(data, worker)
}

func readInventory(path string) ([]bootstrap.Machine, error) {
	if path == "" {
		return nil, nil
	}
	return inventory.Read(path)
}

func readKey(path string) (ssh.Signer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return sshtarget.ParseKey(data, nil)
}
