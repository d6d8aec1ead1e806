package interop_test

import (
	"context"
	"errors"

	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	bastioncontroller "github.com/gardener/gardener/extensions/pkg/controller/bastion"
	"github.com/gardener/gardener/extensions/pkg/controller/dnsrecord"
	"github.com/gardener/gardener/extensions/pkg/controller/infrastructure"
	workercontroller "github.com/gardener/gardener/extensions/pkg/controller/worker"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/controllerutils/reconciler"
	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/actuator"
)

// startGardenersReconcilers does what a provider extension's main does, with
// the landscape's actuators as the provider.
func startGardenersReconcilers(l *landscape.Landscape) {
	GinkgoHelper()
	mgr, err := manager.New(l.Config, manager.Options{
		Scheme:  l.Client.Scheme(),
		Logger:  GinkgoLogr,
		Metrics: metricsserver.Options{BindAddress: "0"},
		// The priority queue leaves goroutines behind for a while.
		Controller: config.Controller{MaxConcurrentReconciles: 8, UsePriorityQueue: new(false)},
	})
	Expect(err).NotTo(HaveOccurred())
	ctx, stop := context.WithCancel(context.Background())
	DeferCleanup(stop)

	const ignoreOperationAnnotation = false
	Expect(workercontroller.Add(ctx, mgr, workercontroller.AddArgs{
		Type: landscape.Type, Actuator: adapt(l.Actuators.Worker), Predicates: workercontroller.DefaultPredicates(ctx, mgr, ignoreOperationAnnotation),
	})).To(Succeed())
	Expect(bastioncontroller.Add(mgr, bastioncontroller.AddArgs{
		Type: landscape.Type, Actuator: adapt(l.Actuators.Bastion), Predicates: bastioncontroller.DefaultPredicates(ignoreOperationAnnotation),
	})).To(Succeed())
	Expect(infrastructure.Add(mgr, infrastructure.AddArgs{
		Type: landscape.Type, Actuator: adapt(l.Actuators.Infrastructure), Predicates: infrastructure.DefaultPredicates(ctx, mgr, ignoreOperationAnnotation),
	})).To(Succeed())
	Expect(dnsrecord.Add(mgr, dnsrecord.AddArgs{
		Type: landscape.Type, Actuator: adapt(l.Actuators.DNSRecord), Predicates: dnsrecord.DefaultPredicates(ctx, mgr, ignoreOperationAnnotation),
	})).To(Succeed())

	done := make(chan error, 1)
	go func() { done <- mgr.Start(ctx) }()
	DeferCleanup(func() error { stop(); return <-done })
}

// adapter gives one of our actuators the shape of Gardener's.
type adapter[T extensionsv1alpha1.Object] struct{ ours actuator.Actuator[T] }

func adapt[T extensionsv1alpha1.Object](ours actuator.Actuator[T]) adapter[T] {
	return adapter[T]{ours}
}

func (a adapter[T]) Reconcile(ctx context.Context, _ logr.Logger, obj T, _ *extensionscontroller.Cluster) error {
	err := a.ours.Reconcile(ctx, obj)
	if notYet, ok := errors.AsType[*actuator.NotYetError](err); ok {
		return &reconciler.RequeueAfterError{Cause: err, RequeueAfter: notYet.After}
	}
	return err
}

func (a adapter[T]) Restore(ctx context.Context, log logr.Logger, obj T, cluster *extensionscontroller.Cluster) error {
	return a.Reconcile(ctx, log, obj, cluster)
}

func (a adapter[T]) Delete(ctx context.Context, _ logr.Logger, obj T, _ *extensionscontroller.Cluster) error {
	return a.ours.Delete(ctx, obj)
}

func (adapter[T]) ForceDelete(context.Context, logr.Logger, T, *extensionscontroller.Cluster) error {
	return nil
}

func (adapter[T]) Migrate(context.Context, logr.Logger, T, *extensionscontroller.Cluster) error {
	return nil
}
