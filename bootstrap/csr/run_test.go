package csr_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/csr"
	"github.com/gardenboot/gardenboot/bootstrap/node"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/landscape/shootcluster"
)

// firstLook returns a context that ends once a wait has looked and goes on.
func firstLook(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	DeferCleanup(cancel)
	return flow.WithStatus(ctx, func(string) { cancel() })
}

func describeRun(w *world) {
	It("Run approves a request that came before its machine's addresses, and tells each reason once", patience, func(ctx context.Context) {
		machines, told := new(source), make(chan csr.Decision, 100)
		running, cancel := context.WithCancel(ctx)
		defer cancel()
		ended := make(chan error, 1)
		go func() {
			ended <- csr.Run(running, w.user, csr.Options{Machines: machines.list, Observer: func(d csr.Decision) { told <- d }})
		}()
		next := func() string {
			var d csr.Decision
			Eventually(told).Should(Receive(&d))
			return d.Reason
		}

		name := w.send(ctx, forA())
		Expect(next()).To(HavePrefix("no machine has a as"))
		w.send(ctx, forA(usages("server auth"))) // makes another pass
		Expect(next()).To(HavePrefix("the usage"))
		Expect(w.conditions(ctx, name)).To(BeEmpty())

		machines.set(fleet()...)
		Expect(next()).To(HavePrefix("serving certificate for node a"))
		Expect(w.conditions(ctx, name)).To(Equal([]string{"Approved"}))
		cancel()
		Eventually(ended).Should(Receive(Succeed()))
		Expect(told).To(BeEmpty())
	})

	It("Wait ends when every machine is served, and else says why one is not", patience, func(ctx context.Context) {
		o := knowing(fleet()[:2]...)
		w.send(ctx, forA())
		w.send(ctx, serving("b", nil, renewal))
		Expect(csr.Wait(firstLook(ctx), w.user, o)).To(And(MatchError(context.Canceled),
			MatchError(ContainSubstring("1 of 2 machines have an approved serving request\n  machine m-b has no serving request open"))))

		Expect(csr.Wait(ctx, w.user, o, "m-a")).To(Succeed())
		Expect(csr.Wait(firstLook(ctx), w.user, o, "m-a", "m-z")).To(MatchError(ContainSubstring("no machine m-z with a Hostname")))

		w.send(ctx, serving("b", []string{"192.0.2.1"}))
		Expect(csr.Wait(firstLook(ctx), w.user, o)).To(MatchError(HaveSuffix("stays pending: the IP 192.0.2.1 belongs to machine m-a")))

		w.send(ctx, serving("b", []string{"192.0.2.2"}))
		Expect(csr.Wait(ctx, w.user, o)).To(Succeed())
		Expect(csr.Wait(ctx, w.user, o)).To(Succeed())
	})
}

var _ = DescribeTable("Wait, with no request to be seen, takes for served a Node that is",
	func(ctx context.Context, age time.Duration, taint string, served bool) {
		w := fakeWorld()
		Expect(w.admin.Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: "a", CreationTimestamp: metav1.NewTime(time.Now().Add(-age))},
			Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: taint}}},
		})).To(Succeed())
		Expect(csr.Wait(firstLook(ctx), w.user, knowing(fleet()[0])) == nil).To(Equal(served))
	},
	Entry("old enough for its request to be gone", 2*time.Hour, "other", true),
	Entry("but not a new one", time.Minute, "other", false),
	Entry("nor an uninitialised one", 2*time.Hour, "node.cloudprovider.kubernetes.io/uninitialized", false),
)

func describeJoin(w *world) {
	It("kube-controller-manager signs what a flow approves, and the certificate logs in as the node", patience, func(ctx context.Context) {
		machines := []bootstrap.Machine{{Name: "metal", SelfManaged: true, ProviderID: "hrobot://3", Addresses: addresses("InternalIP", "192.0.2.3")}}
		var joined shootcluster.Joined
		g := flow.New("join")
		g.Add(csr.Task(func(context.Context) (client.Client, error) { return w.user, nil }, knowing(machines...)))
		g.Add(node.Task(func(context.Context) (client.Client, error) { return w.admin, nil }, func() []bootstrap.Machine { return machines }))
		g.Add(flow.Task{Name: "stand-in", Run: func(ctx context.Context) (err error) {
			joined, err = shootcluster.KubeletStandIn{Token: w.cluster.Token, Node: "metal"}.Join(ctx)
			return err
		}})
		_, err := g.Run(ctx, flow.Options{})
		Expect(err).NotTo(HaveOccurred(), w.cluster.Log)

		Expect(joined.User.Username).To(Equal("system:node:metal"))
		Expect(joined.User.Groups).To(ConsistOf("system:nodes", "system:authenticated"))
		Expect(joined.Serving.Subject.String()).To(Equal("CN=system:node:metal,O=system:nodes"))
		Expect(joined.Serving.VerifyHostname("192.0.2.3")).To(Succeed())
		Expect(joined.Serving.VerifyHostname("metal")).To(Succeed())
		Expect(joined.Client.List(ctx, &corev1.SecretList{})).To(MatchError(ContainSubstring(`User "system:node:metal" cannot list`)))
	})

	It("Run fails at once without the right to approve for the signer", patience, func(ctx context.Context) {
		limited, err := w.cluster.AddUser(ctx, "limited", nil, documentedRights()[:3]...)
		Expect(err).NotTo(HaveOccurred())
		w.send(ctx, forA())
		Eventually(csr.Run).WithArguments(ctx, limited, knowing(fleet()...)).
			Should(MatchError(ContainSubstring(`not permitted to approve requests with signerName "kubernetes.io/kubelet-serving"`)))
	})
}
