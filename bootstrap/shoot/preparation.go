package shoot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/client/kubernetes"
	"github.com/gardener/gardener/pkg/extensions"
	secretsmanager "github.com/gardener/gardener/pkg/utils/secrets/manager"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// preparation is what the tasks ahead of the handover share. Each field is set
// by one task, and read only by those that come after it.
type preparation struct {
	*source
	config handover.Config

	clients kubernetes.Interface
	client  client.WithWatch
	garden  client.Client

	secrets   secretsmanager.Interface
	publicKey []byte
	userData  corev1.SecretKeySelector
}

// connect makes the clients, and refuses what the handover would. It writes nothing.
func (p *preparation) connect(ctx context.Context, cluster *rest.Config) (err error) {
	if cluster == nil {
		return fmt.Errorf("%w: RESTConfig: is required", handover.ErrInvalidConfig)
	}
	cluster = rest.CopyConfig(cluster)
	cluster.QPS = -1 // the components make hundreds of requests, and the server has limits of its own
	if p.client, err = client.NewWithWatch(cluster, client.Options{Scheme: kubernetes.SeedScheme}); err != nil {
		return err
	}
	machines := &p.config.Bootstrap
	if machines.Client == nil {
		machines.Client = p.client
	}
	if machines.Prepare != nil {
		if err := machines.Prepare(ctx, machines); err != nil {
			return fmt.Errorf("prepare the Config: %w", err)
		}
	}
	if err := p.config.Validate(); err != nil {
		return err
	}
	steps, err := handover.NewSteps(p.asDeployed(ctx))
	if err != nil {
		return err
	}
	// Gardener's kinds are missing from a cluster that is still empty.
	if err := steps.Preflight(ctx); errors.Is(err, bootstrap.ErrManagedCluster) || err != nil && !await.KindMissing(err) {
		return err
	}
	if p.garden, err = p.source.garden(ctx); err != nil {
		return err
	}
	// Gardener asks for the server's version without a context.
	cluster.Timeout = cmp.Or(cluster.Timeout, 30*time.Second)
	p.clients, err = kubernetes.NewWithConfig(kubernetes.WithRESTConfig(cluster),
		kubernetes.WithClientOptions(client.Options{Scheme: kubernetes.SeedScheme}), kubernetes.WithDisabledCachedClient())
	return err
}

// asDeployed returns the Config with the key and user data that an earlier run
// has filled in, so that the preflight finds only real differences. The preflight
// also reports why an object cannot be read.
func (p *preparation) asDeployed(ctx context.Context) handover.Config {
	earlier, c := *p, p.config
	c.Infrastructure = c.Infrastructure.DeepCopy()
	infrastructure := &extensionsv1alpha1.Infrastructure{ObjectMeta: p.meta(c.Infrastructure.Name)}
	if found, _ := await.Find(ctx, p.client, infrastructure); found {
		earlier.publicKey, c.Infrastructure.Spec.SSHPublicKey = infrastructure.Spec.SSHPublicKey, infrastructure.Spec.SSHPublicKey
	}
	worker := &extensionsv1alpha1.Worker{ObjectMeta: p.meta(c.Bootstrap.Worker.Name)}
	if found, _ := await.Find(ctx, p.client, worker); found && len(worker.Spec.Pools) > 0 {
		earlier.userData = worker.Spec.Pools[0].UserDataSecretRef
		c.Bootstrap = earlier.completed()
	}
	return c
}

func (p *preparation) deployNamespace(ctx context.Context) error {
	return client.IgnoreAlreadyExists(p.client.Create(ctx, p.namespaceObject()))
}

// steps returns the handover's steps for what precedes the Worker.
func (p *preparation) steps() (*handover.Steps, error) {
	c := p.config
	c.Infrastructure, c.Bootstrap.Worker = c.Infrastructure.DeepCopy(), c.Bootstrap.Worker.DeepCopy()
	c.Infrastructure.Spec.SSHPublicKey = p.publicKey
	c.Bootstrap.Worker.Spec.Pools = nil // or the handover would generate user data for them
	return handover.NewSteps(c)
}

func (p *preparation) deployCompanions(ctx context.Context) error {
	steps, err := p.steps()
	if err != nil {
		return err
	}
	return steps.DeployCompanions(ctx)
}

