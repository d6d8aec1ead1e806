// Command operator installs a cluster for each Installation in one namespace, and
// tears it down when the Installation is deleted. See docs/controller.md.
//
//	operator -namespace shoot--garden--root -ingress 203.0.113.7/32
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/runner"
)

func main() {
	var ingress netip.Prefix
	namespace := flag.String("namespace", "", "the namespace of the Installation and its Worker")
	flag.TextVar(&ingress, "ingress", netip.Prefix{}, "the range from which this program reaches the Bastion, such as 203.0.113.7/32")
	flag.Parse() // controller-runtime adds -kubeconfig
	log.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := operate(signals.SetupSignalHandler(), *namespace, ingress); err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

func operate(ctx context.Context, namespace string, ingress netip.Prefix) error {
	if namespace == "" || !ingress.IsValid() {
		return errors.New("give -namespace and -ingress")
	}
	scheme := runtime.NewScheme()
	cluster, err := config.GetConfig()
	if err := errors.Join(err, bootstrap.AddToScheme(scheme), addToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := manager.New(cluster, manager.Options{
		Scheme: scheme, Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}}, Metrics: metrics.Options{BindAddress: "0"},
		LeaderElection: true, LeaderElectionNamespace: namespace, LeaderElectionID: "gardenboot-operator", LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if err := setUp(mgr, ingress); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func setUp(mgr manager.Manager, ingress netip.Prefix) error {
	uncached, err := client.NewWithWatch(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme()})
	if err != nil {
		return err
	}
	runs := &runner.Runner{}
	if err := mgr.Add(runs); err != nil {
		return err
	}
	access := bootstrap.Config{Client: uncached, Bastion: &bastion.Options{Ingress: []netip.Prefix{ingress}}}
	return builder.ControllerManagedBy(mgr).For(&Installation{}).
		WatchesRawSource(runs.Source()).
		WatchesMetadata(&corev1.Secret{}, &handler.EnqueueRequestForObject{}). // it has the Installation's name
		Complete(&reconciler{client: mgr.GetClient(), runner: runs, access: access})
}
