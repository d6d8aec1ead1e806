package node_test

import (
	"context"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bootstrap/node"
)

var _ = Describe("Targets", func() {
	ready := func(name string, changes ...change) *corev1.Node {
		return tainted(name, append([]change{
			providerID("id://" + name), having("ExternalIP", "203.0.113.1", "InternalIP", "192.0.2.1", "InternalIP", "2001:db8::1"),
			func(n *corev1.Node) { n.Spec.Taints = nil },
		}, changes...)...)
	}
	label := func(key, value string) change { return func(n *corev1.Node) { n.Labels[key] = value } }
	taint := func(key string) change { return func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: key}} } }
	cluster := func(nodes ...client.Object) client.Client {
		return fake.NewClientBuilder().WithObjectTracker(clienttesting.NewObjectTracker(scheme.Scheme, nil)).WithObjects(nodes...).Build()
	}

	DescribeTable("chooses the IP",
		func(ctx context.Context, o node.TargetOptions, want string) {
			targets, err := node.Targets(ctx, cluster(ready("b", having("ExternalIP", "203.0.113.2")), ready("a")), o)
			Expect(err).NotTo(HaveOccurred())
			Expect(fmt.Sprint(targets)).To(Equal(want))
		},
		Entry("internal before external", node.TargetOptions{}, "[a id://a 192.0.2.1 b id://b 203.0.113.2]"),
		Entry("internal alone", node.TargetOptions{Type: "InternalIP"}, "[a id://a 192.0.2.1]"),
		Entry("external alone", node.TargetOptions{Type: "ExternalIP"}, "[a id://a 203.0.113.1 b id://b 203.0.113.2]"),
		Entry("of one family", node.TargetOptions{Family: "IPv6"}, "[a id://a 2001:db8::1]"),
	)

	DescribeTable("counts a Node that",
		func(ctx context.Context, change change, count int) {
			Expect(node.Targets(ctx, cluster(ready("a", change)), node.TargetOptions{})).To(HaveLen(count))
		},
		Entry("is cordoned", func(n *corev1.Node) { n.Spec.Unschedulable = true }, 1),
		Entry("is not ready", taint(corev1.TaintNodeNotReady), 1),
		Entry("is labelled as not excluded", label(corev1.LabelNodeExcludeBalancers, "false"), 1),
		Entry("is excluded", label(corev1.LabelNodeExcludeBalancers, "true"), 0),
		Entry("is excluded as kubeadm does it", label(corev1.LabelNodeExcludeBalancers, ""), 0),
		Entry("is being scaled down", taint("ToBeDeletedByClusterAutoscaler"), 0),
		Entry("is being deleted", func(n *corev1.Node) { n.Finalizers, n.DeletionTimestamp = []string{"a/b"}, new(metav1.Now()) }, 0),
		Entry("is not initialised", taint(uninitialized), 0),
		Entry("has no provider ID", providerID(""), 0),
		Entry("has no IP", having("Hostname", "a", "InternalIP", "nonsense"), 0),
	)

	It("tells a self-managed Node, and refuses options that it does not know", func(ctx context.Context) {
		c := cluster(ready("a"), ready("b", label(node.LabelSelfManaged, "true")))
		Expect(node.Targets(ctx, c, node.TargetOptions{})).To(HaveExactElements(HaveField("SelfManaged", false), HaveField("SelfManaged", true)))
		Expect(node.Targets(ctx, c, node.TargetOptions{Type: "Hostname"})).Error().To(MatchError(ContainSubstring("neither InternalIP nor ExternalIP")))
		Expect(node.Targets(ctx, c, node.TargetOptions{Family: "6"})).Error().To(MatchError(ContainSubstring("neither IPv4 nor IPv6")))
	})
})
