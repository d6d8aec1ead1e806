package landscape_test

import (
	"context"
	"net"
	"time"

	core "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

var _ = Describe("The extension", Label("real", "namespaces"), func() {
	newRecord := func(shoot *landscape.Shoot) *extensionsv1alpha1.DNSRecord {
		return &extensionsv1alpha1.DNSRecord{
			ObjectMeta: metav1.ObjectMeta{Namespace: shoot.Namespace, Name: "external"},
			Spec: extensionsv1alpha1.DNSRecordSpec{
				DefaultSpec: extensionsv1alpha1.DefaultSpec{Type: landscape.Type},
				Name:        "api.example.test", RecordType: extensionsv1alpha1.DNSRecordTypeA, Values: []string{"192.0.2.1"},
			},
		}
	}

	together.It("spreads a Worker's pools over their zones, and deletes a pool that is left out", func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		worker := shoot.Worker(landscape.Pool{Name: "cp", Machines: 3, Zones: []string{"a", "b"}}, landscape.Pool{Name: "extra", Machines: 1})
		deploy(ctx, worker)
		Eventually(state(ctx, worker)).Should(Equal("Create Succeeded"))
		Expect(worker.Finalizers).To(ConsistOf("extensions.gardener.cloud/worker"))
		Expect(worker.Status.MachineDeployments).To(HaveLen(3))
		var deployments machinev1alpha1.MachineDeploymentList
		Expect(shoot.Client.List(ctx, &deployments, client.InNamespace(shoot.Namespace), client.MatchingLabels{constants.LabelWorkerPool: "cp"})).To(Succeed())
		Expect(deployments.Items).To(HaveExactElements(HaveField("Spec.Replicas", int32(2)), HaveField("Spec.Replicas", int32(1))))
		Expect(machines(ctx, shoot)).To(HaveEach(HaveField("Labels", And(HaveKey("name"), Not(HaveKey(constants.LabelWorkerPool))))))
		Expect(shoot.Cloud.Running().Machines).To(Equal(4))

		worker.Spec.Pools = worker.Spec.Pools[:1]
		Expect(shoot.Client.Update(ctx, worker)).To(Succeed())
		annotate(ctx, worker, constants.GardenerOperation, constants.GardenerOperationReconcile)
		Eventually(state(ctx, worker)).Should(Equal("Reconcile Succeeded"))
		Expect(shoot.Cloud.Running().Machines).To(Equal(3))
		Expect(shoot.Cloud.Created().Machines).To(Equal(4))
	})

	It("leaves a migrated Worker and its machines alone", func(ctx SpecContext) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		bootMachine(ctx, shoot)
		worker := shoot.Worker()
		annotate(ctx, worker, constants.GardenerOperation, constants.GardenerOperationMigrate)
		Eventually(state(ctx, worker)).Should(Equal("Migrate Succeeded"))
		Expect(worker.Finalizers).To(BeEmpty())

		annotate(ctx, worker, constants.GardenerOperation, constants.GardenerOperationReconcile)
		Eventually(state(ctx, worker)).Should(Equal("Migrate Succeeded"))
		Consistently(state(ctx, worker), "300ms").Should(Equal("Migrate Succeeded"))
		annotate(ctx, worker, constants.ConfirmationDeletion, "true")
		Expect(shoot.Client.Delete(ctx, worker)).To(Succeed())
		Expect(state(ctx, worker)()).To(Equal("gone"))
		Expect(shoot.Cloud.Running().Machines).To(Equal(1))
	})

	together.It("takes a Bastion through Error to Succeeded, and deletes it only when that is confirmed", func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		watch, err := shoot.Client.Watch(ctx, &extensionsv1alpha1.BastionList{}, client.InNamespace(shoot.Namespace))
		Expect(err).NotTo(HaveOccurred())
		defer watch.Stop()
		bastion := newBastion(shoot, shoot.Ingress.String(), "")
		deploy(ctx, bastion)
		var states []core.LastOperationState
		for event := range watch.ResultChan() {
			bastion = event.Object.(*extensionsv1alpha1.Bastion)
			if last := bastion.Status.LastOperation; last != nil {
				if states = append(states, last.State); last.State == core.LastOperationStateSucceeded {
					break
				}
			}
		}
		Expect(states[:3]).To(HaveExactElements(core.LastOperationStateProcessing, core.LastOperationStateError, core.LastOperationStateProcessing))
		Expect(bastion.Status.LastError).To(BeNil())
		Expect(bastion.Status.ObservedGeneration).To(Equal(bastion.Generation))

		bastion.Spec.UserData = []byte("other")
		Expect(shoot.Client.Update(ctx, bastion)).To(MatchError(ContainSubstring("spec.userData: field is immutable")))
		Expect(shoot.Client.Delete(ctx, bastion)).To(MatchError(ContainSubstring("annotation to delete")))
		annotate(ctx, bastion, constants.ConfirmationDeletion, "true")
		Expect(shoot.Client.Delete(ctx, bastion)).To(Succeed())
		Eventually(state(ctx, bastion)).Should(Equal("gone"))
		Expect(shoot.Cloud.Running()).To(BeZero())
	})

	together.It("serves the host key that a bastion's user data installs, and only to its ingress", func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		bastion := newBastion(shoot, "192.0.2.0/24", "umask 077; echo '"+string(shoot.PrivateKey)+"' >/etc/ssh/ssh_host_ed25519_key; rm /etc/ssh/*.pub")
		deploy(ctx, bastion)
		Eventually(state(ctx, bastion)).Should(Equal("Create Succeeded"))
		Expect(shoot.Cloud.Bastion("jump").WaitBooted(ctx)).To(Succeed())
		Expect(net.DialTimeout("tcp", bastion.Status.Ingress.IP+":22", 300*time.Millisecond)).Error().To(MatchError(ContainSubstring("timeout")))

		bastion.Spec.Ingress[0].IPBlock.CIDR = "0.0.0.0/0"
		Expect(shoot.Client.Update(ctx, bastion)).To(Succeed())
		annotate(ctx, bastion, constants.GardenerOperation, constants.GardenerOperationReconcile)
		Eventually(state(ctx, bastion)).Should(Equal("Reconcile Succeeded"))
		mustLogin(ctx, shoot, net.Dial, bastion.Status.Ingress.IP, shoot.Signer.PublicKey())
	})

	It("acts on a changed spec only with the operation annotation", func(ctx SpecContext) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		record := newRecord(shoot)
		deploy(ctx, record)
		Eventually(state(ctx, record)).Should(Equal("Create Succeeded"))
		record.Spec.Values = []string{"192.0.2.2"}
		Expect(shoot.Client.Update(ctx, record)).To(Succeed())
		Consistently(shoot.Cloud.Record, "300ms").WithArguments("api.example.test").Should(ConsistOf("192.0.2.1"))
		annotate(ctx, record, constants.GardenerOperation, constants.GardenerOperationReconcile)
		Eventually(shoot.Cloud.Record).WithArguments("api.example.test").Should(ConsistOf("192.0.2.2"))
	})

	It("reports the cloud's error with its code, and retries", func(ctx SpecContext) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		shoot.Cloud.SetFailure(&cloud.Error{Code: core.ErrorInfraUnauthenticated, Message: "token revoked"})
		infrastructure := &extensionsv1alpha1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Namespace: shoot.Namespace, Name: shoot.Name}}
		infrastructure.Spec.Type = landscape.Type
		deploy(ctx, infrastructure)
		Eventually(state(ctx, infrastructure)).Should(Equal("Create Error"))
		Expect(infrastructure.Status.LastError.Codes).To(ConsistOf(core.ErrorInfraUnauthenticated))
		shoot.Cloud.SetFailure(nil)
		Eventually(state(ctx, infrastructure)).Should(Equal("Create Succeeded"))
		Expect(infrastructure.Status.NodesCIDR).To(HaveValue(Equal(shoot.Cloud.Private.IPv4.String())))
	})

	It("waits for state, and then restores", func(ctx SpecContext) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		record := newRecord(shoot)
		record.Annotations = map[string]string{constants.GardenerOperation: constants.GardenerOperationWaitForState}
		Expect(shoot.Client.Create(ctx, record)).To(Succeed())
		Consistently(state(ctx, record), "300ms").Should(Equal("no status"))
		annotate(ctx, record, constants.GardenerOperation, constants.GardenerOperationRestore)
		Eventually(state(ctx, record)).Should(Equal("Restore Succeeded"))
		Consistently(state(ctx, record), "300ms").Should(Equal("Restore Succeeded"))
	})

	DescribeTable("writes no status",
		func(ctx SpecContext, spoil func(SpecContext, *extensionsv1alpha1.DNSRecord)) {
			record := newRecord(newShoot(ctx, landscape.ShootOptions{}))
			spoil(ctx, record)
			deploy(ctx, record)
			Consistently(state(ctx, record), "500ms", "50ms").Should(Equal("no status"))
		},
		Entry("for another type", func(_ SpecContext, r *extensionsv1alpha1.DNSRecord) { r.Spec.Type = "aws" }),
		Entry("for another class", func(_ SpecContext, r *extensionsv1alpha1.DNSRecord) {
			r.Spec.Class = new(extensionsv1alpha1.ExtensionClassGarden)
		}),
		Entry("without a Cluster", func(ctx SpecContext, r *extensionsv1alpha1.DNSRecord) {
			Expect(shared.Client.Delete(ctx, &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace}})).To(Succeed())
		}),
	)
})
