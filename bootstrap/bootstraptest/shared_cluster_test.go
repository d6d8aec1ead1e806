package bootstraptest_test

import (
	"context"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
)

// clusterSpecs follow one Worker through its life, in order.
func clusterSpecs(newWorld world) {
	var (
		config bootstrap.Config
		c      client.Client
		conn   *bootstrap.Connector
		worker *extensionsv1alpha1.Worker
	)
	confirm := merge(`{"metadata":{"annotations":{"confirmation.gardener.cloud/deletion":"true"}}}`)
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: worker.Namespace, Name: name} }
	machines := func(ctx context.Context) ([]machinev1alpha1.Machine, error) {
		var list machinev1alpha1.MachineList
		err := c.List(ctx, &list, client.InNamespace(worker.Namespace))
		return list.Items, err
	}

	BeforeAll(func(ctx SpecContext) {
		config = newWorld(ctx)
		c, worker = config.Client, config.Worker.DeepCopy()
		conn = run(ctx, config)
	})

	It("reconciles the Worker and the Bastion", func(ctx SpecContext) {
		Expect(state(ctx, c, worker)).To(Equal("Create Succeeded"))
		Expect(worker.Finalizers).To(ConsistOf("extensions.gardener.cloud/worker"))
		Expect(worker.UID).NotTo(BeEmpty())
		Expect([]int64{worker.Generation, worker.Status.ObservedGeneration}).To(HaveEach(BeEquivalentTo(1)))
		Expect(worker.Status.MachineDeployments).To(ConsistOf(HaveField("Name", worker.Namespace+"-control-plane-z1")))

		b := bastionOf(config)
		Expect(state(ctx, c, b)).To(Equal("Create Succeeded"))
		Expect(b.Finalizers).To(ConsistOf("extensions.gardener.cloud/bastion"))
		Expect(b.Status.LastError).To(BeNil())
		Expect(b.Status.Ingress.IP).NotTo(BeEmpty())
	})

	It("makes a Machine that has addresses, and no label of its pool or node", func(ctx SpecContext) {
		Expect(conn.Machines()).To(ConsistOf(And(HaveField("Pool", "control-plane"), HaveField("Zone", "zone-a"), HaveField("ProviderID", Not(BeEmpty())))))
		Expect(machines(ctx)).To(ConsistOf(And(
			HaveField("Labels", And(HaveKeyWithValue("name", worker.Namespace+"-control-plane-z1"), Not(HaveKey("node")), Not(HaveKey("worker.gardener.cloud/pool")))),
			HaveField("OwnerReferences", ConsistOf(HaveField("Kind", "MachineSet"))),
			HaveField("Status.CurrentStatus.Phase", machinev1alpha1.MachineAvailable),
			HaveField("Status.Addresses", ContainElements(
				corev1.NodeAddress{Type: corev1.NodeHostName, Address: "machine-" + conn.Machines()[0].Name}, HaveField("Type", corev1.NodeInternalIP))),
		)))
	})

	It("lets only the bastion reach the machine, and only on port 22", func(ctx SpecContext) {
		direct := config
		direct.Bastion, direct.Internal, direct.Timeouts.Login = nil, true, time.Second
		Expect(bootstrap.Attach(ctx, direct)).Error().To(Or(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring("no route"))))

		options := *config.Bastion
		options.Name, options.Namespace, options.Type, options.Guest = worker.Name, worker.Namespace, worker.Spec.Type, true
		b, err := bastion.Open(ctx, c, options)
		Expect(err).NotTo(HaveOccurred())
		defer func() { Expect(b.Close(ctx)).To(Succeed()) }()
		host := "machine-" + conn.Machines()[0].Name
		link, err := b.DialContext(ctx, "tcp", host+":22")
		Expect(err).NotTo(HaveOccurred())
		Expect(link.Close()).To(Succeed())
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		Expect(b.DialContext(brief, "tcp", host+":6443")).Error().To(Or(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring("rejected"))))
	})

	It("writes nothing to the Worker on a rerun", func(ctx SpecContext) {
		before := worker.ResourceVersion
		again, err := bootstrap.Run(ctx, config)
		Expect(err).NotTo(HaveOccurred())
		Expect(conn.Close(ctx)).To(Succeed()) // leaves the Bastion to the rerun
		conn = again
		Expect(state(ctx, c, worker)).To(Equal("Create Succeeded"))
		Expect(worker.ResourceVersion).To(Equal(before))
	})

	It("counts generations of the spec alone, and acts on the annotation alone", func(ctx SpecContext) {
		Expect(c.Patch(ctx, worker, merge(`{"metadata":{"labels":{"a":"b"}},"status":{"observedGeneration":9}}`))).To(Succeed())
		Expect([]int64{worker.Generation, worker.Status.ObservedGeneration}).To(Equal([]int64{1, 1}))
		Expect(c.Patch(ctx, worker, merge(`{"spec":{"sshPublicKey":"YQ=="}}`))).To(Succeed())
		Expect(state(ctx, c, worker)).To(Equal("Create Succeeded"))
		Expect([]int64{worker.Generation, worker.Status.ObservedGeneration}).To(Equal([]int64{2, 1}))

		Expect(c.Patch(ctx, worker, operation("reconcile"))).To(Succeed())
		Eventually(state).WithArguments(ctx, c, worker).Should(Equal("Reconcile Succeeded"))
		Expect(worker.Status.ObservedGeneration).To(BeEquivalentTo(2))
	})

	It("refuses what Gardener's webhook and the API server refuse", func(ctx SpecContext) {
		Expect(c.Patch(ctx, bastionOf(config), merge(`{"spec":{"userData":"YQ=="}}`))).To(MatchError(ContainSubstring("immutable")))
		Expect(c.Patch(ctx, worker.DeepCopy(), merge(`{"spec":{"region":"elsewhere"}}`))).To(MatchError(ContainSubstring("immutable")))
		Expect(c.Delete(ctx, bastionOf(config))).To(MatchError(ContainSubstring("confirmation.gardener.cloud/deletion")))
		Expect(c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "missing", Name: "a"}})).To(MatchError(apierrors.IsNotFound, "IsNotFound"))

		ended, cancel := context.WithCancel(ctx)
		cancel()
		Expect(c.Create(ended, &corev1.Secret{ObjectMeta: named("late")})).To(MatchError(context.Canceled))
	})

	It("stores a Secret's stringData as data", func(ctx SpecContext) {
		secret := &corev1.Secret{ObjectMeta: named("text"), StringData: map[string]string{"a": "b"}}
		Expect(c.Create(ctx, secret)).To(Succeed())
		Expect(secret.Data).To(Equal(map[string][]byte{"a": []byte("b")}))
	})

	It("takes an Infrastructure and a DNSRecord through migration", func(ctx SpecContext) {
		infrastructure := &extensionsv1alpha1.Infrastructure{ObjectMeta: named("network"), Spec: extensionsv1alpha1.InfrastructureSpec{
			DefaultSpec: worker.Spec.DefaultSpec, Region: worker.Spec.Region, SecretRef: worker.Spec.SecretRef,
		}}
		record := &extensionsv1alpha1.DNSRecord{ObjectMeta: named("api"), Spec: extensionsv1alpha1.DNSRecordSpec{
			DefaultSpec: worker.Spec.DefaultSpec, SecretRef: worker.Spec.SecretRef, Name: "api.cluster.test", RecordType: "A", Values: []string{"192.0.2.1"},
		}}
		for _, obj := range []extensionsv1alpha1.Object{infrastructure, record} {
			obj.SetAnnotations(map[string]string{"gardener.cloud/operation": "reconcile"})
			Expect(c.Create(ctx, obj)).To(Succeed())
			Eventually(state).WithArguments(ctx, c, obj).Should(Equal("Create Succeeded"))
			Expect(c.Patch(ctx, obj, operation("migrate"))).To(Succeed())
			Eventually(state).WithArguments(ctx, c, obj).Should(Equal("Migrate Succeeded"))
			Expect(obj.GetFinalizers()).To(BeEmpty())
			Expect(c.Patch(ctx, obj, operation("restore"))).To(Succeed())
			Eventually(state).WithArguments(ctx, c, obj).Should(Equal("Restore Succeeded"))
		}
		Expect(infrastructure.Status.ProviderStatus).NotTo(BeNil())
	})

	It("keeps the machine of a migrated Worker, even when that is deleted", func(ctx SpecContext) {
		Expect(c.Patch(ctx, worker, operation("migrate"))).To(Succeed())
		Eventually(state).WithArguments(ctx, c, worker).Should(Equal("Migrate Succeeded"))
		Expect(worker.Finalizers).To(BeEmpty())

		Expect(c.Patch(ctx, worker, confirm)).To(Succeed())
		Expect(c.Delete(ctx, worker)).To(Succeed())
		Expect(state(ctx, c, worker)).To(Equal("gone"))
		Expect(machines(ctx)).To(ConsistOf(HaveField("DeletionTimestamp", BeNil())))
		Expect(firstHost(ctx, conn).Shell(showContext).Run(ctx)).To(Succeed())
	})

	It("removes the Bastion on Close", func(ctx SpecContext) {
		Expect(conn.Close(ctx)).To(Succeed())
		Expect(state(ctx, c, bastionOf(config))).To(Equal("gone"))
	})
}
