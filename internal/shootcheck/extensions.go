package shootcheck

import (
	"encoding/json"
	"regexp"
	"slices"

	gardencorev1 "github.com/gardener/gardener/pkg/apis/core/v1"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	operatorv1alpha1 "github.com/gardener/gardener/pkg/apis/operator/v1alpha1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/ptr"

	"github.com/gardenboot/gardenboot/internal/manifest"
)

// Extension is one of a directory's extensions.
type Extension struct {
	Name string
	// Chart is the chart's address in a registry. It is empty for a chart inside the manifest.
	Chart string

	resources []gardencorev1beta1.ControllerResource
	imageTag  string
}

// Extensions returns those among objects.
func Extensions(objects []manifest.Manifest) (all []Extension) {
	for _, m := range objects {
		switch obj := m.Object.(type) {
		case *gardencorev1beta1.ControllerRegistration:
			e := Extension{Name: obj.Name, resources: obj.Spec.Resources}
			deployment, _ := find(objects, func(d *gardencorev1.ControllerDeployment) bool {
				return obj.Spec.Deployment != nil && slices.Contains(obj.Spec.Deployment.DeploymentRefs, gardencorev1beta1.DeploymentRef{Name: d.Name})
			})
			if deployment != nil && deployment.Helm != nil {
				e.setChart(deployment.Helm.OCIRepository, deployment.Helm.Values)
			}
			all = append(all, e)
		case *operatorv1alpha1.Extension:
			e := Extension{Name: obj.Name, resources: obj.Spec.Resources}
			if d := obj.Spec.Deployment; d != nil && d.ExtensionDeployment != nil && d.ExtensionDeployment.Helm != nil {
				e.setChart(d.ExtensionDeployment.Helm.OCIRepository, d.ExtensionDeployment.Values)
			}
			all = append(all, e)
		}
	}
	return all
}

func (e *Extension) setChart(chart *gardencorev1.OCIRepository, values *apiextensionsv1.JSON) {
	switch {
	case chart == nil:
	case chart.Ref != nil:
		e.Chart = *chart.Ref
	default:
		e.Chart = ptr.Deref(chart.Repository, "")
		if chart.Tag != nil {
			e.Chart += ":" + *chart.Tag
		}
		if chart.Digest != nil {
			e.Chart += "@" + *chart.Digest
		}
	}
	if values != nil {
		var known struct{ Image struct{ Tag string } }
		_ = json.Unmarshal(values.Raw, &known) // a chart may want other values
		e.imageTag = known.Image.Tag
	}
}

// release matches a version, alone or as the tag of an address. The group is its minor release.
var release = regexp.MustCompile(`(?:^|:)v?(\d+\.\d+)\.\d+(?:@|$)`)

func minorRelease(text string) string {
	if match := release.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// releaseOf returns the minor release of a provider's extension, such as "1.59", or "" if
// the directory does not tell it.
func (c *checker) releaseOf(provider string) string {
	for _, e := range Extensions(c.objects) {
		if !slices.ContainsFunc(e.resources, func(r gardencorev1beta1.ControllerResource) bool {
			return r.Type == provider && (r.Kind == "Infrastructure" || r.Kind == "BackupBucket")
		}) {
			continue
		}
		if e.imageTag != "" { // it replaces the chart's own
			return minorRelease(e.imageTag)
		}
		return minorRelease(e.Chart)
	}
	return ""
}
