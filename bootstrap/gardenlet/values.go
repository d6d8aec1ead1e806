package gardenlet

import (
	"cmp"
	"encoding/json"

	gardencorev1 "github.com/gardener/gardener/pkg/apis/core/v1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	componentconfigv1alpha1 "k8s.io/component-base/config/v1alpha1"
)

// toVirtualGarden lets the gardenlet through the network policies of a cluster
// that also hosts the garden's API server.
const toVirtualGarden = "networking.resources.gardener.cloud/to-virtual-garden-kube-apiserver-tcp-443"

// values returns the chart's values. Like Gardener, we build them from the Go
// types, so that the gardenlet's first self-upgrade finds the same
// configuration that it would write. Pass an empty token for a gardenlet that
// has its certificate.
func (r *request) values(token string, hostsGarden bool) (common.Values, error) {
	deployment, config := r.gardenlet.Spec.Deployment.DeepCopy(), r.config.DeepCopy()
	if hostsGarden {
		deployment.PodLabels = labels.Merge(labels.Set{toVirtualGarden: constants.LabelNetworkPolicyAllowed}, deployment.PodLabels)
	}
	config.LeaderElection = cmp.Or(config.LeaderElection, &componentconfigv1alpha1.LeaderElectionConfiguration{})
	config.LeaderElection.ResourceNamespace = r.namespace
	if token == "" {
		config.GardenClientConnection.BootstrapKubeconfig = nil
	}

	extra := map[string]any{"config": config}
	if overwrite := deployment.ComponentImageVectorOverwrite; overwrite != nil {
		// The chart reads this value under two names. The singular one comes from
		// the field itself, below.
		extra["componentImageVectorOverwrites"] = *overwrite
	}
	if deployment.Helm.OCIRepository != (gardencorev1.OCIRepository{}) {
		extra["selfUpgrade"] = map[string]any{
			"name": r.gardenlet.Name, "namespace": r.gardenlet.Namespace,
			"deployment": map[string]any{"helm": deployment.Helm},
		}
	}
	values := common.Values{}
	for _, part := range []any{deployment, extra} {
		data, err := json.Marshal(part)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(data, &values); err != nil {
			return nil, err
		}
	}
	delete(values, "helm")
	if token == "" {
		return values, nil
	}
	kubeconfig, err := bootstrapKubeconfig(r.garden, token)
	if err != nil {
		return nil, err
	}
	return values, unstructured.SetNestedField(values, string(kubeconfig), "config", "gardenClientConnection", "bootstrapKubeconfig", "kubeconfig")
}
