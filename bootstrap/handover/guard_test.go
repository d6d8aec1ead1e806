package handover_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// destroyOptions confirms everything, and reaches the machines as the handover did.
func (w *world) destroyOptions() handover.DestroyOptions {
	return handover.DestroyOptions{
		Force:   w.config.Bootstrap.Force,
		Confirm: func(context.Context, []string) error { return nil },
		Login: func(_ context.Context, c *bootstrap.Config) error {
			c.Bastion, c.SSH, c.Timeouts = w.config.Bootstrap.Bastion, w.config.Bootstrap.SSH, w.config.Bootstrap.Timeouts
			return nil
		},
	}
}

func (w *world) failInit() {
	GinkgoHelper()
	w.onInit(bootstraptest.Exit(1, ""))
	Expect(w.run()).Error().To(MatchError(handover.ErrInitFailed))
}

func (w *world) worker() *bootstrap.Worker {
	GinkgoHelper()
	c, err := w.steps().BootstrapConfig(w.ctx)
	Expect(err).NotTo(HaveOccurred())
	worker, err := bootstrap.NewWorker(c)
	Expect(err).NotTo(HaveOccurred())
	return worker
}

// footprint changes with each request that can cost a machine.
func (w *world) footprint() string {
	worker, infrastructure := &extensionsv1alpha1.Worker{}, &extensionsv1alpha1.Infrastructure{}
	key := client.ObjectKey{Namespace: namespace, Name: "root"}
	err := errors.Join(w.Client.Get(w.ctx, key, worker), w.Client.Get(w.ctx, key, infrastructure))
	return fmt.Sprint(err, worker.Generation, worker.DeletionTimestamp, string(infrastructure.Spec.SSHPublicKey), len(w.Machines()))
}

