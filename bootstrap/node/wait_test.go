package node_test

import (
	"context"
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/node"
	"github.com/gardenboot/gardenboot/flow"
)

func vm(name, hostname string) bootstrap.Machine {
	return bootstrap.Machine{Name: name, ProviderID: "local://" + name, Addresses: addresses("Hostname", hostname, "InternalIP", "192.0.2.1")}
}

func describeWait(c *clients) {
	It("Task initialises Nodes as they register", patience, func(ctx context.Context) {
		Expect(c.admin.Create(ctx, tainted("early"))).To(Succeed())
		g := flow.New("join")
		g.Add(node.Task(
			func(context.Context) (client.Client, error) { return c.user, nil },
			func() []bootstrap.Machine { return []bootstrap.Machine{vm("a", "late"), vm("b", "early")} }))
		created := make(chan error, 1)
		Expect(g.Run(ctx, flow.Options{Observer: func(e flow.Event) {
			if e.Status == "1 of 2 Nodes are initialized" && len(created) == 0 {
				created <- c.admin.Create(ctx, tainted("late"))
			}
		}})).Error().NotTo(HaveOccurred())
		Expect(created).To(Receive(Succeed()))
		Expect(stored(ctx, c.admin, "late").Spec.ProviderID).To(Equal("local://a"))
		Expect(stored(ctx, c.admin, "early").Spec.ProviderID).To(Equal("local://b"))
	})

	It("Wait serves the others when some machines are refused", patience, func(ctx context.Context) {
		for _, name := range []string{"good", "shared"} {
			Expect(c.admin.Create(ctx, tainted(name))).To(Succeed())
		}
		Expect(c.admin.Create(ctx, tainted("wrong", providerID("local://other")))).To(Succeed())
		results, err := node.Wait(ctx, c.user, []bootstrap.Machine{vm("a", "wrong"), vm("b", "shared"), vm("c", "shared"), vm("d", "good")})
		Expect(results).To(ConsistOf(HaveField("Node", "good")))
		Expect(err).To(MatchError(node.ErrContradiction))
		Expect(err).To(MatchError(MatchRegexp(`^machine a: .*provider ID.*\nmachine b: .*b and c claim the node name shared\nmachine c: .*$`)))
		Expect(stored(ctx, c.admin, "shared").Spec.ProviderID).To(BeEmpty())
	})

	It("Wait says which Node is missing when it is cancelled", patience, func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		_, err := node.Wait(flow.WithStatus(ctx, func(string) { cancel() }), c.user, []bootstrap.Machine{vm("a", "never")})
		var wait *bootstrap.WaitError
		Expect(errors.As(err, &wait)).To(BeTrue())
		Expect(err).To(MatchError(context.Canceled))
		Expect(wait.Hint).To(HavePrefix("not registered: never;"))
	})
}
