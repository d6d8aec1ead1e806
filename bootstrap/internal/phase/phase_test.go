package phase_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/gardenboot/gardenboot/bootstrap/internal/phase"
	"github.com/gardenboot/gardenboot/flow"
)

func TestPhase(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "phase")
}

var _ = Describe("Run", func() {
	var r *phase.Run
	BeforeEach(func() { r = new(phase.Run) })
	set := func(id phase.ID, names ...string) {
		var tasks []flow.Task
		for _, name := range names {
			tasks = append(tasks, flow.Task{Name: name})
		}
		r.Set(id, tasks...)
	}
	plan := func(g *flow.Graph) map[string][]string {
		after := map[string][]string{}
		for _, step := range g.Plan() {
			after[step.Name] = step.After
		}
		return after
	}

	It("has every phase in its table", func() {
		for id := phase.Preflight; id <= phase.CheckCluster; id++ {
			set(id, "task")
		}
		Expect(r.Tasks()).To(HaveLen(int(phase.CheckCluster) + 1))
	})

	It("bridges the phases that it lacks, and draws no edge that others imply", func() {
		set(phase.Preflight, "check")
		set(phase.Extensions, "a", "b")
		set(phase.Infrastructure, "network")
		set(phase.Worker, "worker")
		set(phase.BeforeInit, "first", "second")
		set(phase.Init, "init")
		g := flow.New("test")
		last := r.AddTo(g, g.Add(flow.Task{Name: "earlier"}))
		g.Add(flow.Task{Name: "later", After: []flow.ID{last}})
		Expect(plan(g)).To(Equal(map[string][]string{
			"earlier": nil, "check": {"earlier"}, "a": {"check"}, "b": {"check"}, "network": {"a", "b"}, "worker": {"network"},
			"first": {"worker"}, "second": {"first"}, "init": {"second"}, "later": {"init"},
		}))
	})

	It("renames its tasks if the graph has the name of any", func() {
		set(phase.Preflight, "check")
		set(phase.Worker, "worker")
		g := flow.New("test")
		g.Add(flow.Task{Name: "worker"})
		r.AddTo(g)
		Expect(plan(g)).To(HaveKeyWithValue("worker (2)", []string{"check (2)"}))
	})

	Describe("on a cluster without the CRDs", func() {
		var (
			missing      = &meta.NoKindMatchError{}
			refusal      = errors.New("refused")
			served       bool
			reads, other atomic.Int32
		)
		BeforeEach(func() {
			served = false
			reads.Store(0)
			other.Store(0)
			r.Check(phase.RightCluster, func(context.Context) error { other.Add(1); return nil }, func(context.Context) error {
				if !served {
					return missing
				}
				reads.Add(1)
				return nil
			})
		})

		It("fails if it deploys none", func(ctx context.Context) {
			Expect(r.Preflight(ctx)).To(MatchError(missing))
		})

		It("postpones only the checks that need them", func(ctx context.Context) {
			set(phase.CRDs, "crds")
			Expect(r.Preflight(ctx)).To(Succeed())
			Expect(r.CheckKindsServed(ctx)).To(MatchError(missing))
			served = true
			Expect(r.CheckKindsServed(ctx)).To(Succeed())
			Expect([]int32{reads.Load(), other.Load()}).To(HaveEach(BeEquivalentTo(1)))
		})

		DescribeTable("still lets a guard refuse",
			func(ctx context.Context, id phase.Check) {
				set(phase.CRDs, "crds")
				r.Check(id, func(context.Context) error { return refusal })
				Expect(r.Preflight(ctx)).To(MatchError(refusal))
			},
			Entry("beside them", phase.RightCluster),
			Entry("after them", phase.EarlierRuns),
		)
	})
})
