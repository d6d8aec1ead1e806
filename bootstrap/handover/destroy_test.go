package handover_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Destroy", suite.FakeClock, func() {
	var (
		w       *world
		options handover.DestroyOptions
		listed  []string
	)
	begin := func() {
		w, listed = newWorld(), nil
		w.create(&appsv1.Deployment{ObjectMeta: named("machine-controller-manager")})
		w.config.Bootstrap.Bastion.Keep, w.config.Bootstrap.Bastion.KeepOnFailure = true, true
		options = handover.DestroyOptions{Confirm: func(_ context.Context, objects []string) error { listed = objects; return nil }}
	}
	BeforeEach(begin)
	destroy := func() error { return handover.Destroy(w.ctx, w.config.Bootstrap.Client, namespace, options) }
	failInit := func() {
		GinkgoHelper()
		w.onInit(bootstraptest.Exit(1, ""))
		Expect(w.run()).Error().To(MatchError(handover.ErrInitFailed))
	}
	expectNothingLeft := func() {
		GinkgoHelper()
		Expect(w.Machines()).To(BeEmpty())
		listed = nil
		Expect(handover.Destroy(w.ctx, w.Client, namespace, options)).To(Succeed())
		Expect(listed).To(BeEmpty())
		var secrets corev1.SecretList
		Expect(w.Client.List(w.ctx, &secrets, client.InNamespace(namespace))).To(Succeed())
		Expect(secrets.Items).To(ConsistOf(HaveField("Name", "cloudprovider")))
	}

	It("takes a migration back, deletes in the clouds' order, and lets the next run start afresh", func() {
		failInit()
		first := w.Machines()[0].Name
		var tasks []string
		options.Observer = func(e flow.Event) {
			if e.Kind == flow.TaskStarted {
				tasks = append(tasks, e.Task)
			}
		}
		Expect(destroy()).To(Succeed())
		Expect(listed).To(ContainElements("Worker "+namespace+"/root", "Machine "+namespace+"/"+first, "Secret "+namespace+"/gardenboot-host-keys"))
		Expect(strings.Join(tasks, ", ")).To(Equal("Check who owns the machines, Delete Bastion root, " +
			"Take back Infrastructure root, Take back Worker root, Take back DNSRecord root-external, Scale up machine-controller-manager, " +
			"Delete DNSRecord root-external, Delete Worker root, Delete Infrastructure root, Delete keys and records"))
		expectNothingLeft()
		Expect(stored[appsv1.Deployment](w, "machine-controller-manager").Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))

		w.onInit(succeed)
		Expect(w.finish().Machine.Name).NotTo(Equal(first))
	})

	It("goes on to delete what cannot be restored", func() {
		failInit()
		heal := w.Fail(bootstraptest.Workers, "no quota")
		options.Observer = func(e flow.Event) {
			if e.Task == "Take back Worker root" && e.Kind == flow.TaskEnded {
				heal()
			}
		}
		Expect(destroy()).To(Succeed())
		expectNothingLeft()
	})

	It("leaves Machines alone whose Worker is gone, and the next run makes no others", func() {
		failInit()
		worker := stored[extensionsv1alpha1.Worker](w, "root")
		worker.Annotations["confirmation.gardener.cloud/deletion"] = "true"
		Expect(w.Client.Update(w.ctx, worker)).To(Succeed())
		Expect(w.Client.Delete(w.ctx, worker)).To(Succeed())
		w.forbidWrites()
		Expect(destroy()).To(MatchError(ContainSubstring("has no Worker")))
		Expect(w.run()).Error().To(And(MatchError(bootstrap.ErrMachineGone), MatchError(ContainSubstring("finish the tear-down"))))
	})

	It("needs no migration to have happened", func() {
		w.FailCheck("clock", "wrong")
		Expect(w.run()).Error().To(MatchError(handover.ErrCheckFailed))
		Expect(destroy()).To(Succeed())
		expectNothingLeft()
	})

	It("finishes after it was cut off at any write", func() {
		for cut := int32(1); ; cut++ {
			begin()
			failInit()
			var writes atomic.Int32
			w.onWrite(func(client.Object) error {
				if writes.Add(1) >= cut {
					return errors.New("cut off")
				}
				return nil
			})
			if destroy() == nil {
				Expect(cut).To(BeNumerically(">", 15))
				return
			}
			Expect(handover.Destroy(w.ctx, w.Client, namespace, options)).To(Succeed(), "cut at write %d", cut)
			expectNothingLeft()
		}
	})

	DescribeTable("deletes nothing, unless forced, if init",
		func(arrange func(), want string) {
			arrange()
			w.forbidWrites()
			Expect(destroy()).To(And(MatchError(handover.ErrClusterOwnsMachines), MatchError(ContainSubstring(want))))
			Expect(listed).To(BeEmpty())
			w.config.Bootstrap.Client, options.Force = w.Client, true
			Expect(destroy()).To(Succeed())
			expectNothingLeft()
		},
		Entry("has succeeded", func() { w.finish() }, "init has succeeded"),
		Entry("is running", func() {
			w.onInit(func(ctx context.Context, _ *bootstraptest.Process) int { <-ctx.Done(); return 1 })
			w.config.Init.Timeout = brief
			Expect(w.run()).Error().To(MatchError(context.DeadlineExceeded))
		}, "init was started"),
		Entry("was started by a run that died before it could note that", func() {
			w.onWrite(func(obj client.Object) error {
				if record, ok := obj.(*corev1.ConfigMap); ok && record.Data["init"] == "started" {
					return errors.New("died")
				}
				return nil
			})
			Expect(w.run()).Error().To(MatchError(ContainSubstring("died")))
		}, "init was started"),
		Entry("is unknown after a migration", func() {
			failInit()
			Expect(w.Client.Delete(w.ctx, &corev1.ConfigMap{ObjectMeta: named("gardenboot-handover")})).To(Succeed())
		}, "no record"),
	)

	It("deletes nothing without a confirmation, or in a cluster that Gardener manages", func() {
		failInit()
		w.forbidWrites()
		Expect(handover.Destroy(w.ctx, w.Client, namespace, handover.DestroyOptions{})).To(MatchError(handover.ErrInvalidConfig))
		no := errors.New("no")
		options.Confirm = func(context.Context, []string) error { return no }
		Expect(destroy()).To(MatchError(no))

		w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "garden"}}, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "gardenlet"}})
		options.Force = true
		Expect(destroy()).To(MatchError(bootstrap.ErrManagedCluster))
	})
})

