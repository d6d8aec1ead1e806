package suite

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
)

// Together is a group of specs that mostly wait, and so run side by side, which
// Ginkgo cannot do within one process. The first of them that Ginkgo reaches runs
// all, and each then reports its own result. Under a focus, each runs alone.
//
// A body must share nothing with the others, make its assertions on its own
// goroutine, and use [Cleanup] in place of DeferCleanup.
type Together struct {
	specs []*groupedSpec
}

type groupedSpec struct {
	body     func(context.Context)
	ran      bool
	cleanups []func()
	failure  string
}

type specKey struct{}

// It declares a spec of the group.
func (t *Together) It(text string, body func(context.Context)) bool {
	spec := &groupedSpec{body: body}
	t.specs = append(t.specs, spec)
	return ginkgo.It(text, ginkgo.Offset(1), func(ctx context.Context) {
		config, _ := ginkgo.GinkgoConfiguration()
		if len(config.FocusStrings)+len(config.FocusFiles)+len(config.SkipStrings)+len(config.SkipFiles) > 0 {
			body(ctx)
			return
		}
		if !spec.ran {
			t.run(ctx)
		}
		if spec.failure != "" {
			ginkgo.Fail(spec.failure)
		}
	})
}

func (t *Together) run(ctx context.Context) {
	// Ginkgo would blame every failure on the spec that it thinks is running.
	gomega.RegisterFailHandler(func(message string, _ ...int) { panic(message) })
	defer gomega.RegisterFailHandler(ginkgo.Fail)
	var group errgroup.Group
	group.SetLimit(10)
	for _, spec := range t.specs {
		group.Go(func() error {
			spec.run(ctx)
			return nil
		})
	}
	_ = group.Wait()
}

func (s *groupedSpec) run(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, specKey{}, s), 4*time.Minute)
	s.try(func() { s.body(ctx) })
	cancel()
	for _, cleanup := range slices.Backward(s.cleanups) {
		s.try(cleanup)
	}
	s.ran = true
}

func (s *groupedSpec) try(fn func()) {
	defer func() {
		if cause := recover(); cause != nil {
			s.failure += fmt.Sprintf("%v\n%s\n", cause, debug.Stack())
		}
	}()
	fn()
}

// Cleanup is DeferCleanup for the spec that ctx belongs to, which may be one of
// a [Together].
func Cleanup(ctx context.Context, fn func() error) {
	checked := func() { gomega.Expect(fn()).To(gomega.Succeed()) }
	if spec, ok := ctx.Value(specKey{}).(*groupedSpec); ok {
		spec.cleanups = append(spec.cleanups, checked)
	} else {
		ginkgo.DeferCleanup(checked)
	}
}
