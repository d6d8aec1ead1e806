package node

import (
	"cmp"
	"errors"
	"fmt"
	"path"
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

// label is a value, what it means, and the stable and beta keys that hold it.
type label struct {
	meaning, value string
	keys           []string
}

// nodeProviderID returns m's provider ID in the form that its cloud controller
// would write, or "" if that is not known. On these clouds the Machine has
// another form, and a Node's provider ID can never be corrected.
func nodeProviderID(m bootstrap.Machine) string {
	cloud, rest, _ := strings.Cut(m.ProviderID, ":///")
	switch {
	case m.SelfManaged:
	case cloud == "gce":
		return "gce://" + rest
	case cloud == "openstack":
		return "openstack:///" + path.Base(rest)
	case cloud == "aws" && m.Zone != "":
		return "aws:///" + m.Zone + "/" + path.Base(rest)
	case cloud == "aws", cloud == "azure" && !strings.HasPrefix(rest, "subscriptions/"):
		return "" // it needs the zone, or the subscription and resource group
	}
	return m.ProviderID
}

// namesMachine reports whether providerID is m's. For a Worker's machine any
// form counts; all of them end in the name or ID of the VM.
func namesMachine(providerID string, m bootstrap.Machine) bool {
	if m.SelfManaged || providerID == "" || m.ProviderID == "" {
		return providerID != "" && providerID == m.ProviderID
	}
	return strings.EqualFold(path.Base(providerID), path.Base(m.ProviderID))
}

// makePlan makes all checks, so that none fails between two writes.
func makePlan(m bootstrap.Machine, node *corev1.Node) (plan, error) {
	p := plan{providerID: cmp.Or(node.Spec.ProviderID, nodeProviderID(m))}
	switch has := node.Spec.ProviderID; {
	case has != "" && m.ProviderID != "" && !namesMachine(has, m):
		return plan{}, fmt.Errorf("%w: Node %s has the provider ID %q, not %q; that cannot be changed, so correct the machine or let the Node register anew",
			ErrContradiction, node.Name, has, m.ProviderID)
	case has == "" && m.ProviderID == "":
		return plan{}, errors.New("neither it nor its Node has a provider ID, which load balancers and volumes need; give the machine one")
	}

	var err error
	p.addresses, err = planAddresses(identity.Of(m), node)
	if err != nil {
		return plan{}, fmt.Errorf("%w: Node %s %w", ErrContradiction, node.Name, err)
	}
	if !slices.ContainsFunc(p.addresses, routable) {
		return plan{}, errors.New("neither it nor its Node has an IP address that other hosts can reach; start the kubelet with --node-ip, or give the machine one")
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
			return plan{}, fmt.Errorf("its %s %q cannot be a label: %s", l.meaning, l.value, faults[0])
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
			labelled = append(labelled, l.meaning+" "+l.value)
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
