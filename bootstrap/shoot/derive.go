package shoot

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/Masterminds/semver/v3"
	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/component/extensions/dnsrecord"
	"github.com/gardener/gardener/pkg/component/extensions/infrastructure"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig"
	"github.com/gardener/gardener/pkg/component/extensions/worker"
	"github.com/gardener/gardener/pkg/extensions"
	gardenerutils "github.com/gardener/gardener/pkg/utils/gardener"
	secretsmanager "github.com/gardener/gardener/pkg/utils/secrets/manager"
	secretsfake "github.com/gardener/gardener/pkg/utils/secrets/manager/fake"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
)

// derive returns the Worker, the Infrastructure, the DNSRecord and their companions
// for the Shoot. It runs Gardener's components against a fake client, and reads back
// what they have written.
func (s *source) derive(ctx context.Context) (c handover.Config, err error) {
	garden, err := s.garden(ctx)
	if err != nil {
		return c, err
	}
	credentials, err := s.credentials(ctx, garden)
	if err != nil {
		return c, err
	}
	scratch := fake.NewClientBuilder().WithScheme(kubernetes.SeedScheme).Build()
	cluster := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: s.namespace()}}
	c.Bootstrap.Worker = &extensionsv1alpha1.Worker{ObjectMeta: s.meta(s.Shoot.Name)}
	c.Infrastructure = &extensionsv1alpha1.Infrastructure{ObjectMeta: s.meta(s.Shoot.Name)}
	c.DNSRecord = &extensionsv1alpha1.DNSRecord{ObjectMeta: s.meta(s.Shoot.Name + "-" + constants.DNSRecordExternalName)}
	dnsSecret := &corev1.Secret{ObjectMeta: s.meta("dnsrecord-" + c.DNSRecord.Name)}
	if err := errors.Join(
		extensions.SyncClusterResourceToSeed(ctx, scratch, cluster.Name, s.Shoot, s.CloudProfile, nil),
		s.deployInfrastructure(ctx, scratch),
		s.deployWorker(ctx, scratch),
		s.deployDNSRecord(ctx, scratch, garden, credentials, c.DNSRecord.Name, dnsSecret.Name),
	); err != nil {
		return c, err
	}
	for _, obj := range []client.Object{cluster, c.Infrastructure, c.Bootstrap.Worker, c.DNSRecord, dnsSecret} {
		if err := scratch.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return c, err
		}
		obj.SetResourceVersion("")
		// The handover itself asks for a reconciliation when one is due.
		delete(obj.GetAnnotations(), constants.GardenerOperation)
		delete(obj.GetAnnotations(), constants.GardenerTimestamp)
	}
	cloudProvider := &corev1.Secret{ObjectMeta: s.meta(constants.SecretNameCloudProvider), Type: corev1.SecretTypeOpaque, Data: credentials.Data}
	cloudProvider.Labels = map[string]string{constants.GardenerPurpose: constants.SecretNameCloudProvider}
	c.Companions = []client.Object{s.namespaceObject(), cluster, cloudProvider, dnsSecret}
	return c, nil
}

func (s *source) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace(), Name: name}
}

// namespaceObject returns the Shoot's namespace, with the labels by which the
// extensions' webhooks select it.
func (s *source) namespaceObject() *corev1.Namespace {
	spec := s.Shoot.Spec
	labels := map[string]string{
		constants.GardenRole:                 constants.GardenRoleShoot,
		constants.LabelSeedProvider:          spec.Provider.Type,
		constants.LabelShootProvider:         spec.Provider.Type,
		constants.LabelBackupProvider:        spec.Provider.Type,
		constants.LabelNetworkingProvider:    *spec.Networking.Type,
		"pod-security.kubernetes.io/enforce": "privileged",
	}
	if backup := helper.GetBackupConfigForShoot(s.Shoot, nil); backup != nil {
		labels[constants.LabelBackupProvider] = backup.Provider
	}
	for name := range gardenerutils.ComputeEnabledTypesForKindExtensionShoot(s.Shoot, s.registrations()) {
		labels[constants.LabelExtensionPrefix+name] = "true"
	}
	maps.Copy(labels, gardenerutils.ContainerRuntimeLabelsForWorkerPools(spec.Provider.Workers...))
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace(), Labels: labels}}
}

// firstPool returns the control plane pool, cut to its first machine. init
// adds the other machines and pools.
func (s *source) firstPool() *gardencorev1beta1.Worker {
	pool := helper.ControlPlaneWorkerPoolForShoot(s.Shoot.Spec.Provider.Workers).DeepCopy()
	pool.Minimum, pool.Maximum, pool.Zones = 1, 1, pool.Zones[:min(1, len(pool.Zones))]
	return pool
}

