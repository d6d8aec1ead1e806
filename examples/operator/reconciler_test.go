package main

import (
	"context"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/runner"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The operator", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })

	installed := func() {
		GinkgoHelper()
		w.install("root", manifests())
		Expect(w.pass(time.Minute)).To(beReady(runner.ReasonSucceeded))
	}
	// duringInit returns while init runs, which ends as then does once finish is called.
	duringInit := func(then bootstraptest.Handler) (finish func()) {
		GinkgoHelper()
		held := make(chan struct{})
		w.onInit(func(ctx context.Context, p *bootstraptest.Process) int {
			select {
			case <-held:
				return then(ctx, p)
			case <-ctx.Done():
				return 143
			}
		})
		w.install("root", manifests())
		Expect(w.pass(time.Minute)).To(beReady(runner.ReasonRunning))
		Expect(w.inits()).To(Equal(1))
		return func() { close(held) }
	}
	fail := func(context.Context, *bootstraptest.Process) int { return 1 }
	machines := func() []client.Object { return w.objects(&machinev1alpha1.MachineList{}) }

	It("installs a cluster, and then writes nothing and opens no Bastion until it is asked to", func() {
		installed()
		Expect(handover.Kubeconfig(w.ctx, w.Client, namespace)).NotTo(BeEmpty())
		Expect(w.openBastions()).To(BeEmpty())
		writes, version := w.writes.Load(), w.get("root").ResourceVersion

		w.resync("root")
		w.pass(time.Minute)
		w.restart()
		Expect(w.pass(time.Minute).ResourceVersion).To(Equal(version))
		Expect(w.writes.Load()).To(Equal(writes))

		By("asking for a check of a cluster that has stopped")
		heal := w.FailCluster(bootstraptest.APIServerDown)
		w.setSpec(InstallationSpec{Recheck: "1"})
		Expect(w.pass(15 * time.Minute)).To(beReady(runner.ReasonRetrying))
		heal()
		Expect(w.pass(5 * time.Minute)).To(beReady(runner.ReasonSucceeded))
		Expect(w.bastions.Load()).To(BeEquivalentTo(2))
		Expect(w.openBastions()).To(BeEmpty())
		Expect(w.inits()).To(Equal(1))
	})

	It("reports each stage, and waits for one slow Bastion through deadlines, timeouts and a restart", func() {
		resume := w.Stall(bootstraptest.Bastions)
		w.install("root", manifests())
		Expect(w.pass(time.Minute)).To(And(beReady(runner.ReasonRunning), haveReason(runner.ConditionMachinesCreated, runner.ReasonSucceeded),
			haveReason(runner.ConditionMachinesReached, runner.ReasonPending), haveReason(runner.ConditionInitSucceeded, runner.ReasonPending)))
		w.restart()
		Expect(w.pass(16 * time.Minute)).To(beReady(runner.ReasonRetrying))
		resume()
		Expect(w.pass(time.Minute).Status.Conditions).To(And(HaveLen(4), HaveEach(HaveField("Status", metav1.ConditionTrue))))
		Expect(w.bastions.Load()).To(BeEquivalentTo(1))
		Expect(w.openBastions()).To(BeEmpty())
	})

	It("stops at wrong credentials, shows their code and not their value, and goes on with corrected ones", func() {
		heal := w.Fail(bootstraptest.Workers, "no account hunter2-cloud", gardencorev1beta1.ErrorInfraUnauthenticated)
		w.install("root", manifests())
		obj := w.pass(2 * time.Minute)
		Expect(obj).To(beReady(runner.ReasonCloudRefused))
		Expect(obj.Status.ErrorCodes).To(ConsistOf(gardencorev1beta1.ErrorInfraUnauthenticated))
		Expect(obj.Status.Conditions).To(HaveEach(HaveField("Message", Not(ContainSubstring("hunter2")))))
		Expect(w.openBastions()).To(BeEmpty())
		writes := w.writes.Load()
		w.resync("root")
		w.pass(30 * time.Minute)
		Expect(w.writes.Load()).To(Equal(writes))

		heal()
		w.setFiles(manifests("hunter2-cloud", "corrected"))
		Expect(w.pass(time.Minute)).To(And(beReady(runner.ReasonSucceeded), HaveField("Status.ErrorCodes", BeEmpty())))
	})

	DescribeTable("refuses, makes nothing, and lets the Installation go", func(files func() map[string][]byte) {
		w.install("root", files())
		Expect(w.pass(time.Second)).To(And(beReady(runner.ReasonInvalidConfig), HaveField("Status.ErrorCodes", ConsistOf(gardencorev1beta1.ErrorConfigurationProblem))))
		w.remove("root")
		Expect(w.pass(time.Second)).To(BeNil())
		Expect(w.writes.Load()).To(BeZero())
	},
		Entry("an invalid Config", func() map[string][]byte { return manifests("minimum: 1", "minimum: -1") }),
		Entry("no manifests", func() map[string][]byte { return nil }),
		Entry("a Worker in another namespace", func() map[string][]byte { return manifests(namespace, "shoot--garden--other") }),
	)

	It("stops at a Worker that differs, and removes the Bastion of the run before", func() {
		w.Stall(bootstraptest.Machines)
		w.install("root", manifests())
		w.pass(time.Minute)
		Expect(w.openBastions()).To(HaveLen(1))
		w.setFiles(manifests("maxSurge: 1", "maxSurge: 2"))
		Expect(w.pass(time.Minute)).To(And(beReady(runner.ReasonSpecDiffers), HaveField("Status.ErrorCodes", ConsistOf(gardencorev1beta1.ErrorConfigurationProblem))))
		Expect(w.openBastions()).To(BeEmpty())
	})

	It("reports a failed init, and starts it again once for each request", func() {
		w.onInit(fail)
		w.install("root", manifests())
		failed := And(beReady(runner.ReasonInitFailed), haveReason(runner.ConditionInitSucceeded, runner.ReasonInitFailed))
		Expect(w.pass(time.Minute)).To(failed)

		w.setSpec(InstallationSpec{RetryInit: "1"})
		Expect(w.pass(10 * time.Minute)).To(failed)
		w.restart()
		Expect(w.pass(time.Minute)).To(failed)
		w.setSpec(InstallationSpec{RetryInit: "1", Recheck: "1"})
		Expect(w.pass(time.Minute)).To(failed)
		Expect(w.inits()).To(Equal(2))

		w.onInit(bootstraptest.FoundCluster)
		w.setSpec(InstallationSpec{RetryInit: "2"})
		Expect(w.pass(time.Minute)).To(beReady(runner.ReasonSucceeded))
		Expect(w.inits()).To(Equal(3))
		Expect(w.bastions.Load()).To(BeEquivalentTo(1))
	})

	It("does not save a request that comes during init for the next restart", func() {
		finish := duringInit(fail)
		w.setSpec(InstallationSpec{RetryInit: "early"})
		w.pass(time.Minute)
		finish()
		Expect(w.pass(time.Minute)).To(beReady(runner.ReasonInitFailed))
		w.restart()
		Expect(w.pass(time.Minute)).To(beReady(runner.ReasonInitFailed))
		Expect(w.inits()).To(Equal(1))
	})

	DescribeTable("follows the same init, through the same Bastion, after", func(disturb func()) {
		finish := duringInit(bootstraptest.FoundCluster)
		disturb()
		Expect(w.pass(time.Minute)).To(beReady(runner.ReasonRunning))
		finish()
		Expect(w.pass(time.Minute)).To(beReady(runner.ReasonSucceeded))
		Expect(w.inits()).To(Equal(1))
		Expect(w.bastions.Load()).To(BeEquivalentTo(1))
		Expect(w.openBastions()).To(BeEmpty())
	},
		Entry("a restart", func() { w.restart() }),
		Entry("a changed spec", func() { w.setSpec(InstallationSpec{RetryInit: "early"}) }),
		Entry("manifests that were wrong for a while", func() {
			w.setFiles(manifests("minimum: 1", "minimum: -1"))
			Expect(w.pass(time.Minute)).To(beReady(runner.ReasonInvalidConfig))
			w.setFiles(nil)
			w.pass(time.Minute)
			w.setFiles(manifests())
		}),
	)

	It("refuses a cached client at once", func() {
		cached, err := client.NewWithWatch(&rest.Config{Host: "https://127.0.0.1:1"}, client.Options{Scheme: w.Client.Scheme(), Cache: &client.CacheOptions{Reader: w.Client}})
		Expect(err).NotTo(HaveOccurred())
		w.stop()
		w.uncached = cached
		w.start()
		w.install("root", manifests())
		Expect(w.pass(time.Millisecond)).To(beReady(runner.ReasonInvalidConfig))
	})

	It("owns all that it makes, together with the Namespace, which keeps the garbage collector off", func() {
		finish := duringInit(bootstraptest.FoundCluster)
		made := w.objects(&extensionsv1alpha1.BastionList{}, &corev1.SecretList{})
		finish()
		owner := w.pass(time.Minute)
		made = append(made, w.objects(&extensionsv1alpha1.WorkerList{}, &extensionsv1alpha1.InfrastructureList{}, &extensionsv1alpha1.DNSRecordList{}, &corev1.ConfigMapList{}, &corev1.SecretList{})...)
		Expect(made).To(ContainElements(HaveField("Name", "gardenboot-host-keys"), HaveField("Name", "gardenboot-handover"), HaveField("Name", "kubeconfig")))
		for _, obj := range made {
			_, isSecret := obj.(*corev1.Secret)
			switch {
			case isSecret && (obj.GetName() == "root" || strings.HasPrefix(obj.GetName(), namespace)): // the test's and the extension's
				Expect(obj.GetLabels()).NotTo(HaveKey(runner.OwnerLabel))
				continue
			case obj.GetName() == "gardenboot-bastion-root":
				Expect(obj.GetOwnerReferences()).To(ConsistOf(HaveField("Kind", "Bastion")))
			default:
				Expect(metav1.IsControlledBy(obj, owner)).To(BeTrue(), obj.GetName())
				Expect(obj.GetOwnerReferences()).To(ContainElement(HaveField("Kind", "Namespace")))
			}
			Expect(obj.GetLabels()).To(HaveKeyWithValue(runner.OwnerLabel, string(owner.UID)))
		}
	})

	It("refuses a second Installation for the namespace, whose deletion deletes nothing", func() {
		w.Stall(bootstraptest.Bastions)
		w.install("root", manifests())
		w.install("second", manifests())
		w.pass(time.Minute)
		Expect([]*Installation{w.get("root"), w.get("second")}).To(ConsistOf(beReady(runner.ReasonRunning), beReady(runner.ReasonNotOwner)))
		refused := "second"
		if meta.FindStatusCondition(w.get("root").Status.Conditions, runner.ConditionReady).Reason == runner.ReasonNotOwner {
			refused = "root"
		}
		w.remove(refused)
		w.pass(time.Minute)
		Expect(w.get(refused)).To(BeNil())
		Expect(machines()).To(HaveLen(2))
		Expect(w.openBastions()).To(ConsistOf(HaveField("DeletionTimestamp", BeNil())))
	})

	Describe("when the Installation is deleted", func() {
		expectGone := func() {
			GinkgoHelper()
			Expect(w.pass(11 * time.Minute)).To(BeNil())
			Expect(w.objects(&machinev1alpha1.MachineList{}, &extensionsv1alpha1.BastionList{}, &extensionsv1alpha1.InfrastructureList{}, &corev1.ConfigMapList{})).To(BeEmpty())
		}

		It("tears an unfinished run down, even without the manifests", func() {
			resume := w.Stall(bootstraptest.Bastions)
			w.install("root", manifests())
			w.pass(time.Minute)
			w.remove("root")
			Expect(w.Client.Delete(w.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "root"}})).To(Succeed())
			w.resync("root")
			w.pass(time.Second)
			resume()
			expectGone()
		})

		It("waits for a running init, and tears down once that has failed", func() {
			finish := duringInit(fail)
			w.remove("root")
			Expect(w.pass(time.Minute)).To(beReady(runner.ReasonRetrying))
			Expect(machines()).To(HaveLen(2))
			finish()
			expectGone()
		})

		It("keeps the machines of a running cluster until it is forced", func() {
			installed()
			w.remove("root")
			Expect(w.pass(time.Minute)).To(beReady(runner.ReasonClusterOwnsMachines))
			Expect(machines()).To(HaveLen(2))
			w.setSpec(InstallationSpec{ForceDelete: true})
			expectGone()
		})

		It("removes the Bastion and no machine if somebody has removed the finalizer", func() {
			w.Stall(bootstraptest.Machines)
			w.install("root", manifests())
			obj := w.pass(time.Minute)
			Expect(w.openBastions()).To(HaveLen(1))
			obj.Finalizers = nil
			Expect(w.Client.Update(w.ctx, obj)).To(Succeed())
			w.remove("root")
			Expect(w.pass(time.Minute)).To(BeNil())
			Expect(w.openBastions()).To(BeEmpty())
			Expect(w.objects(&extensionsv1alpha1.WorkerList{})).To(ConsistOf(HaveField("DeletionTimestamp", BeNil())))
		})
	})
})
