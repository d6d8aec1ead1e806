package cloud

import (
	"encoding/json"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/runtime"
)

// GardenerVersion is the release of Gardener, and so of gardenadm, that we know.
const GardenerVersion = "v1.155.2"

// Takeover says what happens in the cloud when gardenadm init takes a Shoot over.
// We make the Infrastructure in a namespace that is named like the Shoot's technical
// ID, and init restores it in kube-system. The extensions name what they make after
// the namespace, so they rename it or make it again.
type Takeover struct {
	// Damage says how init breaks the Shoot's network. Empty: it does not.
	Damage string
	// SafeWith is the field of the infrastructureConfig that prevents the Damage.
	// Remedy says what to put there.
	SafeWith Field
	Remedy   string

	// LastBastion says that no Bastion can be made afterwards, unless the
	// infrastructureConfig has the field OwnNetwork.
	LastBastion bool
	OwnNetwork  Field

	// UIDInHash is the field of a pool's providerConfig with which the Shoot's UID
	// enters the pool's hash. Under another UID, init replaces that pool's machines.
	UIDInHash Field

	// LeftBehind is what init makes in the cloud, and a tear-down cannot delete.
	LeftBehind string

	// ChartNeedsFlag says that the extension's chart reads the value
	// gardener.selfHostedShootCluster, which Gardener's installer does not set.
	// Without it, the extension's webhooks for a Shoot miss its own cluster.
	ChartNeedsFlag bool
}

// DeadEnd is an error of an extension that waiting does not cure, although it has
// no error code that says so.
type DeadEnd struct {
	// Text is a part of the error's description. Empty: there is no such error.
	Text string
	// Cause explains it.
	Cause string
}

// Matches reports whether description is that error's.
func (d DeadEnd) Matches(description string) bool {
	return d.Text != "" && strings.Contains(description, d.Text)
}

// Field is a path in a provider's config, such as "networks.id". In a list it
// follows the first item.
type Field string

// SetIn reports whether config, which may be nil, has a value for the field.
func (f Field) SetIn(config *runtime.RawExtension) bool {
	if f == "" || config == nil {
		return false
	}
	var value any
	if text, err := config.MarshalJSON(); err != nil || json.Unmarshal(text, &value) != nil {
		return false
	}
	for name := range strings.SplitSeq(string(f), ".") {
		if list, _ := value.([]any); len(list) > 0 {
			value = list[0]
		}
		fields, _ := value.(map[string]any)
		value = fields[name]
	}
	return value != nil && value != ""
}

// SetInAnyPool reports whether the provider config of one of worker's pools has the field.
func (f Field) SetInAnyPool(worker *extensionsv1alpha1.Worker) bool {
	return slices.ContainsFunc(worker.Spec.Pools, func(pool extensionsv1alpha1.WorkerPool) bool { return f.SetIn(pool.ProviderConfig) })
}
