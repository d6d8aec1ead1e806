package node

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
)

// plan is what a Node should have.
type plan struct {
	providerID string
	addresses  []corev1.NodeAddress
	labels     []label
}

// label is one fact, under each of the keys that state it.
type label struct {
	fact, value string
	keys        []string
}

// makePlan finds every objection, so that none comes up between two writes.
func makePlan(m bootstrap.Machine, node *corev1.Node) (plan, error) {
	p := plan{providerID: cmp.Or(m.ProviderID, node.Spec.ProviderID)}
	switch has := node.Spec.ProviderID; {
	case has != "" && has != p.providerID:
		return plan{}, fmt.Errorf("%w: Node %s has the provider ID %q, not %q; that cannot be changed, so correct the machine or let the Node register anew",
			ErrContradiction, node.Name, has, m.ProviderID)
	case p.providerID == "":
		return plan{}, errors.New("neither it nor its Node has a provider ID, which load balancers and volumes need; give the machine one")
	}

	var err error
	if p.addresses, err = planAddresses(identity.Of(m), node); err != nil {
		return plan{}, fmt.Errorf("%w: Node %s %w", ErrContradiction, node.Name, err)
	}

	p.labels = slices.DeleteFunc([]label{
		{"instance type", m.InstanceType, []string{corev1.LabelInstanceTypeStable, corev1.LabelInstanceType}},
		{"region", m.Region, []string{corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion}},
		{"zone", m.Zone, []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone}},
	}, func(l label) bool { return l.value == "" })
	if m.SelfManaged {
		p.labels = append(p.labels, label{"self-managed", "true", []string{LabelSelfManaged}})
	}
	for _, l := range p.labels {
		if faults := validation.IsValidLabelValue(l.value); len(faults) > 0 {
			return plan{}, fmt.Errorf("its %s %q cannot be a label: %s", l.fact, l.value, faults[0])
		}
	}
	return p, nil
}

// edit makes every change but the addresses, and says what they were.
func (p plan) edit(node *corev1.Node) (changes []string) {
	if node.Spec.ProviderID != p.providerID {
		node.Spec.ProviderID = p.providerID
		changes = append(changes, fmt.Sprintf("set provider ID %q", p.providerID))
	}
	var labelled []string
	for _, l := range p.labels {
		if slices.ContainsFunc(l.keys, func(key string) bool { return node.Labels[key] != l.value }) {
			labelled = append(labelled, l.fact+" "+l.value)
		}
		for _, key := range l.keys {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, l.value)
		}
	}
	if len(labelled) > 0 {
		changes = append(changes, "labelled "+strings.Join(labelled, ", "))
	}
	if slices.ContainsFunc(node.Spec.Taints, identity.Uninitialized) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, identity.Uninitialized)
		changes = append(changes, "removed the uninitialized taint")
	}
	return changes
}
