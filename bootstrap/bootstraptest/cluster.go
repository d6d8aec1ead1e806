package bootstraptest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file plays the cluster that init founds, as far as package health asks it.

// ClusterFault is a way in which the new cluster does not work.
type ClusterFault string

// The faults for [Env.FailCluster].
const (
	APIServerDown     ClusterFault = "its port refuses connections"
	APIServerNotReady ClusterFault = "its /readyz fails, for lack of etcd"
	NoNode            ClusterFault = "no kubelet has registered"
	NodeNotReady      ClusterFault = "the Nodes lack a network plugin"
	PodCrashing       ClusterFault = "kube-scheduler is in CrashLoopBackOff"
)

// FailCluster gives the fault to every API server of [Machine.ServeAPI] and
// [FoundCluster], also to later ones, until heal is called.
func (e *Env) FailCluster(how ClusterFault) (heal func()) {
	if !slices.Contains([]ClusterFault{APIServerDown, APIServerNotReady, NoNode, NodeNotReady, PodCrashing}, how) {
		e.fail("the cluster cannot have the fault %q: use one of this package's constants", how)
	}
	e.clusterFaults.Store(how, true)
	return func() { e.clusterFaults.Delete(how) }
}

func (e *Env) clusterHas(how ClusterFault) bool {
	_, has := e.clusterFaults.Load(how)
	return has
}

// FoundCluster is a [Handler] that plays a successful init. It serves an API on port
// 6443, as [Machine.ServeAPI] does, and writes /etc/kubernetes/admin.conf.
func FoundCluster(_ context.Context, p *Process) int {
	p.Machine.WriteFile("/etc/kubernetes/admin.conf", p.Machine.ServeAPI(6443, nil), 0o600)
	return 0
}

// Join gives the machine a Node in the new cluster. Call it in the [Handler] that plays
// a program such as kubeadm join.
func (m *Machine) Join() { m.joined.Store(true) }

// refuses reports whether an API server that is down has the port.
func (m *Machine) refuses(port int) bool {
	_, isAPI := m.apiPorts.Load(port)
	return isAPI && m.env.clusterHas(APIServerDown)
}

func (e *Env) serveCluster(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case "/readyz":
		w.Header().Set("Content-Type", "text/plain")
		if e.clusterHas(APIServerNotReady) {
			http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld\nreadyz check failed", http.StatusInternalServerError)
		} else {
			_, _ = io.WriteString(w, "ok")
		}
	case "/api/v1/nodes":
		_ = json.NewEncoder(w).Encode(corev1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}, Items: e.nodes()})
	case "/api/v1/namespaces/kube-system/pods":
		_ = json.NewEncoder(w).Encode(corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: e.staticPods()})
	default:
		http.NotFound(w, r)
	}
}

// nodes returns a Node for each machine that has joined.
func (e *Env) nodes() (nodes []corev1.Node) {
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue}
	if e.clusterHas(NodeNotReady) {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "KubeletNotReady", "no network plugin is installed"
	}
	for _, m := range e.Machines() {
		if m.joined.Load() && !e.clusterHas(NoNode) {
			nodes = append(nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.hostname}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{ready}}})
		}
	}
	return nodes
}

func (e *Env) staticPods() (pods []corev1.Pod) {
	for _, m := range e.Machines() {
		if !m.servesAPI.Load() || e.clusterHas(NoNode) {
			continue
		}
		for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
			ready, container := corev1.ConditionTrue, corev1.ContainerStatus{Name: name, Ready: true}
			if name == "kube-scheduler" && e.clusterHas(PodCrashing) {
				ready, container.Ready, container.RestartCount = corev1.ConditionFalse, false, 5
				container.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
			}
			pods = append(pods, corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name + "-" + m.hostname, Annotations: map[string]string{corev1.MirrorPodAnnotationKey: name}},
				Spec:       corev1.PodSpec{NodeName: m.hostname},
				Status: corev1.PodStatus{
					Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}, ContainerStatuses: []corev1.ContainerStatus{container},
				},
			})
		}
	}
	return pods
}
