package shoot

import (
	"context"
	"fmt"
	"slices"

	gardencorev1 "github.com/gardener/gardener/pkg/apis/core/v1"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	resourcesv1alpha1 "github.com/gardener/gardener/pkg/apis/resources/v1alpha1"
	"github.com/gardener/gardener/pkg/gardenlet/controller/controllerinstallation/controllerinstallation"
	gardenerutils "github.com/gardener/gardener/pkg/utils/gardener"
	"github.com/gardener/gardener/pkg/utils/kubernetes/health"
	"github.com/gardener/gardener/pkg/utils/oci"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gardenboot/gardenboot/internal/await"
)

// installation is an extension that must run in the bootstrap cluster.
type installation struct {
	registration *gardencorev1beta1.ControllerRegistration
	deployment   *gardencorev1.ControllerDeployment
}

func (s *source) registrations() *gardencorev1beta1.ControllerRegistrationList {
	list := new(gardencorev1beta1.ControllerRegistrationList)
	for _, registration := range s.ControllerRegistrations {
		list.Items = append(list.Items, *registration)
	}
	return list
}

// neededExtensions returns those that serve the resources of the bootstrap
// cluster, and those that ask to be installed always. init installs the rest.
func (s *source) neededExtensions() ([]installation, error) {
	kinds := sets.New(extensionsv1alpha1.InfrastructureResource, extensionsv1alpha1.OperatingSystemConfigResource,
		extensionsv1alpha1.WorkerResource, extensionsv1alpha1.DNSRecordResource)
	required := gardenerutils.ComputeRequiredExtensionsForShoot(s.Shoot, nil, s.registrations(), nil, nil)
	missing := required.Clone()
	var needed []installation
	for _, registration := range s.ControllerRegistrations {
		deployment := ptr.Deref(registration.Spec.Deployment, gardencorev1beta1.ControllerRegistrationDeployment{})
		wanted := ptr.Deref(deployment.Policy, "") == gardencorev1beta1.ControllerDeploymentPolicyAlways
		used := wanted
		for _, resource := range registration.Spec.Resources {
			id := gardenerutils.ExtensionsID(resource.Kind, resource.Type)
			used, wanted = used || required.Has(id), wanted || required.Has(id) && kinds.Has(resource.Kind)
			missing.Delete(id)
		}
		if !used {
			continue
		}
		i := slices.IndexFunc(s.ControllerDeployments, func(d *gardencorev1.ControllerDeployment) bool {
			return len(deployment.DeploymentRefs) == 1 && d.Name == deployment.DeploymentRefs[0].Name
		})
		if i < 0 {
			return nil, fmt.Errorf("the ControllerRegistration %s needs one deploymentRef, to a ControllerDeployment among the manifests", registration.Name)
		}
		found := installation{registration, s.ControllerDeployments[i].DeepCopy()}
		found.deployment.InjectGardenKubeconfig = nil // there is no garden cluster
		if wanted {
			needed = append(needed, found)
		}
	}
	// We also require the extensions that only init installs. init would notice a
	// missing one too, but only after the migration.
	if missing.Len() > 0 {
		return nil, fmt.Errorf("the Shoot needs extensions for %q: add their ControllerRegistrations and ControllerDeployments", sets.List(missing))
	}
	return needed, nil
}

func (s *source) installationOf(e installation) *gardencorev1beta1.ControllerInstallation {
	return &gardencorev1beta1.ControllerInstallation{
		ObjectMeta: metav1.ObjectMeta{Name: e.registration.Name},
		Spec: gardencorev1beta1.ControllerInstallationSpec{
			RegistrationRef: corev1.ObjectReference{Name: e.registration.Name},
			DeploymentRef:   &corev1.ObjectReference{Name: e.deployment.Name},
			ShootRef:        &corev1.ObjectReference{Name: s.Shoot.Name, Namespace: s.Shoot.Namespace},
		},
	}
}

// installExtension runs gardenlet's installer once, and waits for the extension.
func (p *preparation) installExtension(ctx context.Context, name string) error {
	installer := controllerinstallation.Reconciler{
		GardenClient: p.garden, SeedClientSet: p.clients, HelmRegistry: oci.NewHelmRegistry(p.garden), Clock: clock.RealClock{},
		Identity: &p.Shoot.Status.Gardener, GardenNamespace: p.namespace(), SelfHostedShootMeta: new(client.ObjectKeyFromObject(p.Shoot)),
	}
	if err := await.Retry(ctx, func(ctx context.Context) error {
		_, err := installer.Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKey{Name: name}})
		return err
	}); err != nil {
		return err
	}
	installed := &resourcesv1alpha1.ManagedResource{ObjectMeta: p.meta(name)}
	return p.waitUntilHealthy(ctx, installed, &resourcesv1alpha1.ManagedResourceList{}, func() error {
		if err := health.CheckManagedResource(installed); err != nil {
			return err
		}
		return health.CheckManagedResourceProgressing(installed)
	})
}
