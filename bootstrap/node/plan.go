package node

import (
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

// wantedNode returns node as it should be, and a description of each change
// other than the addresses. All checks are made here, before the first write,
// so that a refused Node is left untouched.
func wantedNode(m bootstrap.Machine, node *corev1.Node) (wanted *corev1.Node, changes []string, err error) {
	wanted = node.DeepCopy()
	switch has := node.Spec.ProviderID; {
	case has != "" && m.ProviderID != "" && !identity.HasProviderID(m, has):
		return nil, nil, fmt.Errorf("%w: Node %s has the provider ID %q, not %q; that cannot be changed, so correct the machine or let the Node register anew",
			ErrContradiction, node.Name, has, m.ProviderID)
	case has == "" && m.ProviderID == "":
		return nil, nil, errors.New("neither it nor its Node has a provider ID, which load balancers and volumes need; give the machine one")
	case has == "" && identity.NodeProviderID(m) == "":
		return nil, nil, fmt.Errorf("the provider ID for Node %s cannot be derived from %q, and a wrong one could not be corrected; "+
			"start the kubelet with --provider-id, or leave the Node to its cloud controller", node.Name, m.ProviderID)
	case has == "":
		wanted.Spec.ProviderID = identity.NodeProviderID(m)
		changes = append(changes, fmt.Sprintf("set provider ID %q", wanted.Spec.ProviderID))
	}

	wanted.Status.Addresses, err = planAddresses(identity.Of(m), node)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: Node %s %w", ErrContradiction, node.Name, err)
	}
	if !slices.ContainsFunc(wanted.Status.Addresses, routable) {
		return nil, nil, errors.New("neither it nor its Node has an IP address that other hosts can reach; start the kubelet with --node-ip, or give the machine one")
	}

	var labelled []string
	label := func(meaning, value string, keys ...string) {
		if faults := validation.IsValidLabelValue(value); len(faults) > 0 {
			err = errors.Join(err, fmt.Errorf("its %s %q cannot be a label: %s", meaning, value, faults[0]))
		}
		if value != "" && slices.ContainsFunc(keys, func(key string) bool { return node.Labels[key] != value }) {
			labelled = append(labelled, meaning+" "+value)
			for _, key := range keys {
				metav1.SetMetaDataLabel(&wanted.ObjectMeta, key, value)
			}
		}
	}
	label("instance type", m.InstanceType, corev1.LabelInstanceTypeStable, corev1.LabelInstanceType)
	label("region", m.Region, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion)
	label("zone", m.Zone, corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone)
	if m.SelfManaged {
		label("self-managed", "true", LabelSelfManaged)
	}
	if len(labelled) > 0 {
		changes = append(changes, "labelled "+strings.Join(labelled, ", "))
	}

	if slices.ContainsFunc(node.Spec.Taints, identity.Uninitialized) {
		wanted.Spec.Taints = slices.DeleteFunc(wanted.Spec.Taints, identity.Uninitialized)
		changes = append(changes, "removed the uninitialized taint")
	}
	return wanted, changes, err
}