// deployInfrastructure also tells the extensions which networks the cloud has given.
func (p *preparation) deployInfrastructure(ctx context.Context) error {
	steps, err := p.steps()
	if err != nil {
		return err
	}
	if err := p.waitForOldNamespaces(ctx); err != nil {
		return err
	}
	if err := steps.DeployInfrastructure(ctx); err != nil {
		return err
	}
	return await.Retry(ctx, func(ctx context.Context) error {
		infrastructure := &extensionsv1alpha1.Infrastructure{ObjectMeta: p.meta(p.config.Infrastructure.Name)}
		if err := await.Get(ctx, p.client, infrastructure); err != nil {
			return err
		}
		status, shoot := infrastructure.Status, p.Shoot.DeepCopy()
		networks := &gardencorev1beta1.NetworkingStatus{Nodes: listOf(status.NodesCIDR), EgressCIDRs: status.EgressCIDRs}
		if given := status.Networking; given != nil {
			networks.Pods, networks.Services = given.Pods, given.Services
			if len(given.Nodes) > 0 {
				networks.Nodes = given.Nodes
			}
		}
		if shoot.Spec.Networking.Nodes == nil && len(networks.Nodes) > 0 {
			shoot.Spec.Networking.Nodes = &networks.Nodes[0]
		}
		shoot.Status.Networking = networks
		return extensions.SyncClusterResourceToSeed(ctx, p.client, p.namespace(), shoot, nil, nil)
	})
}

// waitForOldNamespaces lets the end of a tear-down pass. provider-local does not
// wait for its machines' namespace to go, and would take the dying one for its own.
func (p *preparation) waitForOldNamespaces(ctx context.Context) error {
	wait := await.Wait{Object: "the namespaces of an earlier Infrastructure", Watch: []await.Source{{List: &corev1.NamespaceList{}}}}
	return await.Until(ctx, p.client, wait, func(ctx context.Context) (await.State, error) {
		var namespaces corev1.NamespaceList
		if err := await.List(ctx, p.client, &namespaces); err != nil {
			return await.State{}, err
		}
		for _, namespace := range namespaces.Items {
			if namespace.DeletionTimestamp != nil && strings.HasSuffix(namespace.Name, p.namespace()) {
				return await.State{Phase: "the namespace " + namespace.Name + " is still being deleted"}, nil
			}
		}
		return await.State{Done: true}, nil
	})
}

// deployOperatingSystemConfig has the image's extension render the user data.
func (p *preparation) deployOperatingSystemConfig(ctx context.Context) error {
	secret, err := hostproof.EnsureSecret(ctx, p.client, p.namespace())
	if err != nil {
		return err
	}
	component := p.operatingSystemConfig(secretAdder{p.client, secret}, p.secrets)
	if err := await.Retry(ctx, component.Deploy); err != nil {
		return err
	}
	config := component.WorkerPoolNameToOperatingSystemConfigsMap()[p.firstPool().Name].Init.Object
	if err := extension.Wait(ctx, p.client, config, extension.BaselineOf(config), 0); err != nil {
		return err
	}
	if config.Status.CloudConfig == nil {
		return errors.New(await.Name(config) + " is reconciled, but its extension has rendered no user data")
	}
	p.userData.Name, p.userData.Key = config.Status.CloudConfig.SecretRef.Name, extensionsv1alpha1.OperatingSystemConfigSecretDataKey
	return hostproof.Require(ctx, p.client, p.namespace(), p.userData.Name, p.userData.Key)
}

// completed returns the machines' Config with the SSH key and the user data.
func (p *preparation) completed() bootstrap.Config {
	c := p.config.Bootstrap
	c.Worker = c.Worker.DeepCopy()
	c.Worker.Spec.SSHPublicKey = p.publicKey
	for i := range c.Worker.Spec.Pools {
		if ref := &c.Worker.Spec.Pools[i].UserDataSecretRef; ref.Name == "" {
			*ref = p.userData
		}
	}
	return c
}

// waitUntilHealthy reads into obj until check passes. kind is an empty list of obj's kind.
func (p *preparation) waitUntilHealthy(ctx context.Context, obj client.Object, kind client.ObjectList, check func() error) error {
	wait := await.Wait{Object: await.Name(obj), Watch: []await.Source{{List: kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}}}
	return await.Until(ctx, p.client, wait, func(ctx context.Context) (await.State, error) {
		if err := await.Get(ctx, p.client, obj); err != nil {
			return await.State{}, err
		}
		if err := check(); err != nil {
			return await.State{Phase: "not ready", LastError: err.Error(), Hint: "can the cluster pull its images and run its Pods?"}, nil
		}
		return await.State{Done: true}, nil
	})
}
