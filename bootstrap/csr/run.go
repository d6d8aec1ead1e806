package csr

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

// forgottenAfter is the age at which kube-controller-manager may delete a
// signed request.
const forgottenAfter = time.Hour

// Run does what [Approve] does whenever a request changes, and every few
// seconds. When ctx ends, it returns nil. It survives a restart of the API
// server. If the client lacks a permission, it returns a
// [*bootstrap.WaitError]. So it does if [Options.Machines] fails, unless that
// is a temporary error of the cluster.
func Run(ctx context.Context, c client.Client, o Options) error {
	a, err := newApprover(c, o)
	if err != nil {
		return err
	}
	approved := 0
	err = a.until(ctx, func(ctx context.Context) (await.State, error) {
		_, decisions, err := a.pass(ctx, new(passCache))
		pending := slices.DeleteFunc(slices.Clone(decisions), func(d Decision) bool { return d.Approved })
		approved += len(decisions) - len(pending)
		return await.State{Phase: fmt.Sprintf("%d approved, %d pending", approved, len(pending))}, err
	})
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

// Wait is like [Run], but returns once each of the named machines has an
// approved request for a serving certificate. With no names it waits for all
// machines, and for at least one. A kubelet sends that request only with
// serverTLSBootstrap, and only once its Node has an IP.
//
// Wait is safe to repeat, although Kubernetes deletes signed requests after an
// hour: an initialised Node that is older than that and has no request counts
// as done.
//
// If ctx ends first, the error is a [*bootstrap.WaitError] that says why a
// request is pending.
func Wait(ctx context.Context, c client.Client, o Options, machines ...string) error {
	a, err := newApprover(c, o)
	if err != nil {
		return err
	}
	return a.until(ctx, func(ctx context.Context) (await.State, error) { return a.checkServed(ctx, machines) })
}

// Task returns [Wait] as a step of a flow, with a Timeout of 10 minutes; set
// its After. cluster is called when the step starts, so it may use what earlier
// steps made.
//
// Run it at the same time as the step that initialises the Nodes, since each
// needs the other. A kubelet needs its client certificate to register the Node,
// and the Node's addresses to ask for its serving certificate.
func Task(cluster func(context.Context) (client.Client, error), o Options, machines ...string) flow.Task {
	return flow.Task{Name: "Approve the kubelets' certificates", Timeout: 10 * time.Minute, Run: func(ctx context.Context) error {
		c, err := cluster(ctx)
		if err != nil {
			return err
		}
		return Wait(ctx, c, o, machines...)
	}}
}

func (a *approver) until(ctx context.Context, look func(context.Context) (await.State, error)) error {
	return await.Until(ctx, a.client, await.Wait{
		Object: "the kubelets' certificate requests",
		Watch:  []await.Source{{List: &certificatesv1.CertificateSigningRequestList{}}},
	}, look)
}

// checkServed makes a pass, and reports which machines still lack an approved serving request.
func (a *approver) checkServed(ctx context.Context, machines []string) (await.State, error) {
	known := new(passCache)
	requests, decisions, err := a.pass(ctx, known)
	if err == nil {
		err = known.listMachines(ctx, a.options)
	}
	if err != nil {
		return await.State{}, err
	}
	wanted := known.named(machines)
	var unserved []identity.Identity
	for _, id := range wanted {
		if served, err := a.served(ctx, id, requests); err != nil {
			return await.State{}, err
		} else if !served {
			unserved = append(unserved, id)
		}
	}
	state := await.State{
		Done:  len(wanted) > 0 && len(unserved) == 0,
		Phase: fmt.Sprintf("%d of %d machines have an approved serving request", len(wanted)-len(unserved), len(wanted)),
	}
	for _, d := range decisions {
		// Show why an awaited machine's request is pending. Failing that, show a
		// request that matches no machine: it may come from an awaited one whose
		// kubelet uses another name.
		if !d.Approved && d.Node != "" && (d.Machine == "" && state.LastError == "" || len(identity.Claimants(unserved, d.Node)) > 0) {
			state.LastError = d.String()
		}
	}
	switch {
	case len(unserved) == 0:
	case len(unserved[0].NodeNames) == 0:
		state.Hint = fmt.Sprintf("no machine %s with a Hostname or InternalDNS address is known yet", unserved[0].Machine)
	case state.LastError == "":
		state.Hint = fmt.Sprintf("machine %s has no serving request open: has its kubelet serverTLSBootstrap, has its Node an IP, and did another approver deny it?", unserved[0].Machine)
	}
	return state, nil
}

// served reports whether a machine has an approved serving request, or had one
// that Kubernetes has deleted since.
func (a *approver) served(ctx context.Context, id identity.Identity, requests []certificatesv1.CertificateSigningRequest) (bool, error) {
	asked := false
	for i := range requests {
		object := &requests[i]
		node, isNode := strings.CutPrefix(object.Spec.Username, nodeUserPrefix)
		if !isNode || object.Spec.SignerName != certificatesv1.KubeletServingSignerName || !slices.Contains(id.NodeNames, node) {
			continue
		}
		if has(object, certificatesv1.CertificateApproved) && !has(object, certificatesv1.CertificateFailed) {
			return true, nil
		}
		asked = true
	}
	if asked {
		return false, nil
	}
	for _, name := range id.NodeNames {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if found, err := await.Find(ctx, a.client, node); found || err != nil {
			created := node.CreationTimestamp
			return !created.IsZero() && time.Since(created.Time) > forgottenAfter && !slices.ContainsFunc(node.Spec.Taints, identity.Uninitialized), err
		}
	}
	return false, nil
}

// named returns the identities of the given machines, or of all if none is
// given. An unknown machine gets an identity with only its name.
func (c *passCache) named(machines []string) []identity.Identity {
	if len(machines) == 0 {
		return c.ids
	}
	ids := make([]identity.Identity, len(machines))
	for i, name := range machines {
		ids[i].Machine = name
		if at := slices.IndexFunc(c.ids, func(id identity.Identity) bool { return id.Machine == name }); at >= 0 {
			ids[i] = c.ids[at]
		}
	}
	return ids
}
