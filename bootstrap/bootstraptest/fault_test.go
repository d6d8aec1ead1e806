package bootstraptest_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("A fault", suite.FakeClock, func() {
	DescribeTable("reaches the installer with its code, in each run until it is healed",
		func(ctx SpecContext, kind bootstraptest.Kind) {
			env := newEnv(bootstraptest.Options{})
			heal := env.Fail(kind, "no cores left", gardencorev1beta1.ErrorInfraQuotaExceeded)
			if kind == bootstraptest.Bastions {
				env.Config.Bastion.KeepOnFailure = true // its deletion would fail too
			}
			for range 2 {
				_, err := bootstrap.Run(ctx, env.Config)
				Expect(err).To(MatchError(ContainSubstring("no cores left")))
				failure, _ := errors.AsType[*bootstrap.WaitError](err)
				Expect(failure.Codes()).To(ConsistOf(gardencorev1beta1.ErrorInfraQuotaExceeded))
			}
			heal()
			Expect(run(ctx, env.Config).Machines()).To(HaveLen(1))
		},
		Entry(nil, bootstraptest.Workers), Entry(nil, bootstraptest.Machines), Entry(nil, bootstraptest.Bastions),
	)

	DescribeTable("stalls a controller until it is resumed",
		func(ctx SpecContext, kind bootstraptest.Kind, stalled string) {
			env := newEnv(bootstraptest.Options{})
			resume := env.Stall(kind)
			Expect(env.Client.Create(ctx, env.Config.Worker)).To(Succeed())
			Expect(state(ctx, env.Client, env.Config.Worker)).To(Equal(stalled))
			resume()
			Expect(state(ctx, env.Client, env.Config.Worker)).To(Equal("Create Succeeded"))
		},
		Entry(nil, bootstraptest.Workers, "no status"), Entry(nil, bootstraptest.Machines, "Create Processing"),
	)

	It("of an unknown kind fails the test", func() {
		t := new(spyT)
		bootstraptest.New(t, bootstraptest.Options{}).Stall("Pod")
		Expect(t.Failures()).To(ConsistOf(ContainSubstring(`no controller runs for the kind "Pod"`)))
	})
})

func TestTimeoutsPassAtOnceInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := bootstraptest.New(t, bootstraptest.Options{Boot: func(m *bootstraptest.Machine) { time.AfterFunc(2*time.Minute, m.Down()) }})
		began := time.Now()
		resume := env.Stall(bootstraptest.Workers)
		if _, err := bootstrap.Run(t.Context(), env.Config); err == nil || !strings.Contains(err.Error(), "no status") {
			t.Fatalf("with a stalled controller, Run returned %v", err)
		}

		resume()
		conn, err := bootstrap.Run(t.Context(), env.Config)
		if err != nil {
			t.Fatal(err)
		}
		if waited := time.Since(began).Truncate(time.Minute); waited != 12*time.Minute {
			t.Errorf("the Worker's timeout and a slow boot took %s", waited)
		}
		if err := conn.Close(t.Context()); err != nil {
			t.Error(err)
		}
	})
}
