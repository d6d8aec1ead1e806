package e2e_test

import (
	"context"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

var _ = Describe("The Bastion", onLandscape, func() {
	together.It("is removed by a cancellation, and the Worker stays", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{BootDelay: time.Hour})
		run := s.start(ctx)
		Eventually(ctx, s.Cloud.Running).Should(Equal(cloud.Counts{Machines: 1, Bastions: 1}))
		run.cancel()
		Expect(run.failure()).To(MatchError(context.Canceled))
		s.expectNoBastion(ctx)
		Expect(get(ctx, s.worker())).To(Succeed())
		Expect(s.Cloud.Running().Machines).To(Equal(1))
	})

	together.It("outlives Attach and Close beside a running Run", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{BootDelay: time.Second})
		run := s.start(ctx)
		Eventually(ctx, get).WithArguments(s.bastion()).Should(Succeed())
		byName := s.config
		byName.Worker = s.worker()
		visit := func() {
			guest, err := bootstrap.Attach(ctx, byName)
			Expect(err).NotTo(HaveOccurred())
			defer func() { Expect(guest.Close(ctx)).To(Succeed()) }()
			expectRootShells(ctx, guest, 1)
		}
		visit() // while it starts
		conn := run.connector()
		visit() // while it works
		expectRootShells(ctx, conn, 1)
		Expect(s.Cloud.Created().Bastions).To(Equal(1))
		Expect(conn.Close(ctx)).To(Succeed())
		s.expectNoBastion(ctx)
	})

	together.It("serves two runs at once with one set of keys", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{})
		first, second := s.start(ctx), s.start(ctx)
		expectRootShells(ctx, first.connector(), 1)
		expectRootShells(ctx, second.connector(), 1)
		Expect(s.Cloud.Created()).To(Equal(cloud.Counts{Machines: 1, Bastions: 1}))
		Expect(first.conn.Close(ctx)).To(Succeed())
		Expect(second.conn.Close(ctx)).To(Succeed())
		s.expectNoBastion(ctx)
	})

	together.It("is reported gone when it is deleted in use", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{})
		s.config.SSH.KeepAlive = 500 * time.Millisecond
		conn := s.run(ctx)
		host, err := conn.Connect(ctx, conn.Machines()[0].Name)
		Expect(err).NotTo(HaveOccurred())
		Expect(extension.Delete(ctx, s.Client, s.bastion())).To(Succeed())
		Eventually(ctx, host.Command("true").Run).Should(MatchError(bastion.ErrGone))
		Expect(conn.Close(ctx)).To(Succeed())
		s.expectNoBastion(ctx)
	})
})

var _ = Describe("A rerun goes through", onLandscape, func() {
	together.It("after the credentials were fixed", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{ExternalIP: true})
		s.config.Bastion = nil
		s.Cloud.SetFailure(&cloud.Error{Code: gardencorev1beta1.ErrorInfraUnauthenticated, Message: "the access key is unknown"})
		failing := s.start(ctx)
		Eventually(ctx, s.statuses).Should(ContainSubstring("ERR_INFRA_UNAUTHENTICATED"))
		failing.cancel() // it would give up after 30 s
		Expect(failing.failure()).To(MatchError(And(ContainSubstring("the access key is unknown"), ContainSubstring("ERR_INFRA_UNAUTHENTICATED"))))
		s.Cloud.SetFailure(nil)
		expectRootShells(ctx, s.run(ctx), 1)
	})

	together.It("after migration, without writing the Worker", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{})
		first := s.run(ctx)
		Expect(first.Close(ctx)).To(Succeed())
		steps, err := bootstrap.NewWorker(s.config)
		Expect(err).NotTo(HaveOccurred())
		Expect(steps.Migrate(ctx)).To(Succeed())
		Expect(steps.WaitMigrate(ctx)).To(Succeed())

		before, after := s.worker(), s.worker()
		Expect(get(ctx, before)).To(Succeed())
		s.config.Update, s.config.Worker.Spec.Pools[0].MachineType = true, "another"
		Expect(s.start(ctx).failure()).To(MatchError(And(
			ContainSubstring("cannot be updated"), ContainSubstring(`spec.pools[cp].machineType: "small" in the cluster, "another" wanted`))))
		s.config.Update = false
		second := s.run(ctx)
		expectRootShells(ctx, second, 1)
		Expect(second.Machines()).To(Equal(first.Machines()))
		Expect(get(ctx, after)).To(Succeed())
		Expect(after.Generation).To(Equal(before.Generation))
	})

	together.It("with Update, and brings the added machine", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{})
		founder := s.run(ctx).Machines()[0]
		s.config.Update, s.config.Worker = true, s.Worker(landscape.Pool{Name: "cp", Machines: 2})
		conn := s.run(ctx)
		expectRootShells(ctx, conn, 2)
		Expect(conn.Machines()).To(ContainElement(founder))
	})
})
