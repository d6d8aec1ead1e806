package node_test

import (
	"context"
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/node"
	"github.com/gardenboot/gardenboot/test/rig/landscape/shootcluster"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

const uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"

func metal() bootstrap.Machine {
	return bootstrap.Machine{
		Name: "metal-1", SelfManaged: true, ProviderID: "hrobot://321", Region: "fsn1", Zone: "fsn1-dc14", InstanceType: "ax41",
		Addresses: addresses("ExternalIP", "203.0.113.11", "InternalIP", "2001:db8::11", "InternalIP", "192.0.2.11"),
	}
}

type change = func(*corev1.Node)

// tainted returns a Node as a kubelet registers it.
func tainted(name string, changes ...change) *corev1.Node {
	n := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": "a"}},
		Spec: corev1.NodeSpec{Taints: []corev1.Taint{
			{Key: uninitialized, Value: "true", Effect: "NoSchedule"}, {Key: "dedicated", Effect: "NoExecute"},
		}},
		Status: corev1.NodeStatus{Addresses: addresses("Hostname", name)},
	}
	for _, change := range changes {
		change(n)
	}
	return n
}

func having(pairs ...string) change {
	return func(n *corev1.Node) { n.Status.Addresses = addresses(pairs...) }
}

func providerID(id string) change { return func(n *corev1.Node) { n.Spec.ProviderID = id } }

func nodeIP(ips string) change {
	return func(n *corev1.Node) { n.Annotations = map[string]string{"alpha.kubernetes.io/provided-node-ip": ips} }
}

func stored(ctx context.Context, c client.Client, name string) *corev1.Node {
	GinkgoHelper()
	var n corev1.Node
	Expect(c.Get(ctx, client.ObjectKey{Name: name}, &n)).To(Succeed())
	return &n
}

// beforeWrites calls fn before each write. The user of the real specs has no
// right to any but these two.
func beforeWrites(c client.WithWatch, fn func(status bool) error) client.WithWatch {
	return interceptor.NewClient(c, interceptor.Funcs{
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, o ...client.PatchOption) error {
			if err := fn(false); err != nil {
				return err
			}
			return c.Patch(ctx, obj, patch, o...)
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, name string, obj client.Object, patch client.Patch, o ...client.SubResourcePatchOption) error {
			if err := fn(true); err != nil {
				return err
			}
			return c.SubResource(name).Patch(ctx, obj, patch, o...)
		},
	})
}

func readOnly(c client.WithWatch) client.WithWatch {
	return beforeWrites(c, func(bool) error {
		Fail("a Node was written")
		return nil
	})
}

func failure(_ node.Result, err error) error { return err }

// clients are a cluster's administrator, and the user that the package runs as.
type clients struct{ admin, user client.WithWatch }

var _ = Describe("On a fake client", suite.FakeClock, func() {
	var c clients
	BeforeEach(func() {
		c.admin = fake.NewClientBuilder().WithObjectTracker(clienttesting.NewObjectTracker(scheme.Scheme, nil)).Build()
		c.user = c.admin
	})
	describeInitialize(&c)
	describeWait(&c)
})

