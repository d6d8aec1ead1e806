package gardenlet

import (
	"context"
	"errors"
	"fmt"
	"strings"

	configv1alpha1 "github.com/gardener/gardener/pkg/apis/config/gardenlet/v1alpha1"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	operatorv1alpha1 "github.com/gardener/gardener/pkg/apis/operator/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// The annotations that we write on the Deployment. Later releases must be able
// to read them.
const (
	annotationFormat = extension.FormatAnnotation
	currentFormat    = "1"
	// annotationImages holds the images that we deployed. If the Deployment has
	// other images by now, it was upgraded, and a rerun must not undo that.
	annotationImages = "gardenboot/images"
)

// ErrWrongTarget says that the target cluster runs the gardenlet of another
// Seed, or that the Seed is registered and its gardenlet is not in the target
// cluster. Nothing was written.
var ErrWrongTarget = errors.New("is the target the right cluster?")

// findings are what the target cluster holds.
type findings struct {
	deployed    bool   // there is a gardenlet Deployment
	ours        bool   // Deploy made it, and its images have not changed since
	certified   bool   // the gardenlet has traded its token for a certificate
	hostsGarden bool   // the garden's API server runs in this cluster too
	kubernetes  string // the cluster's version
}

// settled reports whether there is a gardenlet that is not ours to change.
func (f findings) settled() bool { return f.deployed && (f.certified || !f.ours) }

func (r *request) inspectTarget(ctx context.Context, target *cluster) (f findings, err error) {
	deployment := deploymentIn(r.namespace)
	if f.deployed, err = find(ctx, target, deployment); err != nil {
		return f, err
	}
	credentials := r.config.GardenClientConnection.KubeconfigSecret
	if f.deployed {
		if deployment.DeletionTimestamp != nil {
			return f, fmt.Errorf("%s is being deleted: run again when it is gone", await.Name(deployment))
		}
		running, err := configurationOf(ctx, target, deployment)
		if err != nil {
			return f, err
		}
		if seed := running.SeedConfig; seed != nil && seed.Name != r.gardenlet.Name {
			return f, fmt.Errorf("%s serves the Seed %q: %w", await.Name(deployment), seed.Name, ErrWrongTarget)
		}
		if connection := running.GardenClientConnection; connection != nil && connection.KubeconfigSecret != nil {
			credentials = connection.KubeconfigSecret
		}
		f.ours = deployment.Annotations[annotationFormat] == currentFormat && deployment.Annotations[annotationImages] == imagesOf(deployment)
	}
	f.certified, err = find(ctx, target, secretAt(credentials.Namespace, credentials.Name))
	if err != nil || f.settled() {
		return f, err
	}

	gardens := &operatorv1alpha1.GardenList{}
	if err := await.List(ctx, target, gardens, client.Limit(1)); err != nil && !await.KindMissing(err) {
		return f, err
	}
	f.hostsGarden = len(gardens.Items) > 0
	f.kubernetes, err = target.version()
	return f, err
}

// configurationOf returns the configuration of the Deployment's gardenlet. It
// is empty if the Deployment does not mount it the way that the chart does.
func configurationOf(ctx context.Context, target client.Reader, deployment *appsv1.Deployment) (*configv1alpha1.GardenletConfiguration, error) {
	config := &configv1alpha1.GardenletConfiguration{}
	for _, volume := range deployment.Spec.Template.Spec.Volumes {
		if volume.Name != "gardenlet-config" || volume.ConfigMap == nil {
			continue
		}
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: deployment.Namespace, Name: volume.ConfigMap.Name}}
		if _, err := find(ctx, target, configMap); err != nil {
			return nil, err
		}
		if err := yaml.Unmarshal([]byte(configMap.Data["config.yaml"]), config); err != nil {
			return nil, fmt.Errorf("cannot tell which Seed %s serves: config.yaml in %s: %w", await.Name(deployment), await.Name(configMap), err)
		}
	}
	return config, nil
}

// inspectGarden refuses a deployment that would give a Seed a second gardenlet,
// or whose backup Secret is missing.
func (r *request) inspectGarden(ctx context.Context, garden client.Reader, f findings) error {
	if r.config.SeedConfig == nil {
		return nil
	}
	if !f.deployed && !f.certified && r.gardenlet.Annotations[constants.GardenerOperation] != constants.OperationForceRedeploy {
		seed := &gardencorev1beta1.Seed{ObjectMeta: metav1.ObjectMeta{Name: r.gardenlet.Name}}
		if exists, err := find(ctx, garden, seed); err != nil {
			return err
		} else if exists {
			return fmt.Errorf("%s is registered, but the target has no trace of its gardenlet: %w If so, annotate the Gardenlet with %s=%s",
				await.Name(seed), ErrWrongTarget, constants.GardenerOperation, constants.OperationForceRedeploy)
		}
	}
	if backup := r.config.SeedConfig.Spec.Backup; backup != nil && backup.CredentialsRef != nil && backup.CredentialsRef.Kind == "Secret" {
		secret := secretAt(backup.CredentialsRef.Namespace, backup.CredentialsRef.Name)
		if exists, err := find(ctx, garden, secret); err != nil {
			return err
		} else if !exists {
			return fmt.Errorf("%s, which seedConfig.spec.backup.credentialsRef names, does not exist: create it first", await.Name(secret))
		}
	}
	return nil
}

func deploymentIn(namespace string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: constants.DeploymentNameGardenlet}}
}

func secretAt(namespace, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func imagesOf(deployment *appsv1.Deployment) string {
	var images []string
	for _, container := range deployment.Spec.Template.Spec.Containers {
		images = append(images, container.Image)
	}
	return strings.Join(images, ",")
}
