package gardenlet

import (
	"errors"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const latest = "latest"

var errLatest = errors.New(`the chart's image has the tag "latest", which need not fit the chart: set the Gardenlet's spec.deployment.image.tag to the chart's version`)

// runsLatestUnasked reports whether the Deployment has the tag "latest" only
// because that is the default, as in the chart from Gardener's source tree.
func (r *request) runsLatestUnasked(deployment *appsv1.Deployment) bool {
	if image := r.gardenlet.Spec.Deployment.Image; image != nil && (ptr.Deref(image.Tag, "") != "" || ptr.Deref(image.Ref, "") != "") {
		return false
	}
	return slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, func(c corev1.Container) bool {
		return strings.HasSuffix(c.Image, ":"+latest)
	})
}

// chartVersion returns the tag of the chart that the Gardenlet names, or "".
// Gardener releases the chart and the image under the same tag.
func (r *request) chartVersion() string {
	oci := r.gardenlet.Spec.Deployment.Helm.OCIRepository
	tag := ptr.Deref(oci.Tag, "")
	if oci.Ref != nil {
		name, _, _ := strings.Cut(path.Base(*oci.Ref), "@")
		_, tag, _ = strings.Cut(name, ":")
	}
	tag, _, _ = strings.Cut(tag, "@")
	if strings.HasPrefix(tag, "sha256:") {
		return ""
	}
	return tag
}
