package node

import (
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

// wantedNode returns node as it should be, and in words what differs, apart from
// the addresses. It makes all checks, so that none fails between two writes.
func wantedNode(m bootstrap.Machine, node *corev1.Node) (wanted *corev1.Node, changes []string, err error) {
	wanted = node.DeepCopy()
	switch has := node.Spec.ProviderID; {
	case has != "" && m.ProviderID != "" && !namesMachine(has, m):
		return nil, nil, fmt.Errorf("%w: Node %s has the provider ID %q, not %q; that cannot be changed, so correct the machine or let the Node register anew",
			ErrContradiction, node.Name, has, m.ProviderID)
	case has == "" && m.ProviderID == "":
		return nil, nil, errors.New("neither it nor its Node has a provider ID, which load balancers and volumes need; give the machine one")
	case has == "" && nodeProviderID(m) != "":
		wanted.Spec.ProviderID = nodeProviderID(m)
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
