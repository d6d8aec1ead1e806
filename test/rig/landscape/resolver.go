package landscape

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

// addResolver plays the cluster's DNS: a shoot's bastions resolve the name of each Service that selects a machine.
func (l *Landscape) addResolver(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&corev1.Service{}).Complete(reconcile.Func(
		func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			shoot := l.shoot(request.Namespace)
			if shoot == nil {
				return reconcile.Result{}, nil
			}
			var services corev1.ServiceList
			if err := mgr.GetClient().List(ctx, &services, client.InNamespace(request.Namespace)); err != nil {
				return reconcile.Result{}, err
			}
			names := map[string]string{}
			for _, service := range services.Items {
				names[service.Name] = service.Spec.Selector[cloud.MachineSelector]
			}
			return reconcile.Result{}, shoot.Cloud.SetNames(names)
		}))
}
