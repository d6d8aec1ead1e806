package flow_test

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

func TestFlow(t *testing.T) {
	SetDefaultEventuallyTimeout(30 * time.Second)
	suite.Run(t, "flow")
}

// patience bounds a spec that would hang if the code were wrong.
const patience = SpecTimeout(time.Minute)

var errBoom = errors.New("boom")

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return errBoom }

func block(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func after(ids ...flow.ID) []flow.ID { return ids }

func runOne(ctx context.Context, t flow.Task) (flow.TaskReport, error) {
	g := flow.New("test")
	t.Name = "a"
	g.Add(t)
	report, err := g.Run(ctx, flow.Options{})
	return report.Tasks[0], err
}

func states(r *flow.Report) map[string]flow.State {
	states := map[string]flow.State{}
	for _, t := range r.Tasks {
		states[t.Name] = t.State
	}
	return states
}
