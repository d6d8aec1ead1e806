package handover_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Migration", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })

	It("names the resource that is stuck, holds init back, and is completed by a rerun", func() {
		var resume func()
		w.config.Bootstrap.Observer = func(e flow.Event) {
			if e.Task == "Choose the first machine" && e.Kind == flow.TaskEnded && resume == nil {
				resume = w.Stall(bootstraptest.Workers)
			}
		}
		w.config.Timeout = 4 * brief
		Expect(w.run()).Error().To(MatchError(ContainSubstring("the migration of Worker shoot--garden--root/root")))
		Expect(w.inits()).To(BeEmpty())
		resume()
		w.config.Timeout = 0
		w.finish()
	})

	It("gives up at once if the scale-down is refused", func() {
		w.create(&appsv1.Deployment{ObjectMeta: named("machine-controller-manager")})
		w.forbidWrites()
		Expect(w.steps().ScaleDown(w.ctx)).To(MatchError(HavePrefix("patch the scale of Deployment shoot--garden--root/machine-controller-manager")))
	})

	It("waits for the last pod of machine-controller-manager", func() {
		w.create(&appsv1.Deployment{ObjectMeta: named("machine-controller-manager")})
		w.config.Timeout = brief
		w.config.Bootstrap.Client = interceptor.NewClient(w.Client, interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, o ...client.GetOption) error {
				defer func() { obj.(*appsv1.Deployment).Status.TerminatingReplicas = new(int32(1)) }()
				return c.Get(ctx, key, obj, o...)
			},
		})
		Expect(w.steps().ScaleDown(w.ctx)).To(MatchError(ContainSubstring("pods left: 1")))
	})
})