// kubernetesVersion returns the Shoot's version. Admission has validated it, so
// MustParse does not panic.
func (s *source) kubernetesVersion() *semver.Version {
	return semver.MustParse(s.Shoot.Spec.Kubernetes.Version)
}

// operatingSystemConfig returns the component for the user data. Its values
// are those that feed the node agent's secret name, and so the pool's hash.
func (s *source) operatingSystemConfig(c client.Client, secrets secretsmanager.Interface) operatingsystemconfig.Interface {
	spec := s.Shoot.Spec
	return operatingsystemconfig.NewControlPlaneBootstrap(logr.Discard(), c, secrets, &operatingsystemconfig.ControlPlaneBootstrapValues{
		Worker: s.firstPool(),
		Values: &operatingsystemconfig.Values{
			Namespace: s.namespace(), KubernetesVersion: s.kubernetesVersion(), Workers: spec.Provider.Workers,
			OriginalValues: operatingsystemconfig.OriginalValues{
				KubeletConfig:       spec.Kubernetes.Kubelet,
				KubeProxyConfig:     spec.Kubernetes.KubeProxy,
				NodeLocalDNSEnabled: helper.IsNodeLocalDNSEnabled(spec.SystemComponents),
			},
		},
	}, 0, 0, 0)
}

func (s *source) deployInfrastructure(ctx context.Context, scratch client.Client) error {
	spec := s.Shoot.Spec
	return infrastructure.New(logr.Discard(), scratch, &infrastructure.Values{
		Namespace: s.namespace(), Name: s.Shoot.Name, Type: spec.Provider.Type, Region: spec.Region, ProviderConfig: spec.Provider.InfrastructureConfig,
	}, 0, 0, 0).Deploy(ctx)
}

// deployWorker leaves out the SSH key and the user data, which exist only later.
func (s *source) deployWorker(ctx context.Context, scratch client.Client) error {
	if err := scratch.Create(ctx, &corev1.Secret{ObjectMeta: s.meta(constants.SecretNameSSHKeyPair)}); err != nil {
		return err
	}
	config := s.operatingSystemConfig(scratch, secretsfake.New(scratch, s.namespace()))
	if err := config.Deploy(ctx); err != nil {
		return fmt.Errorf("derive the OperatingSystemConfig: %w", err)
	}
	spec, pool, configs := s.Shoot.Spec, s.firstPool(), config.WorkerPoolNameToOperatingSystemConfigsMap()
	configs[pool.Name].Init.SecretName = new("")
	return worker.New(logr.Discard(), scratch, &worker.Values{
		Namespace: s.namespace(), Name: s.Shoot.Name, Type: spec.Provider.Type, Region: spec.Region,
		Workers:             []gardencorev1beta1.Worker{*pool},
		KubernetesVersion:   s.kubernetesVersion(),
		KubeletConfig:       spec.Kubernetes.Kubelet,
		MachineTypes:        s.CloudProfile.Spec.MachineTypes,
		NodeLocalDNSEnabled: helper.IsNodeLocalDNSEnabled(spec.SystemComponents),
		PreferIPv6:          spec.Networking.IPFamilies[0] == gardencorev1beta1.IPFamilyIPv6,

		WorkerPoolNameToOperatingSystemConfigsMap: configs,
	}, 0, 0, 0).Deploy(ctx)
}

// deployDNSRecord leaves out the address, which the handover fills in.
func (s *source) deployDNSRecord(ctx context.Context, scratch client.Client, garden client.Reader, cloud *corev1.Secret, name, secretName string) error {
	domain, err := gardenerutils.ConstructExternalDomain(ctx, garden, s.Shoot, cloud, nil)
	if err != nil || domain == nil {
		return errors.Join(errors.New("the Shoot needs spec.dns.domain, and a primary DNS provider whose credentials are a Secret among the manifests"), err)
	}
	values := &dnsrecord.Values{
		Namespace: s.namespace(), Name: name, SecretName: secretName, Type: domain.Provider,
		DNSName: helper.GetAPIServerDomain(domain.Domain), TTL: new(int64(120)), IPStack: gardenerutils.GetIPStackForShoot(s.Shoot),
		Labels: map[string]string{constants.LabelRole: constants.LabelDNSRecordExternal, constants.GardenRole: constants.GardenRoleControlPlane},
	}
	if domain.Zone != "" {
		values.Zone = &domain.Zone
	}
	return dnsrecord.New(logr.Discard(), scratch, values, 0, 0, 0, dnsrecord.CredentialsDeployerFromCredentials(domain.Credentials, s.Shoot)).Deploy(ctx)
}
