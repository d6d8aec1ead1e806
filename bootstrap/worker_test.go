package bootstrap_test

import (
	"context"
	"errors"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The Worker", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newReadyWorld("m") })
	requested := func() string { return w.stored().Annotations["gardener.cloud/operation"] }
	pickUp := func() {
		worker := theWorker()
		w.edit(worker, func() { delete(worker.Annotations, "gardener.cloud/operation") })
	}

	It("is not written when it matches, whatever the order of pools and JSON keys", func() {
		worker, spare := theWorker(), extensionsv1alpha1.WorkerPool{Name: "spare"}
		w.edit(worker, func() {
			worker.Spec.Pools = append(worker.Spec.Pools, spare)
			worker.Spec.ProviderConfig = &runtime.RawExtension{Raw: []byte(`{"a":1,"b":2}`)}
		})
		spec := &w.config.Worker.Spec
		spec.Pools, spec.ProviderConfig = append([]extensionsv1alpha1.WorkerPool{spare}, spec.Pools...), &runtime.RawExtension{Raw: []byte(`{"b": 2, "a": 1}`)}
		w.machine("labelled", labelled("worker.gardener.cloud/pool", "cp"))
		w.run().connector()
		Expect(w.stored().ResourceVersion).To(Equal(worker.ResourceVersion))
	})

	It("is not written when it differs; the error shows the fields and both values", func() {
		worker := theWorker()
		w.edit(worker, func() { worker.Spec.Pools = append(worker.Spec.Pools, extensionsv1alpha1.WorkerPool{Name: "etcd"}) })
		w.useBastion()
		w.config.Worker.Spec.Pools[0].MachineType = "huge"
		err := w.run().failure()
		Expect(err).To(MatchError(bootstrap.ErrWorkerDiffers))
		Expect(err).To(MatchError(MatchRegexp(`\n  spec.pools\[cp\].machineType: "\S*" in the cluster, "huge" wanted\n  spec.pools\[etcd\]: .* in the cluster, nothing wanted\n`)))
		Expect(w.stored().ResourceVersion).To(Equal(worker.ResourceVersion))
		Expect(w.get(theBastion())).To(beAbsent())
	})

	It("is changed with Update, and its old success does not count", func() {
		w.config.Update, w.config.Worker.Spec.Pools[0].MachineType = true, "huge"
		run := w.run()
		Eventually(requested).Should(Equal("reconcile"))
		pickUp()
		Consistently(run.done).ShouldNot(BeClosed())
		w.answer(theWorker(), "Reconcile", "Succeeded")
		Expect(run.connector().Machines()[0].InstanceType).To(Equal("huge"))
	})

	It("is waited for while its success is of the previous generation", func() {
		worker := theWorker()
		w.edit(worker, func() { worker.Status.ObservedGeneration = worker.Generation - 1 })
		run := w.run()
		Consistently(run.done).ShouldNot(BeClosed())
		w.answer(worker, "Reconcile", "Succeeded")
		run.connector()
	})

	It("fails on credentials that stay wrong, and goes through once they are fixed", func() {
		w = newWorld()
		w.machine("m")
		run := w.run()
		w.answer(theWorker(), "Create", "Error", "ERR_INFRA_UNAUTHENTICATED")
		var failed *bootstrap.WaitError
		Expect(errors.As(run.failure(), &failed)).To(BeTrue())
		Expect(failed.LastError).To(Equal("the cloud says no"))
		Expect(failed.Codes()).To(Equal([]gardencorev1beta1.ErrorCode{"ERR_INFRA_UNAUTHENTICATED"}))

		rerun := w.run()
		Eventually(requested).Should(Equal("reconcile"))
		pickUp()
		Consistently(rerun.done).ShouldNot(BeClosed(), "the old error is still there")
		w.answer(theWorker(), "Create", "Succeeded")
		rerun.connector()
	})

	It("shows any other error in the status line, and waits on", func() {
		w = newWorld()
		w.machine("m")
		run := w.run()
		w.answer(theWorker(), "Create", "Error", "ERR_INFRA_RATE_LIMITS_EXCEEDED")
		Eventually(w.transcript).Should(ContainSubstring("Wait for Worker: Create Error, 1 of 1 machines have an address; last error: the cloud says no"))
		w.answer(theWorker(), "Create", "Succeeded")
		run.connector()
	})

	It("times out with the likely cause when nobody reconciles it", func() {
		w = newWorld()
		w.config.Timeouts.Worker = brief
		Expect(w.run().failure()).To(And(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring(`is an extension of type "local" running`))))
	})

	DescribeTable("is neither written nor waited for, and its Machines are taken as they are, once migration has",
		func(state gardencorev1beta1.LastOperationState) {
			worker := theWorker()
			w.edit(worker, func() { worker.Spec.Pools[0].Minimum = 3 })
			w.answer(worker, "Migrate", state)
			Expect(names(w.run().connector().Machines())).To(Equal([]string{"m"}))
			w.config.Update = true
			Expect(w.run().failure()).To(MatchError(ContainSubstring("it is migrated, and belongs to the cluster")))
			Expect(w.stored().ResourceVersion).To(Equal(worker.ResourceVersion))
		},
		Entry("begun", gardencorev1beta1.LastOperationStateProcessing),
		Entry("failed", gardencorev1beta1.LastOperationStateError),
		Entry("ended", gardencorev1beta1.LastOperationStateSucceeded),
	)

	It("keeps a request to restore", func() {
		w.answer(theWorker(), "Restore", "Error")
		worker := theWorker()
		w.edit(worker, func() { worker.Annotations = map[string]string{"gardener.cloud/operation": "restore"} })
		steps, err := bootstrap.NewWorker(w.config)
		Expect(err).NotTo(HaveOccurred())
		Expect(steps.Deploy(w.ctx)).To(Succeed())
		Expect(requested()).To(Equal("restore"))
	})

	It("is not taken for the Bastion when it is gone", func() {
		steps, err := bootstrap.NewWorker(w.config)
		Expect(err).NotTo(HaveOccurred())
		Expect(w.Delete(w.ctx, theWorker())).To(Succeed())
		Expect(steps.Wait(w.ctx)).To(And(MatchError(ContainSubstring("it does not exist")), Not(MatchError(bastion.ErrGone))))
	})

	It("is refused while it is being deleted", func() {
		worker := theWorker()
		w.edit(worker, func() { worker.Finalizers = []string{"extensions.gardener.cloud/worker"} })
		Expect(w.Delete(w.ctx, worker)).To(Succeed())
		Expect(w.run().failure()).To(MatchError(ContainSubstring("is being deleted")))
	})

	It("does not take the error of an earlier deletion for that of this one", func() {
		worker := theWorker()
		w.edit(worker, func() { worker.Finalizers = []string{"extensions.gardener.cloud/worker"} })
		Expect(w.Delete(w.ctx, worker)).To(Succeed())
		w.answer(worker, "Delete", "Error", "ERR_INFRA_UNAUTHENTICATED")

		steps, err := bootstrap.NewWorker(w.config)
		Expect(err).NotTo(HaveOccurred())
		Expect(steps.Destroy(w.ctx)).To(Succeed())
		limited, cancel := context.WithTimeout(w.ctx, moment)
		defer cancel()
		Expect(steps.WaitCleanup(limited)).To(MatchError(context.DeadlineExceeded))

		w.answer(worker, "Delete", "Error", "ERR_INFRA_UNAUTHORIZED")
		Expect(steps.WaitCleanup(w.ctx)).To(MatchError(ContainSubstring("cannot succeed")))
	})

	Describe("on OpenStack, during a reconciliation", func() {
		destroy := func(providerConfig string) <-chan error {
			worker := theWorker()
			w.edit(worker, func() {
				worker.Spec.Type, worker.Spec.Pools[0].ProviderConfig = "openstack", &runtime.RawExtension{Raw: []byte(providerConfig)}
			})
			w.answer(worker, "Reconcile", "Processing")
			steps, err := bootstrap.NewWorker(w.config)
			Expect(err).NotTo(HaveOccurred())
			done := make(chan error, 1)
			go func() { done <- steps.Destroy(w.ctx) }()
			return done
		}
		const serverGroup = `{"serverGroup":{"policy":"anti-affinity"}}`

		It("is deleted with a server group only when no further reconciliation follows", func() {
			done := destroy(serverGroup)
			Consistently(done, "20s", "1s").ShouldNot(Receive())
			w.answer(theWorker(), "Reconcile", "Succeeded")
			Consistently(done, "1s").ShouldNot(Receive())
			w.answer(theWorker(), "Reconcile", "Processing")
			Consistently(done, "20s", "1s").ShouldNot(Receive())
			Expect(w.get(theWorker())).To(Succeed())

			w.answer(theWorker(), "Reconcile", "Succeeded")
			Eventually(done, "10s").Should(Receive(Succeed()))
			Expect(w.get(theWorker())).To(beAbsent())
		})

		It("is deleted with a server group as soon as the extension reports an error", func() {
			done := destroy(serverGroup)
			worker := theWorker()
			w.edit(worker, func() {
				worker.Status.LastError = &gardencorev1beta1.LastError{Description: "Quota exceeded for cores"}
			})
			Eventually(done, "2s").Should(Receive(Succeed()))
		})

		It("is deleted at once without a server group", func() {
			Eventually(destroy(`{}`), "2s").Should(Receive(Succeed()))
		})
	})

	It("has a life cycle in single steps", func() {
		w = newWorld()
		steps, err := bootstrap.NewWorker(bootstrap.Config{Client: w, Worker: w.config.Worker})
		Expect(err).NotTo(HaveOccurred())
		Expect(steps.Deploy(w.ctx)).To(Succeed())
		w.answer(theWorker(), "Create", "Succeeded")
		Expect(steps.Wait(w.ctx)).To(Succeed())

		Expect(steps.Migrate(w.ctx)).To(Succeed())
		Expect(requested()).To(Equal("migrate"))
		limited, cancel := context.WithTimeout(w.ctx, moment)
		defer cancel()
		Expect(steps.WaitMigrate(limited)).To(MatchError(context.DeadlineExceeded))
		w.answer(theWorker(), "Migrate", "Succeeded")
		Expect(steps.WaitMigrate(w.ctx)).To(Succeed())

		Expect(steps.Destroy(w.ctx)).To(Succeed())
		Expect(steps.WaitCleanup(w.ctx)).To(Succeed())
		Expect(w.get(theWorker())).To(beAbsent())
		Expect(bootstrap.NewWorker(bootstrap.Config{})).Error().To(MatchError(bootstrap.ErrInvalidConfig))
	})
})
