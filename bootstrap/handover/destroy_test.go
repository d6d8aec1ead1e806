package handover_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bastion"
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
		options = w.destroyOptions()
		options.Confirm = func(_ context.Context, objects []string) error { listed = objects; return nil }
	}
	BeforeEach(begin)
	destroy := func() error { return handover.Destroy(w.ctx, w.config.Bootstrap.Client, namespace, options) }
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
		w.failInit()
		first := w.Machines()[0].Name
		var tasks []string
		options.Observer = func(e flow.Event) {
			if e.Kind == flow.TaskStarted {
				tasks = append(tasks, e.Task)
			}
		}
		Expect(destroy()).To(Succeed())
		Expect(listed).To(ContainElements("Worker "+namespace+"/root", "Machine "+namespace+"/"+first, "Secret "+namespace+"/gardenboot-host-keys"))
		for _, order := range [][]string{
			{"Check who owns the machines", "Delete Bastion root", "Take back Worker root", "Scale up machine-controller-manager",
				"Delete Worker root", "Delete Infrastructure root", "Delete keys and records"},
			{"Take back Infrastructure root", "Take back DNSRecord root-external", "Delete DNSRecord root-external", "Delete keys and records"},
		} {
			Expect(strings.Join(tasks, ", ")).To(MatchRegexp(strings.Join(order, ".*")))
		}
		expectNothingLeft()
		Expect(stored[appsv1.Deployment](w, "machine-controller-manager").Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))

		w.onInit(succeed)
		Expect(w.finish().Machine.Name).NotTo(Equal(first))
	})

	It("goes on to delete what cannot be restored", func() {
		w.failInit()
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
		w.failInit()
		worker := stored[extensionsv1alpha1.Worker](w, "root")
		worker.Annotations["confirmation.gardener.cloud/deletion"] = "true"
		Expect(w.Client.Update(w.ctx, worker)).To(Succeed())
		Expect(w.Client.Delete(w.ctx, worker)).To(Succeed())
		w.forbidWrites()
		Expect(destroy()).To(MatchError(ContainSubstring("has no Worker")))
		Expect(w.run()).Error().To(And(MatchError(bootstrap.ErrMachineGone), MatchError(ContainSubstring("finish the tear-down"))))
	})

	It("spares a running cluster whose Worker and Machine objects were removed by hand", func() {
		w.finish()
		Expect(w.worker().Destroy(w.ctx)).To(Succeed())
		w.config.Bootstrap.Client = interceptor.NewClient(w.Client, interceptor.Funcs{
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, o ...client.ListOption) error {
				if _, hidden := list.(*machinev1alpha1.MachineList); hidden {
					return nil
				}
				return c.List(ctx, list, o...)
			},
		})
		// machine-controller-manager would take the machines for orphans.
		expectScaledDown := func() {
			GinkgoHelper()
			Expect(stored[appsv1.Deployment](w, "machine-controller-manager").Spec.Replicas).To(HaveValue(BeZero()))
		}
		options.OnlyMachines = true
		Expect(destroy()).To(Succeed())
		expectScaledDown()

		options.OnlyMachines = false
		Expect(destroy()).To(MatchError(handover.ErrClusterOwnsMachines))
		expectScaledDown()
		Expect(stored[extensionsv1alpha1.DNSRecord](w, "root-external").DeletionTimestamp).To(BeNil())
		options.Force = true
		Expect(destroy()).To(Succeed())
	})

	It("needs no right to the record or to machine-controller-manager for a Worker that was never handed over", func() {
		w.FailCheck("clock", "wrong")
		Expect(w.run()).Error().To(MatchError(handover.ErrCheckFailed))
		w.config.Bootstrap.Client = interceptor.NewClient(w.Client, interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, o ...client.GetOption) error {
				if key.Name == "gardenboot-handover" || key.Name == "machine-controller-manager" {
					return apierrors.NewForbidden(schema.GroupResource{}, key.Name, errors.New("no such rule"))
				}
				return c.Get(ctx, key, obj, o...)
			},
		})
		options.OnlyMachines = true
		Expect(destroy()).To(Succeed())
		Expect(w.Machines()).To(BeEmpty())
	})

	It("deletes the machines if it cannot delete the Bastion that it has made to ask one", func() {
		w.failInit()
		Expect(bastion.Remove(w.ctx, w.Client, namespace, "root")).To(Succeed())
		w.onWrite(func(obj client.Object) error {
			if _, ok := obj.(*extensionsv1alpha1.Bastion); ok && obj.GetAnnotations()["confirmation.gardener.cloud/deletion"] != "" {
				return errors.New("it is locked")
			}
			return nil
		})
		Expect(destroy()).To(MatchError(MatchRegexp(`(?s)it is locked.*These are left.*  Bastion `)))
		Expect(w.Machines()).To(BeEmpty())
		w.config.Bootstrap.Client = w.Client
		Expect(destroy()).To(Succeed())
		expectNothingLeft()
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
			w.failInit()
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

	DescribeTable("deletes the machines, and lists what is left, if it cannot delete", func(kind bootstraptest.Kind, left string) {
		w.failInit()
		heal := w.Fail(kind, "it is locked")
		err := destroy()
		Expect(w.Machines()).To(BeEmpty())
		Expect(err).To(MatchError(And(ContainSubstring("it is locked"), MatchRegexp(`(?s)These are left.*  `+left), Not(MatchRegexp(`(?s)These are left.*Worker`)))))
		heal()
		Expect(destroy()).To(Succeed())
		expectNothingLeft()
	},
		Entry("the DNSRecord", bootstraptest.DNSRecords, "DNSRecord "+namespace+"/root-external"),
		Entry("the Infrastructure", bootstraptest.Infrastructures, "Infrastructure "+namespace+"/root"),
	)

	It("deletes the machines, and keeps the Infrastructure, if it cannot delete the Bastion", func() {
		w.FailCheck("clock", "wrong")
		Expect(w.run()).Error().To(MatchError(handover.ErrCheckFailed))
		w.Fail(bootstraptest.Bastions, "it is locked")
		err := destroy()
		Expect(w.Machines()).To(BeEmpty())
		Expect(err).To(MatchError(MatchRegexp(`(?s)These are left.*  Bastion .*  Infrastructure `)))
	})

	It("gives corrected credentials to a deletion that is stuck on the old ones", func() {
		w.failInit()
		heal := w.Fail(bootstraptest.Workers, "expired credentials")
		Expect(destroy()).To(MatchError(ContainSubstring("expired credentials")))
		w.onWrite(func(obj client.Object) error {
			if secret, ok := obj.(*corev1.Secret); ok && string(secret.Data["account"]) == "corrected" {
				heal()
			}
			return nil
		})
		options.Companions = []client.Object{
			&corev1.Secret{ObjectMeta: named("cloudprovider"), StringData: map[string]string{"account": "corrected"}},
			&corev1.Secret{ObjectMeta: named("unused")},
		}
		Expect(destroy()).To(Succeed())
		expectNothingLeft()
	})

	DescribeTable("scales machine-controller-manager up although nothing was migrated", func(onlyMachines bool) {
		w.FailCheck("clock", "wrong")
		Expect(w.run()).Error().To(MatchError(handover.ErrCheckFailed))
		Expect(w.steps().ScaleDown(w.ctx)).To(Succeed())
		options.OnlyMachines = onlyMachines
		Expect(destroy()).To(Succeed())
		Expect(w.Machines()).To(BeEmpty())
		Expect(stored[appsv1.Deployment](w, "machine-controller-manager").Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))
	},
		Entry("for everything", false),
		Entry("for only the machines", true),
	)

	It("deletes nothing without a confirmation, or in a cluster that Gardener manages", func() {
		w.failInit()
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