var _ = Describe("The guard", suite.FakeClock, func() {
	dieAt := func(w *world, init string) {
		w.onWrite(func(obj client.Object) error {
			if record, ok := obj.(*corev1.ConfigMap); ok && record.Data["init"] == init {
				return errors.New("died")
			}
			return nil
		})
		Expect(w.run()).Error().To(MatchError(ContainSubstring("died")))
		w.config.Bootstrap.Client = w.Client
	}
	deleteRecord := func(w *world) {
		Expect(w.Client.Delete(w.ctx, &corev1.ConfigMap{ObjectMeta: named("gardenboot-handover")})).To(Succeed())
	}
	states := []struct {
		name    string
		arrange func(*world)
		refusal string // empty: the machines may go
	}{
		{"init has not started", func(w *world) {
			w.FailCheck("clock", "wrong")
			Expect(w.run()).Error().To(MatchError(handover.ErrCheckFailed))
		}, ""},
		{"init has failed and left nothing", (*world).failInit, ""},
		{"init has failed, which the record does not know", func(w *world) {
			w.onInit(bootstraptest.Exit(1, ""))
			dieAt(w, "failed")
		}, ""},
		{"init has failed and left a kubeconfig", func(w *world) {
			w.failInit()
			w.Machines()[0].WriteFile("/etc/kubernetes/admin.conf", []byte(kubeconfig), 0o600)
		}, "admin.conf exists"},
		{"init has failed and left an API server", func(w *world) {
			w.failInit()
			w.FailCheck("no-control-plane", "kube-apiserver is running")
		}, "kube-apiserver is running"},
		{"init has failed and the machine does not answer", func(w *world) {
			w.failInit()
			w.Machines()[0].Down()
		}, "could not be asked"},
		{"init is being started", func(w *world) { dieAt(w, "started") }, "init was started"},
		{"init is running", func(w *world) {
			w.onInit(func(ctx context.Context, _ *bootstraptest.Process) int { <-ctx.Done(); return 1 })
			w.config.Init.Timeout = brief
			Expect(w.run()).Error().To(MatchError(context.DeadlineExceeded))
		}, "init was started"},
		{"init has succeeded, which the record does not know", func(w *world) { dieAt(w, "succeeded") }, "init has succeeded"},
		{"init has succeeded", func(w *world) { w.finish() }, "init has succeeded"},
		{"init has succeeded and the record is deleted", func(w *world) { w.finish(); deleteRecord(w) }, "no record"},
	}

	otherType := func(w *world) {
		w.config.Bootstrap.Update, w.config.Bootstrap.Worker.Spec.Pools[0].MachineType = true, "large"
	}
	ways := []struct {
		name string
		try  func(*world) error
		// afterMigration is the refusal that takes the guard's place then.
		afterMigration OmegaMatcher
	}{
		{"Destroy", func(w *world) error { return handover.Destroy(w.ctx, w.Client, namespace, w.destroyOptions()) }, nil},
		{"Destroy with OnlyMachines", func(w *world) error {
			options := w.destroyOptions()
			options.OnlyMachines = true
			return handover.Destroy(w.ctx, w.Client, namespace, options)
		}, MatchError(ContainSubstring("handed over"))},
		{"Worker.Destroy", func(w *world) error { return w.worker().Destroy(w.ctx) }, Succeed()},
		{"Worker.Deploy with another machine type", func(w *world) error {
			otherType(w)
			return w.worker().Deploy(w.ctx)
		}, MatchError(ContainSubstring("it is migrated"))},
		{"Worker.Deploy without a pool", func(w *world) error {
			spec := &w.config.Bootstrap.Worker.Spec
			w.config.Bootstrap.Update, spec.Pools = true, spec.Pools[:1]
			return w.worker().Deploy(w.ctx)
		}, MatchError(ContainSubstring("it is migrated"))},
		{"Run with another machine type", func(w *world) error {
			otherType(w)
			before := w.footprint()
			// What follows the update, such as the old machine's absence, is not the guard's concern.
			if _, err := w.run(); w.footprint() == before {
				return err
			}
			return nil
		}, MatchError(ContainSubstring("it is migrated"))},
		{"DeployInfrastructure with another key", func(w *world) error {
			w.config.Bootstrap.Update, w.config.Infrastructure.Spec.SSHPublicKey = true, []byte("other")
			return w.steps().DeployInfrastructure(w.ctx)
		}, Succeed()},
	}

	for _, migrate := range []bool{false, true} {
		for i, state := range states {
			It(fmt.Sprintf("judges every way to lose a machine if %s (migration: %t)", state.name, migrate), func() {
				var (
					w        *world
					before   string
					migrated bool
				)
				// A world takes a while to make, so one serves until a way has changed it.
				reset := func() {
					if w == nil || w.footprint() != before {
						w = newWorld()
						w.useOwnInit()
						w.config.SkipMigration = !migrate
						state.arrange(w)
						before = w.footprint()
						migrated = stored[extensionsv1alpha1.Worker](w, "root").Status.LastOperation.Type == "Migrate"
					}
				}
				try := func(way func(*world) error, force bool) error {
					copied := *w
					c := &copied.config
					c.Bootstrap.Worker, c.Infrastructure, c.Bootstrap.Force = c.Bootstrap.Worker.DeepCopy(), c.Infrastructure.DeepCopy(), force
					c.Bootstrap.Timeouts.Login = brief
					return way(&copied)
				}
				for _, way := range ways {
					By(way.name)
					reset()
					switch machines := len(w.Machines()); {
					case migrated && way.afterMigration != nil:
						Expect(try(way.try, true)).To(way.afterMigration)
						Consistently(w.Machines).Should(HaveLen(machines))
					case state.refusal != "":
						Expect(try(way.try, false)).To(And(MatchError(handover.ErrClusterOwnsMachines), MatchError(ContainSubstring(state.refusal))))
						Expect(w.footprint()).To(Equal(before))
					default:
						Expect(try(way.try, false)).To(Succeed())
						Expect(w.footprint()).NotTo(Equal(before))
					}
				}
				if state.refusal == "" {
					return
				}
				// The states take turns in forcing each way.
				forced := ways[i%len(ways)]
				if migrate {
					forced = ways[0]
				}
				By(forced.name + ", forced")
				reset()
				Expect(try(forced.try, true)).To(Succeed())
				Expect(w.footprint()).NotTo(Equal(before))
			})
		}
	}

	It("lets an update add machines to a running cluster, and take none away", func() {
		w := newWorld()
		w.useOwnInit()
		w.config.SkipMigration, w.config.Bootstrap.Update = true, true
		w.finish()
		pool := &w.config.Bootstrap.Worker.Spec.Pools[1]
		pool.Minimum, pool.Maximum = 2, 2
		w.finish()
		Expect(w.Machines()).To(HaveLen(3))
		pool.Minimum, pool.Maximum = 1, 1
		w.forbidWrites()
		Expect(w.run()).Error().To(MatchError(handover.ErrClusterOwnsMachines))
	})

	It("keeps the garbage collector off a Worker that has an owner and is not migrated", func() {
		w := newWorld()
		w.useOwnInit()
		w.config.SkipMigration = true
		w.config.Bootstrap.Worker.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: "theirs", UID: "theirs"}}
		w.finish()
		Expect(stored[extensionsv1alpha1.Worker](w, "root").OwnerReferences).To(ConsistOf(HaveField("Name", "theirs"), HaveField("Kind", "Namespace")))
	})

	It("needs Force after a failed init if it is given no way to the machine", func() {
		w := newWorld()
		w.failInit()
		options := w.destroyOptions()
		options.Login = nil
		Expect(handover.Destroy(w.ctx, w.Client, namespace, options)).To(And(
			MatchError(handover.ErrClusterOwnsMachines), MatchError(ContainSubstring("DestroyOptions.Login"))))
	})

	It("lets no retry of init start once a tear-down has begun", func() {
		w := newWorld()
		w.failInit()
		var writes atomic.Int32
		w.onWrite(func(obj client.Object) error {
			if _, ok := obj.(*extensionsv1alpha1.Worker); ok {
				writes.Add(1)
				return errors.New("cut off")
			}
			return nil
		})
		Expect(handover.Destroy(w.ctx, w.config.Bootstrap.Client, namespace, w.destroyOptions())).To(MatchError(ContainSubstring("cut off")))
		Expect(writes.Load()).NotTo(BeZero())
		w.config.Bootstrap.Client, w.config.Init.Retry = w.Client, true
		Expect(w.run()).Error().To(MatchError(ContainSubstring("a tear-down of these machines has begun")))
		Expect(w.inits()).To(HaveLen(1))
	})
})
