package interop_test

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/gardener/gardener/pkg/api/extensions/validation"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) {
	landscape.EnterTest()
	suite.MainWithGardener(m)
}

// All specs share one binary, since linking Gardener takes long.
func TestInterop(t *testing.T) {
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	suite.Run(t, "interop")
}

const patience = SpecTimeout(8 * time.Minute)

var (
	onLandscape = Label("real", "namespaces")
	// shared is served by Gardener's reconcilers alone.
	shared *landscape.Landscape
)

var _ = BeforeSuite(func(ctx SpecContext) {
	if !onLandscape.MatchesLabelFilter(GinkgoLabelFilter()) {
		return
	}
	var err error
	shared, err = landscape.Start(ctx, landscape.Options{NoReconcilers: true})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(shared.Close)
	startGardenersReconcilers(shared)
})

func newShoot(ctx context.Context, o landscape.ShootOptions) *landscape.Shoot {
	GinkgoHelper()
	shoot, err := shared.NewShoot(ctx, o)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(shoot.Close)
	return shoot
}

func configFor(shoot *landscape.Shoot, machines int32) bootstrap.Config {
	return bootstrap.Config{
		Client:  validating(shoot.Client),
		Worker:  shoot.Worker(landscape.Pool{Name: "cp", Machines: machines}),
		Bastion: &bastion.Options{Name: shoot.Name, Namespace: shoot.Namespace, Type: landscape.Type, Ingress: []netip.Prefix{shoot.Ingress}},
		SSH:     sshtarget.Config{Signers: []ssh.Signer{shoot.Signer}},
	}
}

func run(ctx context.Context, c bootstrap.Config) *bootstrap.Connector {
	GinkgoHelper()
	conn, err := bootstrap.Run(ctx, c)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(conn.Disconnect)
	return conn
}

// current returns the cluster's version of obj.
func current[T client.Object](ctx context.Context, c client.Reader, obj T) T {
	GinkgoHelper()
	fresh := obj.DeepCopyObject().(T)
	reflect.ValueOf(fresh).Elem().SetZero()
	Expect(c.Get(ctx, client.ObjectKeyFromObject(obj), fresh)).To(Succeed())
	return fresh
}

// validating holds every extension resource that we create or patch against
// Gardener's validation, as gardener-resource-manager's webhook would.
func validating(c client.WithWatch) client.WithWatch {
	return interceptor.NewClient(c, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			if err := validate(obj, nil); err != nil {
				return err
			}
			return c.Create(ctx, obj, opts...)
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			if _, ok := obj.(extensionsv1alpha1.Object); !ok {
				return c.Patch(ctx, obj, patch, opts...)
			}
			old := obj.DeepCopyObject().(client.Object)
			reflect.ValueOf(old).Elem().SetZero()
			if err := c.Get(ctx, client.ObjectKeyFromObject(obj), old); err != nil {
				return err
			}
			if err := c.Patch(ctx, obj, patch, opts...); err != nil {
				return err
			}
			return validate(obj, old)
		},
	})
}

func validate(obj, old client.Object) error {
	var errs field.ErrorList
	switch obj := obj.(type) {
	case *extensionsv1alpha1.Worker:
		errs = check(obj, old, validation.ValidateWorker, validation.ValidateWorkerUpdate)
	case *extensionsv1alpha1.Bastion:
		errs = check(obj, old, validation.ValidateBastion, validation.ValidateBastionUpdate)
	case *extensionsv1alpha1.Infrastructure:
		errs = check(obj, old, validation.ValidateInfrastructure, validation.ValidateInfrastructureUpdate)
	case *extensionsv1alpha1.DNSRecord:
		errs = check(obj, old, validation.ValidateDNSRecord, validation.ValidateDNSRecordUpdate)
	}
	if len(errs) > 0 {
		return fmt.Errorf("refused by Gardener's validation: %w", errs.ToAggregate())
	}
	return nil
}

func check[T client.Object](obj T, old client.Object, create func(T) field.ErrorList, update func(T, T) field.ErrorList) field.ErrorList {
	if old == nil {
		return create(obj)
	}
	return update(obj, old.(T))
}
