package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
	"github.com/gardenboot/gardenboot/internal/await"
)

// LabelSelfManaged has the value "true" on the Node of a self-managed machine.
const LabelSelfManaged = "gardenboot/self-managed"

// conflictRetries is how often a write is retried after a conflict.
const conflictRetries = 20

var (
	// ErrNotRegistered says that the machine has no Node yet.
	ErrNotRegistered = errors.New("no Node has registered")
	// ErrContradiction says that a Node's name, addresses or provider ID do not
	// fit the machine. The error says which, and the Node was left as it was.
	ErrContradiction = errors.New("the Node contradicts the machine")

	errNoClient = errors.New("the client is nil")
)

// Result says what was done for one machine.
type Result struct {
	// Machine and Node are their names.
	Machine string `json:"machine"`
	Node    string `json:"node"`
	// Changes describes what was written. Empty: the Node was up to date.
	Changes []string `json:"changes,omitempty"`
}

// String returns one line for people to read.
func (r Result) String() string {
	if len(r.Changes) == 0 {
		return fmt.Sprintf("Node %s of machine %s is up to date", r.Node, r.Machine)
	}
	return fmt.Sprintf("Node %s of machine %s: %s", r.Node, r.Machine, strings.Join(r.Changes, "; "))
}

// Initialize gives m's Node its addresses, its provider ID, and the stable and
// beta labels for instance type, region and zone. A self-managed machine's Node
// also gets [LabelSelfManaged]. The last write removes the taint
// node.cloudprovider.kubernetes.io/uninitialized. Where a field of m is empty,
// the Node keeps its value. Initialize is safe to repeat, and writes nothing to
// a Node that is up to date.
//
// For a Worker's machine, the provider ID is written in the form that the
// cloud's own controller uses. We cannot derive that form on Azure, on AWS
// without a zone, or for a provider that we do not know. A Node without a
// provider ID is then refused, and keeps its taint.
//
// m's Node is the one whose name is a Hostname or InternalDNS address of m. For
// a self-managed machine with neither, it is the one with m's name.
//
// The error is a [*bootstrap.MachineError]; see [ErrNotRegistered] and
// [ErrContradiction]. Initialize also fails if neither m nor the Node has a
// provider ID, or neither has an IP address that other hosts can reach. After
// an error, the Result lists what had been written by then.
func Initialize(ctx context.Context, c client.Client, m bootstrap.Machine) (Result, error) {
	result, err := Result{Machine: m.Name}, errNoClient
	if c != nil {
		var nodes corev1.NodeList
		err = await.List(ctx, c, &nodes)
		if err == nil {
			err = initialize(ctx, c, m, &nodes, &result)
		}
	}
	if err != nil {
		return result, &bootstrap.MachineError{Machine: m.Name, Err: err}
	}
	return result, nil
}

// initialize does the work of Initialize on Nodes that are already listed. It
// updates nodes with what it writes and rereads, so that the caller can use the
// list for the next machine.
func initialize(ctx context.Context, c client.Client, m bootstrap.Machine, nodes *corev1.NodeList, result *Result) error {
	for attempt := 0; ; attempt++ {
		node, err := find(m, nodes.Items)
		if err != nil {
			return err
		}
		result.Node = node.Name
		err = apply(ctx, c, m, node, result)
		if attempt == conflictRetries || !apierrors.IsConflict(err) && !await.Absent(err) {
			return err
		}
		var fresh corev1.NodeList
		if err := await.List(ctx, c, &fresh); err != nil {
			return err
		}
		*nodes = fresh
	}
}

func find(m bootstrap.Machine, nodes []corev1.Node) (*corev1.Node, error) {
	names := identity.Of(m).NodeNames
	if len(names) == 0 {
		return nil, errors.New("it has neither a Hostname nor an InternalDNS address, so its Node's name is unknown")
	}
	var named, holder *corev1.Node
	for i := range nodes {
		switch node := &nodes[i]; {
		case slices.Contains(names, node.Name) && named != nil:
			return nil, fmt.Errorf("%w: both %s and %s are named like it; delete the stale Node", ErrContradiction, named.Name, node.Name)
		case slices.Contains(names, node.Name):
			named = node
		case identity.HasProviderID(m, node.Spec.ProviderID):
			holder = node
		}
	}
	switch {
	case holder != nil:
		return nil, fmt.Errorf("%w: Node %s has its provider ID %q, but is not named %s; correct the machine, or delete that Node if it is stale",
			ErrContradiction, holder.Name, m.ProviderID, strings.Join(names, " or "))
	case named == nil:
		return nil, fmt.Errorf("%w as %s", ErrNotRegistered, strings.Join(names, " or "))
	}
	return named, nil
}

// apply updates the Node, and fails with a conflict if that has changed since
// it was read. It uses JSON merge patches: a strategic merge patch identifies
// addresses by their type, and would mix up two of the same type.
func apply(ctx context.Context, c client.Client, m bootstrap.Machine, node *corev1.Node, result *Result) error {
	wanted, changes, err := wantedNode(m, node)
	if err != nil {
		return err
	}
	if !slices.Equal(wanted.Status.Addresses, node.Status.Addresses) {
		changed := node.DeepCopy()
		changed.Status.Addresses = wanted.Status.Addresses
		if err := c.Status().Patch(ctx, changed, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{})); err != nil {
			return await.Explain("patch the status of", node, err)
		}
		*node = *changed
		result.Changes = append(result.Changes, "set addresses "+describe(wanted.Status.Addresses))
	}
	if len(changes) == 0 {
		return nil
	}
	changed := node.DeepCopy()
	changed.Labels, changed.Spec = wanted.Labels, wanted.Spec
	if err := await.Patch(ctx, c, changed, node); err != nil {
		return err
	}
	*node = *changed
	result.Changes = append(result.Changes, changes...)
	return nil
}
