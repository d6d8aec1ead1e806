// Command tutorial is the installer of docs/tutorial.md. It reads the variables
// that the shell of "make landscape" sets:
//
//	KUBECONFIG  the kubeconfig file of the bootstrap cluster
//	WORKER      a file with the Worker's manifest
//	SSH_KEY     a file with the private key that the Worker's user data authorizes
//	INGRESS     the range that you connect from; if empty, there is no Bastion,
//	            and the machines need external addresses
package main

import (
	"context"
	"errors"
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
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

func main() {
	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	ctrllog.SetLogger(logr.Discard())

	// Ctrl-C only ends the context, so that the Bastion is still removed.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	config, err := loadConfig()
	if err == nil {
		err = install(ctx, config, os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func loadConfig() (bootstrap.Config, error) {
	for _, name := range []string{"KUBECONFIG", "WORKER", "SSH_KEY"} {
		if os.Getenv(name) == "" {
			return bootstrap.Config{}, fmt.Errorf(`%s is not set: run this in the shell that "make landscape" offers`, name)
		}
	}
	c, clientErr := newClient(os.Getenv("KUBECONFIG"))
	worker, workerErr := readWorker(os.Getenv("WORKER"))
	key, keyErr := readKey(os.Getenv("SSH_KEY"))
	jump, jumpErr := bastionFor(os.Getenv("INGRESS"))
	return bootstrap.Config{
		Client:   c,      // a controller-runtime client for the bootstrap cluster
		Worker:   worker, // the machines that you want
		Bastion:  jump,   // &bastion.Options{Ingress: ...}; nil connects directly
		SSH:      sshtarget.Config{Signers: []ssh.Signer{key}},
		Observer: flow.Progress(os.Stderr),
	}, errors.Join(clientErr, workerErr, keyErr, jumpErr)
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

func readKey(path string) (ssh.Signer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return sshtarget.ParseKey(data, nil)
}

func bastionFor(ingress string) (*bastion.Options, error) {
	if ingress == "" {
		return nil, nil
	}
	from, err := netip.ParsePrefix(ingress)
	return &bastion.Options{Ingress: []netip.Prefix{from}}, err
}