var _ = Describe("A rerun that is refused", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() {
		w = newWorld()
		w.useOwnInit()
		w.config.SkipMigration = true
	})

	It("for a wrong key leaves the user data as it was", func() {
		w.finish()
		before := stored[corev1.Secret](w, "gardenboot-user-data")
		w.config.Bootstrap.SSH.Signers, w.config.Bootstrap.Timeouts.Login = newWorld().Config.SSH.Signers, brief
		Expect(w.run()).Error().To(MatchError(ContainSubstring("Log in to machines")))
		Expect(stored[corev1.Secret](w, "gardenboot-user-data")).To(Equal(before))
	})

	DescribeTable("has not yet written the companions, if",
		func(change func(), want error) {
			w.finish()
			w.config.Companions = append(w.config.Companions, &corev1.Secret{ObjectMeta: named("new")})
			change()
			w.forbidWrites()
			Expect(w.run()).Error().To(MatchError(want))
		},
		Entry("the Worker differs", func() { w.config.Bootstrap.Worker.Spec.Pools[0].MachineType = "other" }, bootstrap.ErrWorkerDiffers),
		Entry("the Infrastructure differs", func() { w.config.Infrastructure.Spec.Region = "other" }, handover.ErrInfrastructureDiffers),
	)

	It("for an update after the migration says who owns the Worker", func() {
		w.config.SkipMigration, w.config.Bootstrap.Update = false, true
		w.finish()
		w.finish()
		w.config.Bootstrap.Worker.Spec.Pools[0].MachineType = "other"
		w.forbidWrites()
		Expect(w.run()).Error().To(MatchError(ContainSubstring("belongs to the cluster that init founds on its machines")))
		Expect(stored[extensionsv1alpha1.Worker](w, "root").Spec.Pools[0].MachineType).To(Equal("small"))
	})
})
