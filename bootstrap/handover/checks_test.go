package handover_test

import (
	"context"
	"errors"
	"testing/fstest"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The checks before init", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() {
		w = newWorld()
		w.create(&appsv1.Deployment{ObjectMeta: named("machine-controller-manager"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(1))}})
	})
	expectHeldBack := func(want string) {
		GinkgoHelper()
		Expect(w.run()).Error().To(And(MatchError(handover.ErrCheckFailed), MatchError(MatchRegexp(want))))
		Expect(stored[extensionsv1alpha1.Worker](w, "root").Status.LastOperation.Type).To(BeEquivalentTo("Create"))
		Expect(stored[appsv1.Deployment](w, "machine-controller-manager").Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))
		Expect(w.inits()).To(BeEmpty())
	}

	DescribeTable("hold the migration back with a remedy, unless skipped",
		func(name string) {
			w.FailCheck(name, "spoilt")
			expectHeldBack(`:\n  ` + name + `: "spoilt"; \w+`)
			w.config.Init.SkipChecks = []string{name}
			w.finish()
		},
		Entry(nil, "login"), Entry(nil, "sudo"), Entry(nil, "first-boot"), Entry(nil, "tunnel"), Entry(nil, "init-program"), Entry(nil, "containerd"),
		Entry(nil, "machine-name"), Entry(nil, "disk-space"), Entry(nil, "clock"), Entry(nil, "no-cluster"), Entry(nil, "machines"), Entry(nil, "manifests"),
	)

	It("report all failures at once, the caller's too, and come after Init.Before", func() {
		w.FailCheck("init-program", "not installed")
		w.FailCheck("clock", "wrong")
		installed := false
		w.config.Init.Before = []handover.Task{{Name: "Install", Run: func(context.Context, *sshtarget.Conn) error { installed = true; return nil }}}
		w.config.Init.Checks = []handover.Task{{Name: "mine", Run: func(context.Context, *sshtarget.Conn) error {
			if installed {
				return errors.New("no GPU")
			}
			return nil
		}}}
		expectHeldBack(`init-program: "not installed"; upload it with Init.Binary.*\n  clock: .*\n  mine: no GPU$`)
	})

	DescribeTable("find machines that are",
		func(spoil func(client.ObjectList), want string) {
			// Only once init is near, or the run would wait for other machines.
			near := false
			w.config.Init.Before = []handover.Task{{Name: "Spoil", Run: func(context.Context, *sshtarget.Conn) error { near = true; return nil }}}
			w.config.Bootstrap.Client = interceptor.NewClient(w.Client, interceptor.Funcs{
				List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
					err := c.List(ctx, list, opts...)
					if near && err == nil {
						spoil(list)
					}
					return err
				},
			})
			expectHeldBack(want)
		},
		Entry("terminating", func(list client.ObjectList) {
			if machines, ok := list.(*machinev1alpha1.MachineList); ok {
				machines.Items = append(machines.Items, machinev1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "old", DeletionTimestamp: new(metav1.Now())}})
			}
		}, "machines: the Machine old is terminating"),
		Entry("still being created", func(list client.ObjectList) {
			if machines, ok := list.(*machinev1alpha1.MachineList); ok {
				machines.Items = append(machines.Items, machinev1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "new"}})
			}
		}, "machines: the Machine new is still being created"),
		Entry("being replaced", func(list client.ObjectList) {
			if sets, ok := list.(*machinev1alpha1.MachineSetList); ok {
				sets.Items = append(sets.Items, sets.Items[0])
			}
		}, `machines: the machines of \S+ are being replaced`),
	)

	It("refuse manifests that gardenadm could not use before anything is made, and without a cluster", func() {
		w.config.Manifests = fstest.MapFS{"a/state.json": {Data: []byte(`{"kind": "ShootState"} {"kind": "Project"}`)}}
		w.forbidWrites()
		refusal := MatchError(ContainSubstring("needs a Shoot and a CloudProfile"))
		Expect(w.run()).Error().To(refusal)
		Expect(w.config.Validate()).To(refusal)
	})
})
