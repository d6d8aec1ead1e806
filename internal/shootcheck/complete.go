package shootcheck

import (
	"encoding/base64"
	"fmt"
	"slices"

	gardencorev1 "github.com/gardener/gardener/pkg/apis/core/v1"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	operatorv1alpha1 "github.com/gardener/gardener/pkg/apis/operator/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/manifest"
)

// Complete adds to objects what a cloud's extension needs, and neither Gardener nor init
// gives it in a self-hosted Shoot: keys from the CloudProfile, and a value for its chart.
// It changes their JSON, so that init gets them too, and the Object of a Secret.
func Complete(objects []manifest.Manifest) error {
	shoot, at := find(objects, func(*gardencorev1beta1.Shoot) bool { return true })
	profile, _ := find(objects, func(*gardencorev1beta1.CloudProfile) bool { return true })
	if shoot == nil || profile == nil {
		return nil
	}
	keysFor := func(*corev1.Secret) map[string]string { return nil }
	if provider := cloud.Of(profile.Spec.Type); provider.KeysFromProfile != nil && profile.Spec.ProviderConfig != nil {
		uses := slices.Concat(secretUses(objects, shoot, at), companionUses(objects))
		keysFor = func(secret *corev1.Secret) map[string]string {
			if !slices.ContainsFunc(uses, func(use secretUse) bool { return use.names(secret) && use.cloud.Type == provider.Type }) {
				return nil
			}
			return provider.KeysFromProfile(func(key string) string { return valueIn(secret, key) }, profile.Spec.ProviderConfig.Raw, shoot.Spec.Region)
		}
	}

	var faults manifest.Faults
	for i := range objects {
		var err error
		switch m := &objects[i]; obj := m.Object.(type) {
		case *corev1.Secret:
			err = addKeys(m, obj, keysFor(obj))
		case *gardencorev1.ControllerDeployment:
			if obj.Helm != nil && deploymentNeedsFlag(objects, obj.Name) {
				err = setDefault(m, true, "helm", "values", "gardener", "selfHostedShootCluster")
			}
		case *operatorv1alpha1.Extension:
			if d := obj.Spec.Deployment; d != nil && d.ExtensionDeployment != nil && needsFlag(obj.Spec.Resources) {
				err = setDefault(m, true, "spec", "deployment", "extension", "values", "gardener", "selfHostedShootCluster")
			}
		}
		if err != nil {
			faults.AddAt(objects[i].Source, fmt.Errorf("%s: %w", await.Name(objects[i].Object), err))
		}
	}
	return faults.Err()
}

// companionUses returns the Secrets that a user's own extension resources log in with.
func companionUses(objects []manifest.Manifest) (uses []secretUse) {
	worker, _ := find(objects, func(*extensionsv1alpha1.Worker) bool { return true })
	if worker == nil {
		return nil
	}
	add := func(ref corev1.SecretReference, provider cloud.Cloud) {
		uses = append(uses, secretUse{namespace: worker.Namespace, name: ref.Name, cloud: provider})
	}
	for _, m := range objects {
		switch obj := m.Object.(type) {
		case *extensionsv1alpha1.Worker:
			add(obj.Spec.SecretRef, cloud.Of(obj.Spec.Type))
		case *extensionsv1alpha1.Infrastructure:
			add(obj.Spec.SecretRef, cloud.Of(obj.Spec.Type))
		case *extensionsv1alpha1.DNSRecord:
			add(obj.Spec.SecretRef, cloud.OfDNS(obj.Spec.Type))
		}
	}
	return uses
}

func addKeys(m *manifest.Manifest, secret *corev1.Secret, keys map[string]string) error {
	for key, value := range keys {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[key] = []byte(value)
		delete(secret.StringData, key) // an empty one would win
		if err := edit(m, func(fields map[string]any) error {
			unstructured.RemoveNestedField(fields, "stringData", key)
			return unstructured.SetNestedField(fields, base64.StdEncoding.EncodeToString([]byte(value)), "data", key)
		}); err != nil {
			return err
		}
	}
	return nil
}

func deploymentNeedsFlag(objects []manifest.Manifest, name string) bool {
	registration, _ := find(objects, func(r *gardencorev1beta1.ControllerRegistration) bool {
		return r.Spec.Deployment != nil && slices.Contains(r.Spec.Deployment.DeploymentRefs, gardencorev1beta1.DeploymentRef{Name: name}) && needsFlag(r.Spec.Resources)
	})
	return registration != nil
}

// needsFlag reports whether the extension that serves these is that of a cloud with
// [cloud.Takeover.ChartNeedsFlag].
func needsFlag(resources []gardencorev1beta1.ControllerResource) bool {
	return slices.ContainsFunc(resources, func(resource gardencorev1beta1.ControllerResource) bool {
		return resource.Kind == extensionsv1alpha1.WorkerResource && cloud.Of(resource.Type).Takeover.ChartNeedsFlag
	})
}

// setDefault sets a field of a manifest, unless the user has.
func setDefault(m *manifest.Manifest, value bool, path ...string) error {
	return edit(m, func(fields map[string]any) error {
		if _, found, _ := unstructured.NestedFieldNoCopy(fields, path...); found {
			return nil
		}
		// A key without a value, as YAML allows, counts as missing.
		for i := 1; i < len(path); i++ {
			if parent, found, _ := unstructured.NestedFieldNoCopy(fields, path[:i]...); found && parent == nil {
				unstructured.RemoveNestedField(fields, path[:i]...)
			}
		}
		return unstructured.SetNestedField(fields, value, path...)
	})
}

func edit(m *manifest.Manifest, change func(fields map[string]any) error) (err error) {
	var fields map[string]any
	if err := json.Unmarshal(m.JSON, &fields); err != nil {
		return err
	}
	if fields["data"] == nil {
		delete(fields, "data")
	}
	if err := change(fields); err != nil {
		return err
	}
	m.JSON, err = json.Marshal(fields)
	return err
}
