package bootstraptest_test

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("A Provider", suite.FakeClock, func() {
	setIngress := func(ctx context.Context, env *bootstraptest.Env, cidr string) {
		GinkgoHelper()
		Expect(env.Client.Patch(ctx, bastionOf(env.Config), merge(`{"spec":{"ingress":[{"ipBlock":{"cidr":%q}}]}}`, cidr))).To(Succeed())
		Expect(env.Client.Patch(ctx, bastionOf(env.Config), operation("reconcile"))).To(Succeed())
	}

	DescribeTable("reports its kind of address",
		func(ctx SpecContext, provider bootstraptest.Provider, want ...string) {
			var got []string
			for _, address := range run(ctx, newEnv(bootstraptest.Options{Provider: provider}).Config).Machines()[0].Addresses {
				got = append(got, string(address.Type)+" "+address.Address)
			}
			Expect(got).To(HaveLen(len(want)))
			for i := range want {
				Expect(got[i]).To(MatchRegexp(want[i]))
			}
		},
		Entry(nil, bootstraptest.Local, `^Hostname machine-shoot`, `^InternalIP 198\.18\.`),
		Entry(nil, bootstraptest.AWS, `^Hostname ip-198-18-0-\d\.ec2\.internal$`),
		Entry(nil, bootstraptest.GCP, `^Hostname shoot`),
		Entry(nil, bootstraptest.Azure, `^Hostname shoot`),
		Entry(nil, bootstraptest.OpenStack, `^Hostname shoot`, `^InternalIP 198\.18\.`),
	)

	DescribeTable("follows a change of the ingress in its own way",
		func(ctx SpecContext, provider bootstraptest.Provider, stillAdmitted bool) {
			env := newEnv(bootstraptest.Options{Provider: provider})
			run(ctx, env.Config)
			setIngress(ctx, env, "192.0.2.0/24")
			b := bastionOf(env.Config)
			Expect(state(ctx, env.Client, b)).To(Equal("Reconcile Succeeded"))
			link, err := env.Config.SSH.Via.DialContext(ctx, "tcp", b.Status.Ingress.IP+":22")
			if Expect(err == nil).To(Equal(stillAdmitted)); err == nil {
				Expect(link.Close()).To(Succeed())
			}
		},
		Entry(nil, bootstraptest.Local, true), Entry(nil, bootstraptest.AWS, true), Entry(nil, bootstraptest.Azure, true),
		Entry(nil, bootstraptest.GCP, false), Entry(nil, bootstraptest.OpenStack, false),
	)

	DescribeTable("gives a Machine its kind of provider ID",
		func(ctx SpecContext, provider bootstraptest.Provider, prefix string) {
			m := run(ctx, newEnv(bootstraptest.Options{Provider: provider}).Config).Machines()[0]
			Expect(m.ProviderID).To(Equal(prefix + m.Name))
		},
		Entry(nil, bootstraptest.Local, "machine-"), Entry(nil, bootstraptest.AWS, "aws:///region/"), Entry(nil, bootstraptest.GCP, "gce:///project/zone/"),
	)

	It("reports errors while a Bastion comes and goes, and the Worker's provider status, if it is Local", func(ctx SpecContext) {
		env := newEnv(bootstraptest.Options{})
		events, err := env.Client.Watch(ctx, &extensionsv1alpha1.BastionList{})
		Expect(err).NotTo(HaveOccurred())
		Expect(run(ctx, env.Config).Close(ctx)).To(Succeed())
		events.Stop()
		var states []string
		for event := range events.ResultChan() {
			if last := event.Object.(*extensionsv1alpha1.Bastion).Status.LastOperation; last != nil {
				states = append(states, fmt.Sprint(last.Type, " ", last.State))
			}
		}
		Expect(slices.Compact(states)).To(HaveExactElements("Create Processing", "Create Error", "Create Succeeded", "Delete Processing", "Delete Error", "Delete Succeeded"))
		Expect(state(ctx, env.Client, env.Config.Worker)).To(Equal("Create Succeeded"))
		Expect(env.Config.Worker.Status.ProviderStatus.Raw).To(ContainSubstring("WorkerStatus"))
	})

	It("cuts a Bastion off when the Infrastructure is reconciled, until a rerun, if it is AWS", func(ctx SpecContext) {
		env := newEnv(bootstraptest.Options{Provider: bootstraptest.AWS})
		run(ctx, env.Config)
		worker := env.Config.Worker
		Expect(env.Client.Create(ctx, &extensionsv1alpha1.Infrastructure{ObjectMeta: worker.ObjectMeta, Spec: extensionsv1alpha1.InfrastructureSpec{
			DefaultSpec: worker.Spec.DefaultSpec, Region: worker.Spec.Region, SecretRef: worker.Spec.SecretRef,
		}})).To(Succeed())
		Expect(bootstrap.Attach(ctx, env.Config)).Error().To(MatchError(ContainSubstring("No route to host")))
		run(ctx, env.Config)
	})

	It("fails to add a range to a Bastion, which a rerun therefore replaces, if it is AWS", func(ctx SpecContext) {
		env := newEnv(bootstraptest.Options{Provider: bootstraptest.AWS})
		run(ctx, env.Config)
		env.Config.Bastion.Ingress = append(env.Config.Bastion.Ingress, netip.MustParsePrefix("192.0.2.0/24"))
		run(ctx, env.Config)

		b := bastionOf(env.Config)
		Expect(env.Client.Patch(ctx, b, merge(`{"spec":{"ingress":[{"ipBlock":{"cidr":"192.0.2.0/24"}},{"ipBlock":{"cidr":"198.51.100.0/24"}}]}}`))).To(Succeed())
		Expect(env.Client.Patch(ctx, b, operation("reconcile"))).To(Succeed())
		Expect(state(ctx, env.Client, b)).To(Equal("Reconcile Error"))
	})

	It("keeps out a caller whom the ingress does not admit, and says so at once", func(ctx SpecContext) {
		env := newEnv(bootstraptest.Options{Provider: bootstraptest.AWS})
		env.Config.Bastion.Ingress = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
		Expect(bootstrap.Run(ctx, env.Config)).Error().To(MatchError(ContainSubstring("admits [192.0.2.0/24], and the test connects from 203.0.113.7")))
	})

	It("fails on an IPv6 range if it is GCP", func(ctx SpecContext) {
		env := newEnv(bootstraptest.Options{Provider: bootstraptest.GCP})
		run(ctx, env.Config)
		setIngress(ctx, env, "2001:db8::/32")
		Expect(state(ctx, env.Client, bastionOf(env.Config))).To(Equal("Reconcile Error"))
	})

	DescribeTable("may need the Worker for a Bastion",
		func(ctx SpecContext, provider bootstraptest.Provider, reconciled, deleted string) {
			env := newEnv(bootstraptest.Options{Provider: provider})
			run(ctx, env.Config)
			worker, err := bootstrap.NewWorker(env.Config)
			Expect(err).NotTo(HaveOccurred())
			Expect(worker.Destroy(ctx)).To(Succeed())
			Expect(env.Machines()).To(BeEmpty())

			b := bastionOf(env.Config)
			Expect(env.Client.Patch(ctx, b, operation("reconcile"))).To(Succeed())
			Expect(state(ctx, env.Client, b)).To(Equal(reconciled))
			Expect(env.Client.Patch(ctx, b, merge(`{"metadata":{"annotations":{"confirmation.gardener.cloud/deletion":"true"}}}`))).To(Succeed())
			Expect(env.Client.Delete(ctx, b)).To(Succeed())
			Expect(state(ctx, env.Client, b)).To(Equal(deleted))
		},
		Entry(nil, bootstraptest.AWS, "Reconcile Succeeded", "gone"),
		Entry(nil, bootstraptest.GCP, "Reconcile Error", "gone"),
		Entry(nil, bootstraptest.OpenStack, "Reconcile Error", "gone"),
		Entry(nil, bootstraptest.Azure, "Reconcile Error", "Delete Error"),
	)
})
