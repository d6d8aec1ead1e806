package fakeclient

import (
	"context"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/gomega"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bootstrap"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestProvision(t *testing.T) {
	g := NewWithT(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	scheme := runtime.NewScheme()
	g.Expect(bootstrap.AddToScheme(scheme)).To(Succeed())
	c := fake.NewClientBuilder().WithScheme(scheme).Build()
	worker := &extensionsv1alpha1.Worker{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shoot--garden--root", Name: "root"},
		Spec: extensionsv1alpha1.WorkerSpec{
			DefaultSpec: extensionsv1alpha1.DefaultSpec{Type: "local"},
			Pools:       []extensionsv1alpha1.WorkerPool{{Name: "control-plane", Minimum: 1, Maximum: 1}},
		},
	}

	// The installer runs beside the test, since it waits for the controllers.
	var (
		installer errgroup.Group
		machines  []bootstrap.Machine
	)
	installer.Go(func() (err error) {
		machines, err = provision(ctx, bootstrap.Config{Client: c, Worker: worker})
		return err
	})

	// It must ask for a reconcile.
	deployed := new(extensionsv1alpha1.Worker)
	g.Eventually(ctx, func() error { return c.Get(ctx, client.ObjectKeyFromObject(worker), deployed) }).Should(Succeed())
	g.Expect(deployed.Annotations).To(HaveKeyWithValue("gardener.cloud/operation", "reconcile"))

	// As machine-controller-manager, report an address.
	addresses := []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.7"}}
	g.Expect(c.Create(ctx, &machinev1alpha1.Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: worker.Namespace, Name: "machine-0"},
		Status:     machinev1alpha1.MachineStatus{Addresses: addresses},
	})).To(Succeed())

	// As the extension, take the request and report success.
	delete(deployed.Annotations, "gardener.cloud/operation")
	deployed.Status.ObservedGeneration = deployed.Generation
	deployed.Status.LastOperation = &gardencorev1beta1.LastOperation{State: gardencorev1beta1.LastOperationStateSucceeded}
	g.Expect(c.Update(ctx, deployed)).To(Succeed())

	g.Expect(installer.Wait()).To(Succeed())
	g.Expect(machines).To(ConsistOf(And(HaveField("Name", "machine-0"), HaveField("Pool", "control-plane"), HaveField("Addresses", addresses))))
}
