package lab

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/component/extensions/dnsrecord"
	"github.com/gardener/gardener/pkg/component/extensions/infrastructure"
	"github.com/gardener/gardener/pkg/extensions"
	"github.com/gardener/gardener/pkg/gardenadm"
	gardenerutils "github.com/gardener/gardener/pkg/utils/gardener"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// This file imitates what "gardenadm init" does to the cloud, with the components
// that init uses. init's own code cannot be built here. The lab's kube-system stands
// for that of the new cluster, since the extension runs in the lab already.

// These bound the waits of Gardener's components.
const (
	restoreInterval = 250 * time.Millisecond
	restoreTimeout  = 3 * time.Minute
)

// restoration is one run of the restore. Each step fills in what the later ones need.
type restoration struct {
	client  client.Client
	machine *sandbox.Host
	gardenadm.Resources

	credentials          *corev1.Secret
	sshPublicKey         []byte
	infrastructureStatus *runtime.RawExtension
}

// restore uses only what is on the machine: the manifests in dir, and the Shoot's UID.
func (l *Lab) restore(ctx context.Context, machine *sandbox.Host, dir string) (err error) {
	r := &restoration{client: l.Client, machine: machine}
	if r.Resources, err = readAsInit(ctx, machine, dir); err != nil {
		return fmt.Errorf("read %s: %w", dir, err)
	}
	for _, step := range []func(context.Context) error{
		r.deployCredentials, r.deployCluster, r.deployMachineControllerManager, r.restoreInfrastructure, r.restoreDNSRecords, r.restoreWorker,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func inKubeSystem(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}
}

// deployCredentials comes before the namespace has its labels, so that no webhook
// completes the Secret. In init, the webhook does not run yet at this point.
func (r *restoration) deployCredentials(ctx context.Context) (err error) {
	if r.credentials, err = secretAmong(r.Secrets, r.CredentialsBinding.CredentialsRef.Name); err != nil {
		return err
	}
	secret := &corev1.Secret{ObjectMeta: inKubeSystem(constants.SecretNameCloudProvider), Data: r.credentials.Data}
	secret.Labels = map[string]string{constants.GardenerPurpose: constants.SecretNameCloudProvider}
	return client.IgnoreAlreadyExists(r.client.Create(ctx, secret))
}

func (r *restoration) deployCluster(ctx context.Context) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem}}
	_, err := controllerutil.CreateOrPatch(ctx, r.client, namespace, func() error {
		namespace.Labels[constants.GardenRole] = constants.GardenRoleShoot
		namespace.Labels[constants.LabelShootProvider] = r.Shoot.Spec.Provider.Type
		return nil
	})
	return errors.Join(err, extensions.SyncClusterResourceToSeed(ctx, r.client, metav1.NamespaceSystem, r.Shoot, r.CloudProfile, nil))
}

func (r *restoration) restoreInfrastructure(ctx context.Context) (err error) {
	if r.sshPublicKey, err = sshPublicKeyIn(r.ShootState); err != nil {
		return err
	}
	spec := r.Shoot.Spec
	component := infrastructure.New(logr.Discard(), r.client, &infrastructure.Values{
		Namespace: metav1.NamespaceSystem, Name: r.Shoot.Name, Type: spec.Provider.Type, Region: spec.Region,
		ProviderConfig: spec.Provider.InfrastructureConfig, SSHPublicKey: r.sshPublicKey, AnnotateOperation: true,
	}, restoreInterval, restoreTimeout, restoreTimeout)
	if err := component.Restore(ctx, r.ShootState); err != nil {
		return err
	}
	err = component.Wait(ctx)
	r.infrastructureStatus = component.ProviderStatus()
	return err
}

// restoreDNSRecords also makes the second record, with which the Nodes find the API server.
func (r *restoration) restoreDNSRecords(ctx context.Context) error {
	domain := *r.Shoot.Spec.DNS.Domain
	external, err := r.dnsRecord(constants.DNSRecordExternalName, helper.GetAPIServerDomain(domain))
	if err != nil {
		return err
	}
	if err := external.Restore(ctx, r.ShootState); err != nil {
		return err
	}
	if err := external.Wait(ctx); err != nil || !gardenerutils.SelfHostedShootHasInternalAPIServerDomain(r.Shoot) {
		return err
	}
	internal, err := r.dnsRecord(constants.DNSRecordInternalName, gardenerutils.GetSelfHostedShootInternalAPIServerDomain(domain))
	if err != nil {
		return err
	}
	if err := internal.Deploy(ctx); err != nil {
		return err
	}
	return internal.Wait(ctx)
}

// dnsRecord returns the component for a record that points to the machine.
func (r *restoration) dnsRecord(role, dnsName string) (_ dnsrecord.Interface, err error) {
	provider, credentials := helper.FindPrimaryDNSProvider(r.Shoot.Spec.DNS.Providers), r.credentials //nolint:staticcheck // deprecated, but init still reads it
	if ref := provider.CredentialsRef; ref != nil {
		if credentials, err = secretAmong(r.Secrets, ref.Name); err != nil {
			return nil, err
		}
	}
	name := r.Shoot.Name + "-" + role
	return dnsrecord.New(logr.Discard(), r.client, &dnsrecord.Values{
		Namespace: metav1.NamespaceSystem, Name: name, SecretName: "dnsrecord-" + name, Type: *provider.Type,
		DNSName: dnsName, TTL: new(int64(120)), IPStack: gardenerutils.GetIPStackForShoot(r.Shoot),
		RecordType: extensionsv1alpha1.DNSRecordTypeA, Values: []string{r.machine.Addresses[0].IPv4.String()}, AnnotateOperation: true,
	}, restoreInterval, restoreTimeout, restoreTimeout, dnsrecord.CredentialsDeployerFromCredentials(credentials, r.Shoot)), nil
}
