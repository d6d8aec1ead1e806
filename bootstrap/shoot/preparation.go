package shoot

import (
	"cmp"
	"context"
	"encoding/json"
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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// preparation is what this package's tasks share. Each field is set by one task,
// and read only by those that come after it.
type preparation struct {
	*source
	config     *handover.Config // the run's own, which the handover works on too
	restConfig *rest.Config

	clients kubernetes.Interface
	client  client.WithWatch
	garden  client.Client

	finished       bool // see findFinished
	prometheusCRDs []crd

	secrets   secretsmanager.Interface
	publicKey []byte
}

// connect makes the client that the preflight needs.
func (p *preparation) connect(context.Context) (err error) {
	if p.restConfig == nil {
		return fmt.Errorf("%w: RESTConfig: is required", handover.ErrInvalidConfig)
	}
	if p.client, err = client.NewWithWatch(p.unthrottled(), client.Options{Scheme: kubernetes.SeedScheme}); err != nil {
		return err
	}
	if p.config.Bootstrap.Client == nil {
		p.config.Bootstrap.Client = p.client
	}
	return nil
}

// connectGardener makes the clients that Gardener's components need.
func (p *preparation) connectGardener(ctx context.Context) (err error) {
	if p.garden, err = p.source.garden(ctx); err != nil {
		return err
	}
	// Gardener asks for the server's version without a context.
	cluster := p.unthrottled()
	cluster.Timeout = cmp.Or(cluster.Timeout, 30*time.Second)
	p.clients, err = kubernetes.NewWithConfig(kubernetes.WithRESTConfig(cluster),
		kubernetes.WithClientOptions(client.Options{Scheme: kubernetes.SeedScheme}), kubernetes.WithDisabledCachedClient())
	return err
}

// unthrottled returns the RESTConfig without its rate limit. The components make
// hundreds of requests, and the server has limits of its own.
func (p *preparation) unthrottled() *rest.Config {
	cluster := rest.CopyConfig(p.restConfig)
	cluster.QPS = -1
	return cluster
}

func (p *preparation) deployNamespace(ctx context.Context) error {
	return client.IgnoreAlreadyExists(p.client.Create(ctx, p.namespaceObject()))
}

// prepareInfrastructure gives the Infrastructure the SSH key, and waits until it can be deployed.
func (p *preparation) prepareInfrastructure(ctx context.Context) error {
	p.config.Infrastructure.Spec.SSHPublicKey = p.publicKey
	return p.waitForOldNamespaces(ctx)
}

// publishNetworks writes the networks that the cloud has given into the Cluster's
// Shoot, where the extensions read them.
func (p *preparation) publishNetworks(ctx context.Context) error {
	infrastructure := await.Blank(p.config.Infrastructure)
	if err := await.Get(ctx, p.client, infrastructure); err != nil {
		return err
	}
	status := infrastructure.Status
	networks := &gardencorev1beta1.NetworkingStatus{Nodes: listOf(status.NodesCIDR), EgressCIDRs: status.EgressCIDRs}
	if given := status.Networking; given != nil {
		networks.Pods, networks.Services = given.Pods, given.Services
		if len(given.Nodes) > 0 {
			networks.Nodes = given.Nodes
		}
	}

	// Start from the deployed Shoot, since the caller may have edited the Cluster that Load made.
	cluster, shoot := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: p.namespace()}}, new(gardencorev1beta1.Shoot)
	if err := await.Get(ctx, p.client, cluster); err != nil {
		return err
	}
	if err := json.Unmarshal(cluster.Spec.Shoot.Raw, shoot); err != nil {
		return fmt.Errorf("read the Shoot in %s: %w", await.Name(cluster), err)
	}
	if p.Shoot.Spec.Networking.Nodes == nil && len(networks.Nodes) > 0 {
		shoot.Spec.Networking.Nodes = &networks.Nodes[0]
	}
	shoot.Status.Networking = networks
	return extensions.SyncClusterResourceToSeed(ctx, p.client, p.namespace(), shoot, nil, nil)
}

// waitForOldNamespaces waits until the namespaces of an earlier Infrastructure are
// gone. Right after a tear-down, provider-local's namespace for machines may still
// be terminating, and provider-local would try to use it again.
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

// deployOperatingSystemConfig has the image's extension render the user data. It
// adds that and the SSH key to the Worker in the run's Config.
func (p *preparation) deployOperatingSystemConfig(ctx context.Context) error {
	secret, err := hostproof.EnsureSecret(ctx, p.client, p.namespace())
	if err != nil {
		return err
	}
	component := p.operatingSystemConfig(secretAdder{p.client, secret}, p.secrets)
	config := component.WorkerPoolNameToOperatingSystemConfigsMap()[p.firstPool().Name].Init.Object
	var since extension.Baseline
	if !p.finished {
		if err := await.Retry(ctx, component.Deploy); err != nil {
			return err
		}
		since = extension.BaselineOf(config)
	}
	if err := extension.Wait(ctx, p.client, config, since, 0); err != nil {
		return err
	}
	if config.Status.CloudConfig == nil {
		return errors.New(await.Name(config) + " is reconciled, but its extension has rendered no user data")
	}
	userData := corev1.SecretKeySelector{Key: extensionsv1alpha1.OperatingSystemConfigSecretDataKey}
	userData.Name = config.Status.CloudConfig.SecretRef.Name
	worker := &p.config.Bootstrap.Worker.Spec
	worker.SSHPublicKey = p.publicKey
	for i := range worker.Pools {
		if ref := &worker.Pools[i].UserDataSecretRef; ref.Name == "" {
			*ref = userData
		}
	}
	return hostproof.Require(ctx, p.client, p.namespace(), userData.Name, userData.Key)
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
