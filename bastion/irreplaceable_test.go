package bastion_test

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("After init has renamed the network", suite.FakeClock, func() {
	// These are the extensions' words.
	const (
		noNetwork = `no IP found: network "shoot--a--b" not found in server addresses`
		noSubnet  = `failed to find subnet "shoot--a--b-public-utility-z0": subnet not found`
	)
	var w *world
	BeforeEach(func() { w = newWorld() })
	on := func(provider string) change { return func(o *bastion.Options) { o.Type = provider } }
	leaveMarked := func(ctx context.Context, provider string) {
		GinkgoHelper()
		b := w.open(ctx, on(provider))
		Expect(b.MarkIrreplaceable(ctx)).To(Succeed())
		Expect(b.Close(ctx)).To(Succeed())
	}

	DescribeTable("an irreplaceable Bastion serves, and outlasts,", func(ctx SpecContext, provider, failure, admitted string, changes ...change) {
		leaveMarked(ctx, provider)
		first := w.bastion().UID
		b := w.deploy(ctx, append(changes, on(provider))...)
		w.edit(failed(failure))
		Expect(b.Wait(ctx)).To(Succeed())
		Expect(b.Close(ctx)).To(Succeed())
		Expect(w.bastion().UID).To(Equal(first))
		Expect(cidrs(w.bastion())).To(ConsistOf(admitted))
		Expect(bastion.List(ctx, w.client, namespace)).To(ConsistOf(And(HaveField("Kept", true), HaveField("Irreplaceable", true))))

		Expect(bastion.Remove(ctx, w.client, namespace, name)).To(Succeed())
		w.expectEmpty()
	},
		Entry("a rerun", "openstack", noNetwork, "203.0.113.0/24"),
		Entry("a guest that keeps it", "openstack", noNetwork, "203.0.113.0/24", guest, keep),
		Entry("a rerun from another address", "openstack", noNetwork, "198.51.100.7/32", ingress("198.51.100.7/32")),
		Entry("a guest from another address", "openstack", noNetwork, "198.51.100.7/32", guest, ingress("198.51.100.7/32")),
		Entry("a rerun that admits less", "openstack", noNetwork, "203.0.113.7/32", ingress("203.0.113.7/32")),
		Entry("a rerun on AWS", "aws", noSubnet, "203.0.113.0/24"),
	)

	It("a guest does not lock out the run that uses an irreplaceable Bastion", func(ctx SpecContext) {
		Expect(w.open(ctx, on("openstack")).MarkIrreplaceable(ctx)).To(Succeed())
		w.deploy(ctx, on("openstack"), guest, ingress("198.51.100.7/32"))
		Expect(cidrs(w.bastion())).To(ConsistOf("198.51.100.7/32", "203.0.113.0/24"))
	})

	DescribeTable("a new Bastion is given up soon, and not kept for a rerun", func(ctx SpecContext, provider, failure string) {
		b := w.deploy(ctx, on(provider), func(o *bastion.Options) { o.KeepOnFailure = true })
		w.edit(failed(failure))
		soon, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		Expect(b.Wait(soon)).To(MatchError(And(ContainSubstring("cannot make it"), ContainSubstring("gardenadm init renames"), ContainSubstring("jump host"))))
		Expect(b.Abort(ctx)).To(Succeed())
		w.expectEmpty()
	}, Entry(nil, "openstack", noNetwork), Entry(nil, "aws", noSubnet))

	It("a deletion on AWS is given up soon, and names the VM", func(ctx SpecContext) {
		leaveMarked(ctx, "aws")
		w.edit(finalizer)
		w.edit(failed(noSubnet))
		soon, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		Expect(bastion.Remove(soon, w.client, namespace, name)).To(MatchError(ContainSubstring("delete shoot--a--b-boot-bastion in the cloud")))
	})
})
