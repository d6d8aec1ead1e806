package shoot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	druidcrds "github.com/gardener/etcd-druid/api/core/v1alpha1/crds"
	"github.com/gardener/gardener/pkg/component"
	"github.com/gardener/gardener/pkg/component/autoscaling/vpa"
	"github.com/gardener/gardener/pkg/component/crddeployer"
	extensioncrds "github.com/gardener/gardener/pkg/component/extensions/crds"
	"github.com/gardener/gardener/pkg/component/nodemanagement/machinecontrollermanager"
	"github.com/gardener/gardener/pkg/component/observability/logging/fluentoperator"
	"github.com/gardener/gardener/pkg/component/observability/monitoring/prometheusoperator"
	"github.com/gardener/gardener/pkg/controllerutils"
	"github.com/gardener/gardener/pkg/utils/kubernetes/health"
	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

type crd = *apiextensionsv1.CustomResourceDefinition

// deployCRDs installs the kinds that gardener-resource-manager,
// machine-controller-manager and our own tasks use.
func (p *preparation) deployCRDs(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		crds, err := crdsOf(ctx, allExtensionCRDs, machinecontrollermanager.NewCRD, vpaCRDs)
		if err != nil {
			return err
		}
		return p.establish(ctx, crds)
	})
	// Parsing these takes a second, which the API server can spend on the others.
	group.Go(func() (err error) {
		if p.prometheusCRDs, err = crdsOf(ctx, prometheusoperator.NewCRDs); err != nil {
			return err
		}
		return p.establish(ctx, slices.DeleteFunc(slices.Clone(p.prometheusCRDs), onlyForCharts))
	})
	return group.Wait()
}

// deployChartCRDs installs the kinds that only the extensions' charts and webhooks use.
func (p *preparation) deployChartCRDs(ctx context.Context) error {
	crds, err := crdsOf(ctx, fluentoperator.NewCRDs, p.etcdCRDs)
	if err != nil {
		return err
	}
	for _, definition := range p.prometheusCRDs {
		if onlyForCharts(definition) {
			crds = append(crds, definition)
		}
	}
	return p.establish(ctx, crds)
}

// onlyForCharts reports whether Gardener's own components do without this CRD of Prometheus.
func onlyForCharts(definition crd) bool {
	return !slices.Contains([]string{"ServiceMonitor", "PrometheusRule"}, definition.Spec.Names.Kind)
}

// needsOperator reports whether the CRD describes a monitoring or logging server.
// A bootstrap cluster has no operator that would run one, but an extension with a
// webhook for such a kind does not start without the CRD.
func needsOperator(definition crd) bool {
	servers := []string{"Prometheus", "PrometheusAgent", "Alertmanager", "AlertmanagerConfig", "ThanosRuler", "FluentBit", "Collector"}
	return slices.Contains(servers, definition.Spec.Names.Kind)
}

func allExtensionCRDs(c client.Client) (component.DeployWaiter, error) {
	return extensioncrds.NewCRD(c, true, true)
}

func vpaCRDs(c client.Client) (component.DeployWaiter, error) { return vpa.NewCRD(c, nil) }

func (p *preparation) etcdCRDs(c client.Client) (component.DeployWaiter, error) {
	crds, err := druidcrds.GetAll(p.clients.Version())
	if err != nil {
		return nil, err
	}
	return crddeployer.New(c, slices.Collect(maps.Values(crds)), true)
}

// crdsOf returns the CRDs that Gardener's components would deploy. They do not
// export them, and can only deploy all of theirs at once.
func crdsOf(ctx context.Context, components ...func(client.Client) (component.DeployWaiter, error)) ([]crd, error) {
	collector := new(crdCollector)
	for _, newComponent := range components {
		deployer, err := newComponent(collector)
		if err != nil {
			return nil, err
		}
		if err := deployer.Deploy(ctx); err != nil {
			return nil, err
		}
	}
	return collector.crds, nil
}

// crdCollector plays an empty cluster, and keeps the CRDs that are created in it.
type crdCollector struct {
	client.Client
	mu   sync.Mutex
	crds []crd
}

func (*crdCollector) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	return apierrors.NewNotFound(apiextensionsv1.Resource("customresourcedefinitions"), key.Name)
}

func (c *crdCollector) Create(_ context.Context, obj client.Object, _ ...client.CreateOption) error {
	definition, ok := obj.(crd)
	if !ok {
		return errors.New(await.Name(obj) + " is no CRD")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.crds = append(c.crds, definition)
	return nil
}

// establish creates or updates the CRDs, and waits until the API server serves them.
func (p *preparation) establish(ctx context.Context, crds []crd) error {
	flow.Status(ctx, "waiting for the API server to take the CRDs")
	group, applying := errgroup.WithContext(ctx)
	group.SetLimit(4) // all at once would keep a small server from answering any in time
	for _, wanted := range crds {
		group.Go(func() error {
			return await.Retry(applying, func(ctx context.Context) error { return p.applyCRD(ctx, wanted) })
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	// A watch of whole CRDs would begin by sending every schema in the cluster.
	names := new(metav1.PartialObjectMetadataList)
	names.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinitionList"))
	wait := await.Wait{Object: "the CRDs", Watch: []await.Source{{List: names}}}
	return await.Until(ctx, p.client, wait, func(ctx context.Context) (await.State, error) {
		for ; len(crds) > 0; crds = crds[1:] {
			current := await.Blank(crds[0])
			if err := await.Get(ctx, p.client, current); err != nil {
				return await.State{}, err
			}
			if err := health.CheckCustomResourceDefinition(current); err != nil {
				return await.State{Phase: fmt.Sprintf("the API server does not serve %s yet", current.Name), Hint: err.Error()}, nil
			}
		}
		return await.State{Done: true}, nil
	})
}

// withoutSchema returns a copy of the CRD that accepts any fields.
func withoutSchema(definition crd) crd {
	definition = definition.DeepCopy()
	for i := range definition.Spec.Versions {
		definition.Spec.Versions[i].Schema = &apiextensionsv1.CustomResourceValidation{
			OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
		}
	}
	return definition
}

func (p *preparation) applyCRD(ctx context.Context, wanted crd) error {
	if needsOperator(wanted) {
		// These few schemas would take the API server longer than all others together.
		// If the cluster has the CRD already, it keeps its own.
		return await.Explain("create", wanted, client.IgnoreAlreadyExists(p.client.Create(ctx, withoutSchema(wanted))))
	}
	current := await.Blank(wanted)
	_, err := controllerutils.GetAndCreateOrMergePatch(ctx, p.client, current, func() error {
		// The server's answer is decoded into current, so it must share nothing with wanted.
		own := wanted.DeepCopy()
		current.Labels, current.Annotations, current.Spec = own.Labels, own.Annotations, own.Spec
		return nil
	}, controllerutils.SkipEmptyPatch{})
	return await.Explain("deploy", wanted, err)
}
