package interop_test

import (
	"context"
	"net/netip"
	"time"

	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/gardener/gardener/pkg/component"
	gardenerbastion "github.com/gardener/gardener/pkg/component/extensions/bastion"
	"github.com/gardener/gardener/pkg/extensions"
	"github.com/gardener/gardener/pkg/utils/flow"
	"github.com/gardener/gardener/pkg/utils/kubernetes/health"
	fakesecretsmanager "github.com/gardener/gardener/pkg/utils/secrets/manager/fake"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

var (
	_ component.DeployWaiter  = (*bootstrap.Worker)(nil)
	_ component.MigrateWaiter = (*bootstrap.Worker)(nil)
	_ component.DeployWaiter  = (*bastion.Bastion)(nil)
	_ helper.Coder            = (*bootstrap.WaitError)(nil)
)

func bastionOf(shoot *landscape.Shoot) *extensionsv1alpha1.Bastion {
	return &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: shoot.Namespace, Name: shoot.Name}}
}

func expectRootOnAll(ctx context.Context, conn *bootstrap.Connector, machines int) {
	GinkgoHelper()
	Expect(conn.Machines()).To(HaveLen(machines))
	for _, machine := range conn.Machines() {
		host, err := conn.Connect(ctx, machine.Name)
		Expect(err).NotTo(HaveOccurred())
		Expect(host.Sudo().Shell("id -u; uname -n").Output(ctx)).To(BeEquivalentTo("0\nmachine-" + machine.Name + "\n"))
	}
}

var _ = Describe("Gardener's reconcilers", onLandscape, func() {
	It("serve a run, a rerun, a narrower ingress and the clean-up", patience, func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{HostnameOnly: true})
		c := configFor(shoot, 2)
		c.Bastion.Ingress = append(c.Bastion.Ingress, netip.MustParsePrefix("2001:db8::/32"))
		first := run(ctx, c)
		expectRootOnAll(ctx, first, 2)
		worker := current(ctx, shoot.Client, c.Worker)
		Expect(worker.Status.LastOperation.Description).To(Equal("Successfully reconciled Worker"))
		Expect(health.CheckExtensionObject(worker)).To(Succeed())
		Expect(health.CheckExtensionObject(current(ctx, shoot.Client, bastionOf(shoot)))).To(Succeed())

		By("making nothing twice")
		Expect(first.Disconnect()).To(Succeed())
		Expect(run(ctx, c).Disconnect()).To(Succeed())
		Expect(current(ctx, shoot.Client, c.Worker).ResourceVersion).To(Equal(worker.ResourceVersion))
		Expect(shoot.Cloud.Created()).To(Equal(cloud.Counts{Machines: 2, Bastions: 1}))

		By("replacing a Bastion that admits too much")
		last := run(ctx, configFor(shoot, 2))
		expectRootOnAll(ctx, last, 2)
		Expect(shoot.Cloud.Created()).To(Equal(cloud.Counts{Machines: 2, Bastions: 2}))

		Expect(last.Close(ctx)).To(Succeed())
		Expect(shoot.Cloud.Running()).To(Equal(cloud.Counts{Machines: 2}))
	})

	It("update and delete a Worker for us", patience, func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		var worker *bootstrap.Worker
		for _, machines := range []int32{1, 2} {
			c := configFor(shoot, machines)
			c.Update = true
			var err error
			worker, err = bootstrap.NewWorker(c)
			Expect(err).NotTo(HaveOccurred())
			Expect(component.OpWait(worker).Deploy(ctx)).To(Succeed())
			Expect(shoot.Cloud.Running().Machines).To(BeEquivalentTo(machines))
		}
		Expect(component.OpDestroyAndWait(worker).Destroy(ctx)).To(Succeed())
		Expect(shoot.Cloud.Running()).To(BeZero())
	})

	It("report an error code that comes out of Gardener's flow again, and recover on a rerun", patience, func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		shoot.Cloud.SetFailure(&cloud.Error{Code: gardencorev1beta1.ErrorInfraQuotaExceeded, Message: "no more cores"})
		worker, err := bootstrap.NewWorker(configFor(shoot, 1))
		Expect(err).NotTo(HaveOccurred())
		g := flow.NewGraph("test")
		g.Add(flow.Task{Name: "Deploying Worker", Fn: component.OpWait(worker).Deploy})

		err = g.Compile().Run(ctx, flow.Opts{Log: GinkgoLogr})
		Expect(err).To(MatchError(ContainSubstring("no more cores")))
		Expect(helper.ExtractErrorCodes(flow.Errors(err))).To(ConsistOf(gardencorev1beta1.ErrorInfraQuotaExceeded))

		shoot.Cloud.SetFailure(nil)
		Expect(g.Compile().Run(ctx, flow.Opts{Log: GinkgoLogr})).To(Succeed())
		Expect(shoot.Cloud.Running().Machines).To(Equal(1))
	})

	It("ride out a Machine that fails and is replaced", patience, func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{FailFirstMachine: true})
		expectRootOnAll(ctx, run(ctx, configFor(shoot, 1)), 1)
	})

	It("let us use a Worker and a Bastion that Gardener deployed, without writing to either", patience, func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		c := configFor(shoot, 1)
		worker := c.Worker.DeepCopy()
		Expect(shoot.Client.Create(ctx, worker)).To(Succeed())
		Expect(extensions.AnnotateObjectWithOperation(ctx, shoot.Client, worker, "reconcile")).To(Succeed())
		theirs := gardenerbastion.New(GinkgoLogr, shoot.Client, fakesecretsmanager.New(shoot.Client, shoot.Namespace), &gardenerbastion.Values{
			Name: shoot.Name, Namespace: shoot.Namespace, Provider: landscape.Type, IngressCIDRs: []string{shoot.Ingress.String()},
		})
		theirs.WaitInterval = 200 * time.Millisecond
		Expect(component.OpWait(theirs).Deploy(ctx)).To(Succeed())
		DeferCleanup(theirs.Destroy)
		Expect(extensions.WaitUntilExtensionObjectReady(ctx, shoot.Client, GinkgoLogr, worker, "Worker", theirs.WaitInterval, time.Minute, 5*time.Minute, nil)).To(Succeed())
		before := current(ctx, shoot.Client, bastionOf(shoot))

		Expect(bootstrap.Run(ctx, c)).Error().To(MatchError(bastion.ErrNotOurs))

		c.Bastion, c.SSH.Via = nil, theirs.Connection
		expectRootOnAll(ctx, run(ctx, c), 1)
		Expect(current(ctx, shoot.Client, worker).Annotations).To(Equal(worker.Annotations))
		Expect(current(ctx, shoot.Client, before).Annotations).To(Equal(before.Annotations))
		Expect(current(ctx, shoot.Client, before).Spec).To(Equal(before.Spec))
	})
})