var _ = Describe("On a real API server, with only the documented rights", Label("real"), Ordered, ContinueOnFailure, func() {
	var (
		c       clients
		cluster *shootcluster.Cluster
	)
	BeforeAll(func(ctx context.Context) {
		var err error
		cluster, err = shootcluster.Start(ctx)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(cluster.Close)
		c.admin = cluster.Client
		c.user, err = cluster.AddUser(ctx, "initializer", nil,
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list", "watch", "patch"}},
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes/status"}, Verbs: []string{"patch"}})
		Expect(err).NotTo(HaveOccurred())
		Eventually(c.user.List).WithArguments(ctx, &corev1.NodeList{}).Should(Succeed())
	})
	AfterEach(func(ctx context.Context) { Expect(c.admin.DeleteAllOf(ctx, &corev1.Node{})).To(Succeed()) })
	describeInitialize(&c)
	describeWait(&c)

	It("Wait fails at once for a missing right", patience, func(ctx context.Context) {
		nobody, err := cluster.AddUser(ctx, "nobody", nil)
		Expect(err).NotTo(HaveOccurred())
		Expect(node.Wait(ctx, nobody, []bootstrap.Machine{metal()})).Error().To(MatchError(ContainSubstring("needs the right to list the kind Node")))
	})
})

func describeInitialize(c *clients) {
	It("a tainted Node is initialised, and a second run writes nothing", func(ctx context.Context) {
		Expect(c.admin.Create(ctx, tainted("metal-1"))).To(Succeed())
		result, err := node.Initialize(ctx, c.user, metal())
		Expect(err).NotTo(HaveOccurred())
		Expect(result.String()).To(Equal("Node metal-1 of machine metal-1: " +
			"set addresses InternalIP 192.0.2.11, InternalIP 2001:db8::11, ExternalIP 203.0.113.11, Hostname metal-1; " +
			`set provider ID "hrobot://321"; labelled instance type ax41, region fsn1, zone fsn1-dc14, self-managed true; removed the uninitialized taint`))

		n := stored(ctx, c.admin, "metal-1")
		Expect(n.Spec.ProviderID).To(Equal("hrobot://321"))
		Expect(n.Status.Addresses).To(Equal(addresses("InternalIP", "192.0.2.11", "InternalIP", "2001:db8::11", "ExternalIP", "203.0.113.11", "Hostname", "metal-1")))
		Expect(n.Labels).To(Equal(map[string]string{
			"team": "a", "gardenboot/self-managed": "true",
			"node.kubernetes.io/instance-type": "ax41", "beta.kubernetes.io/instance-type": "ax41",
			"topology.kubernetes.io/region": "fsn1", "failure-domain.beta.kubernetes.io/region": "fsn1",
			"topology.kubernetes.io/zone": "fsn1-dc14", "failure-domain.beta.kubernetes.io/zone": "fsn1-dc14",
		}))
		Expect(n.Spec.Taints).To(And(ContainElement(HaveField("Key", "dedicated")), Not(ContainElement(HaveField("Key", uninitialized)))))

		result, err = node.Initialize(ctx, readOnly(c.user), metal())
		Expect(err).NotTo(HaveOccurred())
		Expect(result.String()).To(Equal("Node metal-1 of machine metal-1 is up to date"))
	})

	It("a Worker's machine is found by its Hostname, and what it does not know is kept", func(ctx context.Context) {
		Expect(c.admin.Create(ctx, tainted("vm-1", providerID("aws:///i-1"), having("Hostname", "vm-1", "InternalIP", "192.0.2.1")))).To(Succeed())
		Expect(node.Initialize(ctx, c.user, bootstrap.Machine{Name: "cp-0", Addresses: addresses("Hostname", "VM-1")})).
			To(Equal(node.Result{Machine: "cp-0", Node: "vm-1", Changes: []string{"removed the uninitialized taint"}}))
		Expect(stored(ctx, c.admin, "vm-1").Labels).To(Equal(map[string]string{"team": "a"}))
	})

	DescribeTable("a Worker's machine gives its Node the cloud controller's form of its provider ID:",
		func(ctx context.Context, id, zone, has, want string) {
			m := vm("m", "n")
			m.ProviderID, m.Zone = id, zone
			Expect(c.admin.Create(ctx, tainted("n", providerID(has)))).To(Succeed())
			Expect(node.Initialize(ctx, c.user, m)).To(HaveField("Changes", ContainElement("removed the uninitialized taint")))
			Expect(stored(ctx, c.admin, "n").Spec.ProviderID).To(Equal(want))
			Expect(node.Initialize(ctx, readOnly(c.user), m)).To(HaveField("Changes", BeEmpty()))
		},
		Entry("local", "machine-m", "", "", "machine-m"),
		Entry("AWS", "aws:///eu-west-1/i-1", "eu-west-1b", "", "aws:///eu-west-1b/i-1"),
		Entry("GCP", "gce:///project/zone/m", "", "", "gce://project/zone/m"),
		Entry("OpenStack", "openstack:///region/1-2", "", "", "openstack:///1-2"),
		Entry("the one that an unknown provider's kubelet has set", "alicloud:///cn-1/i-1", "", "alicloud://cn-1/i-1", "alicloud://cn-1/i-1"),
		Entry("the one that a cloud controller has set", "azure:///westeurope/m", "1", "azure:///subscriptions/s/virtualMachines/m", "azure:///subscriptions/s/virtualMachines/m"),
	)

	DescribeTable("a Node keeps its taint if the form of its provider ID is not known:",
		func(ctx context.Context, id, zone string) {
			m := vm("m", "n")
			m.ProviderID, m.Zone = id, zone
			Expect(c.admin.Create(ctx, tainted("n"))).To(Succeed())
			Expect(failure(node.Initialize(ctx, readOnly(c.user), m))).To(MatchError(ContainSubstring("--provider-id")))
		},
		Entry("AWS without a zone", "aws:///eu-west-1/i-1", ""),
		Entry("Azure", "azure:///westeurope/m", "westeurope-1"),
		Entry("an unknown provider", "hcloud:///fsn1/123", "fsn1-dc14"),
		Entry("an unknown provider without a scheme", "cn-beijing.i-1", ""),
	)

	DescribeTable("an inventory's provider ID",
		func(ctx context.Context, id, has, want string) {
			m := metal()
			m.ProviderID, m.Region, m.Zone = id, "eu-west-1", "eu-west-1b"
			Expect(c.admin.Create(ctx, tainted("metal-1", providerID(has)))).To(Succeed())
			Expect(node.Initialize(ctx, c.user, m)).Error().NotTo(HaveOccurred())
			Expect(stored(ctx, c.admin, "metal-1").Spec.ProviderID).To(Equal(want))
		},
		Entry("is written as it is", "aws:///eu-west-1a/i-1", "", "aws:///eu-west-1a/i-1"),
		Entry("is converted if it was copied from a Machine", "aws:///eu-west-1/i-1", "", "aws:///eu-west-1b/i-1"),
		Entry("that was copied fits the Node's form", "gce:///project/zone/m", "gce://project/zone/m", "gce://project/zone/m"),
	)

	DescribeTable("a Node is not initialised without an IP that routes:",
		func(ctx context.Context, has ...string) {
			Expect(c.admin.Create(ctx, tainted("n", having(has...)))).To(Succeed())
			m := bootstrap.Machine{Name: "m", ProviderID: "local://m", Addresses: addresses("Hostname", "n")}
			Expect(failure(node.Initialize(ctx, readOnly(c.user), m))).To(MatchError(ContainSubstring("start the kubelet with --node-ip")))
		},
		Entry("only a name", "Hostname", "n"),
		Entry("loopback", "InternalIP", "127.0.1.1"),
		Entry("link-local", "InternalIP", "fe80::1", "InternalIP", "169.254.7.7"),
		Entry("unspecified", "InternalIP", "0.0.0.0"),
	)

	DescribeTable("the addresses",
		func(ctx context.Context, machine []corev1.NodeAddress, n *corev1.Node, want []corev1.NodeAddress) {
			m := bootstrap.Machine{Name: "m", ProviderID: "local://m", Addresses: machine}
			Expect(c.admin.Create(ctx, n.DeepCopy())).To(Succeed())
			Expect(node.Initialize(ctx, c.user, m)).Error().NotTo(HaveOccurred())
			Expect(stored(ctx, c.admin, n.Name).Status.Addresses).To(Equal(want))
			Expect(node.Initialize(ctx, readOnly(c.user), m)).To(HaveField("Changes", BeEmpty()))
		},
		Entry("start with --node-ip, and hold no other of its type",
			addresses("Hostname", "n", "InternalIP", "192.0.2.1", "InternalIP", "192.0.2.2", "InternalIP", "2001:db8::1", "ExternalIP", "203.0.113.1"),
			tainted("n", nodeIP("2001:db8::1,192.0.2.2")),
			addresses("InternalIP", "2001:db8::1", "InternalIP", "192.0.2.2", "ExternalIP", "203.0.113.1", "Hostname", "n")),
		Entry("keep the Node's primary IP first",
			addresses("Hostname", "n", "InternalIP", "192.0.2.1", "InternalIP", "192.0.2.2"),
			tainted("n", having("InternalIP", "192.0.2.2")),
			addresses("InternalIP", "192.0.2.2", "InternalIP", "192.0.2.1", "Hostname", "n")),
		Entry("take the machine's type for an IP",
			addresses("Hostname", "n", "ExternalIP", "203.0.113.1"),
			tainted("n", having("InternalIP", "203.0.113.1"), nodeIP("203.0.113.1")),
			addresses("ExternalIP", "203.0.113.1", "Hostname", "n")),
		Entry("keep the kubelet's IP if the machine has none, and complete a short host name",
			addresses("Hostname", "n.ec2.internal"),
			tainted("n.ec2.internal", having("InternalIP", "192.0.2.1", "Hostname", "n"), nodeIP("192.0.2.1")),
			addresses("InternalIP", "192.0.2.1", "Hostname", "n.ec2.internal")),
		Entry("keep the kubelet's Hostname if the machine has none",
			addresses("InternalDNS", "n", "InternalIP", "192.0.2.1"),
			tainted("n"),
			addresses("InternalIP", "192.0.2.1", "Hostname", "n", "InternalDNS", "n")),
		Entry("keep their order if they are complete",
			addresses("InternalIP", "192.0.2.1", "Hostname", "n"),
			tainted("n", having("Hostname", "n", "InternalIP", "192.0.2.1")),
			addresses("Hostname", "n", "InternalIP", "192.0.2.1")),
		Entry("leave out repeats, blanks and unknown types",
			addresses("Hostname", "n", "Hostname", "N.", "InternalIP", "", "Rack", "7", "InternalIP", "::ffff:192.0.2.1"),
			tainted("n"),
			addresses("InternalIP", "192.0.2.1", "Hostname", "n")),
	)

	DescribeTable("a contradicting Node is untouched:",
		func(ctx context.Context, want string, nodes ...*corev1.Node) {
			for _, n := range nodes {
				Expect(c.admin.Create(ctx, n.DeepCopy())).To(Succeed())
			}
			before, m := stored(ctx, c.admin, nodes[0].Name), metal()
			m.Addresses = append(m.Addresses, addresses("Hostname", "metal-1", "InternalDNS", "metal-1.lan")...)
			_, err := node.Initialize(ctx, readOnly(c.user), m)
			Expect(err).To(MatchError(node.ErrContradiction))
			Expect(err).To(MatchError(And(HavePrefix("machine metal-1: "), ContainSubstring(want))))
			Expect(stored(ctx, c.admin, nodes[0].Name)).To(Equal(before))
		},
		Entry("another provider ID", `has the provider ID "hrobot://9", not "hrobot://321"`, tainted("metal-1", providerID("hrobot://9"))),
		Entry("another IP", `has the InternalIP "192.0.2.99", but the machine has ExternalIP 203.0.113.11,`, tainted("metal-1", having("InternalIP", "192.0.2.99"))),
		Entry("an extra IP", `has the ExternalIP "203.0.113.99"`, tainted("metal-1", having("InternalIP", "192.0.2.11", "ExternalIP", "203.0.113.99"))),
		Entry("another host name", `has the Hostname "metal-10"`, tainted("metal-1", having("Hostname", "metal-10"))),
		Entry("another --node-ip", `--node-ip "192.0.2.99"`, tainted("metal-1", nodeIP("192.0.2.11,192.0.2.99"))),
		Entry("the provider ID on another Node", `Node old has its provider ID`, tainted("metal-1"), tainted("old", providerID("hrobot://321"))),
		Entry("two Nodes with its names", `both metal-1 and metal-1.lan are named like it`, tainted("metal-1"), tainted("metal-1.lan")),
	)

	DescribeTable("nothing is written for a machine",
		func(ctx context.Context, spoil func(*bootstrap.Machine), want types.GomegaMatcher) {
			Expect(c.admin.Create(ctx, tainted("metal-1"))).To(Succeed())
			m := metal()
			spoil(&m)
			Expect(failure(node.Initialize(ctx, readOnly(c.user), m))).To(want)
		},
		Entry("without a Node", func(m *bootstrap.Machine) { m.Name = "metal-2" }, MatchError(node.ErrNotRegistered)),
		Entry("without a provider ID", func(m *bootstrap.Machine) { m.ProviderID = "" }, MatchError(ContainSubstring("give the machine one"))),
		Entry("with a zone that is no label", func(m *bootstrap.Machine) { m.Zone = "hall 14" }, MatchError(ContainSubstring(`its zone "hall 14" cannot be a label`))),
		Entry("of a Worker without a host name", func(m *bootstrap.Machine) { m.SelfManaged = false }, MatchError(ContainSubstring("its Node's name is unknown"))),
	)

	DescribeTable("the taint outlasts a failure, and a rerun finishes:",
		func(ctx context.Context, failStatus bool) {
			Expect(c.admin.Create(ctx, tainted("metal-1"))).To(Succeed())
			cut := errors.New("cut")
			Expect(failure(node.Initialize(ctx, beforeWrites(c.user, func(status bool) error {
				if status == failStatus {
					return cut
				}
				return nil
			}), metal()))).To(MatchError(cut))
			Expect(stored(ctx, c.admin, "metal-1").Spec.Taints).To(ContainElement(HaveField("Key", uninitialized)))
			Expect(node.Initialize(ctx, c.user, metal())).To(HaveField("Changes", ContainElement("removed the uninitialized taint")))
		},
		Entry("of the addresses", true),
		Entry("of the rest", false),
	)

	// meanwhile changes the Node between the first check and the write.
	meanwhile := func(ctx context.Context, atStatus bool, change change) client.Client {
		Expect(c.admin.Create(ctx, tainted("metal-1"))).To(Succeed())
		return beforeWrites(c.user, func(status bool) error {
			if status != atStatus || change == nil {
				return nil
			}
			n := stored(ctx, c.admin, "metal-1")
			change(n)
			change = nil
			return c.admin.Update(ctx, n)
		})
	}

	It("a taint that is added meanwhile stays", func(ctx context.Context) {
		Expect(node.Initialize(ctx, meanwhile(ctx, false, func(n *corev1.Node) {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: "late", Effect: "NoSchedule"})
		}), metal())).To(HaveField("Changes", HaveLen(4)))
		Expect(stored(ctx, c.admin, "metal-1").Spec.Taints).To(And(ContainElement(HaveField("Key", "late")), Not(ContainElement(HaveField("Key", uninitialized)))))
	})

	It("a contradiction that arises meanwhile is seen", func(ctx context.Context) {
		Expect(failure(node.Initialize(ctx, meanwhile(ctx, true, providerID("hrobot://9")), metal()))).To(MatchError(node.ErrContradiction))
		Expect(stored(ctx, c.admin, "metal-1").Status.Addresses).To(Equal(addresses("Hostname", "metal-1")))
	})
}
