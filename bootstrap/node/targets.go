package node

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

const taintScaleDown = "ToBeDeletedByClusterAutoscaler"

// Target is a Node as a load balancer needs it.
type Target struct {
	// Node is its name.
	Node string `json:"node"`
	// ProviderID and IP are never empty.
	ProviderID string     `json:"providerID"`
	IP         netip.Addr `json:"ip"`
	// SelfManaged says that it has [LabelSelfManaged]. The cloud does not know
	// such a server, so add it by its IP.
	SelfManaged bool `json:"selfManaged"`
}

// String returns the node, the provider ID and the IP, with spaces between.
func (t Target) String() string {
	return fmt.Sprintf("%s %s %s", t.Node, safetext.Word(t.ProviderID), t.IP)
}

// TargetOptions chooses each target's IP. The zero value takes a Node's first
// InternalIP, or else its first ExternalIP.
type TargetOptions struct {
	// Type is corev1.NodeInternalIP or corev1.NodeExternalIP. Empty: either.
	Type corev1.NodeAddressType
	// Family is corev1.IPv4Protocol or corev1.IPv6Protocol. Empty: either.
	Family corev1.IPFamily
}

// Targets lists the Nodes that a load balancer should send traffic to, sorted
// by name. It reads nothing but the Nodes.
//
// Like Kubernetes' service controller, it leaves out a Node that is being
// deleted or scaled down or is labelled
// node.kubernetes.io/exclude-from-external-load-balancers. It keeps one that is
// cordoned or not ready, since the load balancer's health checks handle those.
// It also leaves out a Node that is not initialised or has no IP that fits the
// options. Each reason is logged, and [TargetOptions.Exclusion] returns it.
func Targets(ctx context.Context, c client.Reader, o TargetOptions) ([]Target, error) {
	switch {
	case c == nil:
		return nil, fmt.Errorf("list the targets: %w", errNoClient)
	case o.Type != "" && !isIP(o.Type):
		return nil, fmt.Errorf("list the targets: the type %q is neither InternalIP nor ExternalIP", o.Type)
	case o.Family != "" && o.Family != corev1.IPv4Protocol && o.Family != corev1.IPv6Protocol:
		return nil, fmt.Errorf("list the targets: the family %q is neither IPv4 nor IPv6", o.Family)
	}
	var nodes corev1.NodeList
	if err := await.List(ctx, c, &nodes); err != nil {
		return nil, err
	}
	var targets []Target
	for i := range nodes.Items {
		node := &nodes.Items[i]
		if reason := o.Exclusion(node); reason != "" {
			logr.FromContextOrDiscard(ctx).Info("Node is no load balancer target", "node", node.Name, "reason", reason)
			continue
		}
		ip := o.choose(node.Status.Addresses)
		targets = append(targets, Target{Node: node.Name, ProviderID: node.Spec.ProviderID, IP: ip, SelfManaged: node.Labels[LabelSelfManaged] == "true"})
	}
	slices.SortFunc(targets, func(a, b Target) int { return cmp.Compare(a.Node, b.Node) })
	return targets, nil
}

func (o TargetOptions) choose(addresses []corev1.NodeAddress) netip.Addr {
	for _, t := range []corev1.NodeAddressType{cmp.Or(o.Type, corev1.NodeInternalIP), cmp.Or(o.Type, corev1.NodeExternalIP)} {
		for _, a := range addresses {
			if ip, ok := identity.ParseIP(a.Address); ok && a.Type == t && (o.Family == "" || ip.Is4() == (o.Family == corev1.IPv4Protocol)) {
				return ip
			}
		}
	}
	return netip.Addr{}
}

// Exclusion says why [Targets] leaves node out. It returns "" for a target.
func (o TargetOptions) Exclusion(node *corev1.Node) string {
	value, labelled := node.Labels[corev1.LabelNodeExcludeBalancers]
	excluded, err := strconv.ParseBool(value) // kubeadm leaves the value empty
	switch {
	case labelled && (excluded || err != nil):
		return "it is labelled " + corev1.LabelNodeExcludeBalancers
	case node.DeletionTimestamp != nil, slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == taintScaleDown }):
		return "it is being removed"
	case node.Spec.ProviderID == "", slices.ContainsFunc(node.Spec.Taints, identity.Uninitialized):
		return "it is not initialized"
	case !o.choose(node.Status.Addresses).IsValid():
		return "it has no IP of the wanted type and family"
	}
	return ""
}
