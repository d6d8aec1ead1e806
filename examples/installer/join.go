package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
	"github.com/gardenboot/gardenboot/bootstrap/node"
	"github.com/gardenboot/gardenboot/flow"
)

// joiner lets self-managed machines join the new cluster. No cloud controller
// knows them, so we check their kubelets' certificate requests against the
// inventory.
type joiner struct {
	*installer
	machines  []bootstrap.Machine
	decisions []csr.Decision
	nodes     []node.Result
}

// addTo adds the steps, if there is a machine to join, and returns their IDs.
func (j *joiner) addTo(g *flow.Graph, after flow.ID) (ids []flow.ID) {
	if len(j.machines) == 0 {
		return nil
	}
	var names []string
	for _, m := range j.machines {
		names = append(names, m.Name)
	}
	approval := csr.Options{Connector: j.conn, Observer: func(d csr.Decision) { j.decisions = append(j.decisions, d) }}

	// All four run at once. A kubelet needs a client certificate to register its
	// Node, and that Node's addresses to ask for a serving certificate.
	for _, task := range []flow.Task{
		{Name: "Start kube-controller-manager", Run: j.startSigner},
		{Name: "Give self-managed machines a bootstrap token", Run: j.invite},
		csr.Task(j.cluster, approval, names...),
		{Name: "Initialize their Nodes", Run: j.initialize},
	} {
		task.After, task.Timeout = []flow.ID{after}, 2*time.Minute
		ids = append(ids, g.Add(task))
	}
	return ids
}

func (j *joiner) report(out io.Writer) {
	for _, result := range j.nodes {
		fmt.Fprintln(out, result)
	}
	for _, decision := range j.decisions {
		fmt.Fprintln(out, "Certificate", decision)
	}
}

// cluster returns a client for the new cluster, through the tunnel.
func (j *joiner) cluster(ctx context.Context) (client.Client, error) {
	config, err := j.restConfig(ctx)
	if err != nil {
		return nil, err
	}
	return client.NewWithWatch(config, client.Options{})
}

func (j *joiner) startSigner(ctx context.Context) error {
	host, err := j.conn.Connect(ctx, j.first())
	if err != nil {
		return err
	}
	_, err = host.Sudo().Command("sh", manifestsDir+"/kube-controller-manager.sh").Detach(ctx, "kube-controller-manager")
	return err
}

// initialize does the same as node.Task, but keeps the results for the report.
func (j *joiner) initialize(ctx context.Context) error {
	c, err := j.cluster(ctx)
	if err != nil {
		return err
	}
	j.nodes, err = node.Wait(ctx, c, j.machines)
	return err
}

// invite puts a kubeconfig with a new token where a kubelet looks for it. A real
// installer would then start the kubelet; in the demo a stand-in takes the file.
func (j *joiner) invite(ctx context.Context) error {
	config, err := j.restConfig(ctx)
	if err != nil {
		return err
	}
	token, err := j.createToken(ctx)
	if err != nil {
		return err
	}
	kubeconfig, err := token.Kubeconfig(config)
	if err != nil {
		return err
	}
	for _, m := range j.machines {
		host, err := j.conn.Connect(ctx, m.Name)
		if err != nil {
			return err
		}
		if err := host.Sudo().WriteFile(ctx, "/etc/kubernetes/bootstrap-kubelet.conf", bytes.NewReader(kubeconfig), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// createToken makes a bootstrap token that is valid for an hour, and allows it
// to request certificates.
func (j *joiner) createToken(ctx context.Context) (node.JoinToken, error) {
	c, err := j.cluster(ctx)
	if err != nil {
		return node.JoinToken{}, err
	}
	if err := c.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "installer:bootstrappers"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:node-bootstrapper"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:bootstrappers"}},
	}); client.IgnoreAlreadyExists(err) != nil {
		return node.JoinToken{}, err
	}
	return node.NewJoinToken(ctx, c, time.Hour)
}
