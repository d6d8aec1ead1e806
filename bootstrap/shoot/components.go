package shoot

import (
	"context"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/gardener/gardener/imagevector"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/component/gardener/resourcemanager"
	"github.com/gardener/gardener/pkg/component/nodemanagement/machinecontrollermanager"
	seedsystem "github.com/gardener/gardener/pkg/component/seed/system"
	"github.com/gardener/gardener/pkg/controller/networkpolicy"
	"github.com/gardener/gardener/pkg/controller/networkpolicy/hostnameresolver"
	gardenerutils "github.com/gardener/gardener/pkg/utils/gardener"
	imageutils "github.com/gardener/gardener/pkg/utils/imagevector"
	"github.com/gardener/gardener/pkg/utils/kubernetes/health"
	"github.com/gardener/gardener/pkg/utils/managedresources"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// findImage looks an image up in Gardener's image vector. One without a tag there
// gets [GardenerVersion].
func findImage(name string, options ...imageutils.FindOptionFunc) (string, error) {
	image, err := imagevector.Containers().FindImage(name, options...)
	if err != nil {
		return "", err
	}
	image.WithOptionalTag(GardenerVersion)
	return image.String(), nil
}

func (p *preparation) deployResourceManager(ctx context.Context) error {
	image, err := findImage(imagevector.ContainerImageNameGardenerResourceManager)
	if err != nil {
		return err
	}
	clusterVersion, err := semver.NewVersion(p.clients.Version())
	if err != nil {
		return err
	}
	// The other priority classes come through the resource manager itself.
	priority := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: constants.PriorityClassNameSeedSystemCritical}, Value: 999998950}
	manager := resourcemanager.New(p.client, p.namespace(), p.secrets, resourcemanager.Values{
		Image:                             image,
		Replicas:                          new(int32(1)), // the cluster is thrown away
		PriorityClassName:                 priority.Name,
		RuntimeKubernetesVersion:          clusterVersion,
		ResponsibilityMode:                resourcemanager.ForRuntime,
		ResourceClass:                     new(constants.SeedResourceManagerClass),
		IsSelfHostedShoot:                 true,
		SecretNameServerCA:                constants.SecretNameCACluster,
		TargetNamespaces:                  []string{metav1.NamespaceSystem, constants.KubernetesDashboardNamespace, corev1.NamespaceNodeLease},
		ConcurrentSyncs:                   new(int32(20)),
		MaxConcurrentNetworkPolicyWorkers: new(int32(20)),
		HealthSyncPeriod:                  &metav1.Duration{Duration: time.Minute},
		LogLevel:                          "info",
		LogFormat:                         "json",
	})
	if err := await.Retry(ctx, func(ctx context.Context) error {
		if err := p.client.Create(ctx, priority.DeepCopy()); client.IgnoreAlreadyExists(err) != nil {
			return await.Explain("create", priority, err)
		}
		return manager.Deploy(ctx)
	}); err != nil {
		return err
	}
	deployment := &appsv1.Deployment{ObjectMeta: p.meta(constants.DeploymentNameGardenerResourceManager)}
	return p.waitUntilHealthy(ctx, deployment, &appsv1.DeploymentList{}, func() error { return health.CheckDeployment(deployment) })
}

// deploySystemResources deploys the priority classes, and copies what the
// Shoot's spec.resources name.
func (p *preparation) deploySystemResources(ctx context.Context) error {
	referenced, err := gardenerutils.PrepareReferencedResourcesForSeedCopy(ctx, p.garden, p.Shoot.Spec.Resources, p.Shoot.Namespace, p.namespace())
	if err != nil {
		return err
	}
	if err := managedresources.CreateFromUnstructured(ctx, p.client, p.namespace(), "referenced-resources", false,
		constants.SeedResourceManagerClass, referenced, false, nil); err != nil {
		return err
	}
	return seedsystem.New(p.client, p.namespace(), seedsystem.Values{ManagePriorityClasses: true}).Deploy(ctx)
}

// deployNetworkPolicies runs gardenlet's controller once for each namespace.
func (p *preparation) deployNetworkPolicies(ctx context.Context) error {
	networking := p.Shoot.Spec.Networking
	policies := &networkpolicy.Reconciler{
		RuntimeClient: p.client,
		Resolver:      hostnameresolver.NewNoOpProvider(),
		RuntimeNetworks: networkpolicy.RuntimeNetworkConfig{
			IPFamilies: networking.IPFamilies, Pods: listOf(networking.Pods), Services: listOf(networking.Services), Nodes: listOf(networking.Nodes),
		},
	}
	var namespaces corev1.NamespaceList
	if err := await.List(ctx, p.client, &namespaces); err != nil {
		return err
	}
	for _, namespace := range namespaces.Items {
		_, err := policies.Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&namespace)})
		// After a tear-down, a namespace of the provider may still be terminating. Its
		// errors are ignored.
		if client.IgnoreNotFound(err) != nil && namespace.DeletionTimestamp == nil {
			return err
		}
	}
	return nil
}

func listOf(cidr *string) []string {
	if cidr == nil {
		return nil
	}
	return []string{*cidr}
}

func (p *preparation) deployMachineControllerManager(ctx context.Context) error {
	worker := &extensionsv1alpha1.Worker{ObjectMeta: p.meta(p.config.Bootstrap.Worker.Name)}
	if err := await.Get(ctx, p.client, worker); err != nil && !await.Absent(err) {
		return err
	}
	// After the migration, the new cluster runs its own machine-controller-manager. A
	// second one here would fight with it over the machines.
	if extension.Migrating(worker) {
		flow.Status(ctx, "left out: the Worker is migrated")
		return nil
	}
	image, err := findImage(imagevector.ContainerImageNameMachineControllerManager,
		imageutils.RuntimeVersion(p.clients.Version()), imageutils.TargetVersion(p.Shoot.Spec.Kubernetes.Version))
	if err != nil {
		return err
	}
	return machinecontrollermanager.New(p.client, p.namespace(), p.secrets,
		machinecontrollermanager.Values{Image: image, Replicas: 1, SelfHostedShoot: true}).Deploy(ctx)
}
