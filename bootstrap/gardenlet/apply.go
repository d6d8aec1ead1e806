package gardenlet

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"helm.sh/helm/v4/pkg/chart/common"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

const fieldManager = "gardenboot"

// objects renders the chart. If the image would have the tag "latest" only by
// default, it renders again with the chart's version as the tag.
func (r *request) objects(ctx context.Context, token string, f findings) ([]*unstructured.Unstructured, error) {
	values, err := r.values(token, f.hostsGarden)
	if err != nil {
		return nil, fmt.Errorf("make the chart's values: %w", err)
	}
	objects, err := r.render(ctx, f.kubernetes, values)
	if !errors.Is(err, errLatest) || r.chartVersion() == "" {
		return objects, err
	}
	if err := unstructured.SetNestedField(values, r.chartVersion(), "image", "tag"); err != nil {
		return nil, fmt.Errorf("make the chart's values: %w", err)
	}
	return r.render(ctx, f.kubernetes, values)
}

// render returns the chart's objects with the Deployment last. That way the
// gardenlet cannot start, and begin to manage itself, before everything that it
// needs is there.
func (r *request) render(ctx context.Context, kubernetes string, values common.Values) ([]*unstructured.Unstructured, error) {
	objects, err := r.chart.render(ctx, r.namespace, kubernetes, values)
	if err != nil {
		return nil, fmt.Errorf("render the chart: %w", err)
	}
	at := slices.IndexFunc(objects, func(obj *unstructured.Unstructured) bool {
		return obj.GetKind() == "Deployment" && obj.GetName() == constants.DeploymentNameGardenlet &&
			(obj.GetNamespace() == "" || obj.GetNamespace() == r.namespace)
	})
	if at < 0 {
		return nil, fmt.Errorf("the chart makes no %s: is it Gardener's gardenlet chart?", await.Name(deploymentIn(r.namespace)))
	}
	last, deployment := objects[at], &appsv1.Deployment{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(last.Object, deployment); err != nil {
		return nil, fmt.Errorf("render the chart: its Deployment: %w", err)
	}
	if r.runsLatestUnasked(deployment) {
		return nil, errLatest
	}
	last.SetAnnotations(labels.Merge(deployment.Annotations, labels.Set{annotationFormat: currentFormat, annotationImages: imagesOf(deployment)}))
	return append(slices.Delete(objects, at, at+1), last), nil
}

// applyAll creates the namespace and applies the objects in order. It keeps
// token out of what it reports.
func applyAll(ctx context.Context, target client.Client, namespace string, objects []*unstructured.Unstructured, token string) error {
	err := await.Retry(ctx, func(ctx context.Context) error {
		obj := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
		if exists, err := find(ctx, target, obj); exists || err != nil {
			return err
		}
		obj.Labels = map[string]string{constants.GardenRole: constants.GardenRoleGarden}
		return await.Explain("create", obj, target.Create(ctx, obj))
	})
	if err != nil {
		return err
	}
	for i, obj := range objects {
		flow.Status(ctx, fmt.Sprintf("applying %d of %d: %s %s", i+1, len(objects), obj.GetKind(), obj.GetName()))
		err := await.Retry(ctx, func(ctx context.Context) error {
			return hide(token, apply(ctx, target, namespace, obj.DeepCopy()))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func apply(ctx context.Context, target client.Client, namespace string, obj *unstructured.Unstructured) error {
	namespaced, err := target.IsObjectNamespaced(obj)
	if namespaced && obj.GetNamespace() == "" {
		obj.SetNamespace(namespace)
	}
	send := func() error {
		return target.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj), client.FieldOwner(fieldManager), client.ForceOwnership)
	}
	if err == nil {
		err = send()
	}
	// A rerun may bring a corrected Gardenlet, but the ConfigMap for
	// self-upgrades is immutable and has a fixed name. So delete it and create it
	// again.
	if obj.GetKind() == "ConfigMap" && obj.Object["immutable"] == true && apierrors.IsInvalid(err) &&
		apierrors.HasStatusCause(err, metav1.CauseTypeForbidden) {
		err = client.IgnoreNotFound(target.Delete(ctx, obj.DeepCopy()))
		if err == nil {
			err = send()
		}
	}
	if err == nil {
		return nil
	}
	name := obj.GetName()
	if namespaced {
		name = obj.GetNamespace() + "/" + name
	}
	return &await.RequestError{Verb: "apply", Object: obj.GetKind() + " " + name, Err: err}
}
