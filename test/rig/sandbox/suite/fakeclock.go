package suite

import (
	"context"
	"fmt"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onsi/ginkgo/v2"
)

// FakeClock decorates a container or a spec. Each spec then runs, with its
// set-up and clean-up, in one testing/synctest bubble, where time jumps ahead
// whenever all goroutines wait. The clock stands still while one of them waits
// on a socket or a process, so connect in memory, or exempt the spec with [RealClock].
// It does not work with BeforeAll.
var FakeClock = ginkgo.AroundNode(func(ctx context.Context, body func(context.Context)) {
	if slices.Contains(ginkgo.CurrentSpecReport().Labels(), RealClock[0]) {
		body(ctx)
		return
	}
	if bubble.nodes == nil {
		startBubble()
	}
	done := make(chan struct{})
	bubble.nodes <- func() {
		defer close(done)
		defer ginkgo.GinkgoRecover()
		// Waiting on a context from outside the bubble would stop the clock too.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Hour)
		defer cancel()
		body(ctx)
	}
	select {
	case <-done:
	case <-ctx.Done():
		bubble.nodes = nil // it hangs, so later nodes need a new one
	}
})

// RealClock exempts a spec from its container's [FakeClock].
var RealClock = ginkgo.Label("real-clock")

// bubble is that of the running spec. Ginkgo runs one node at a time.
var bubble struct {
	t     *testing.T
	nodes chan func()
	ended chan any // with the panic of a bubble in which goroutines were left
}

func startBubble() {
	nodes, ended := make(chan func()), make(chan any)
	bubble.nodes, bubble.ended = nodes, ended
	go func() {
		defer func() { ended <- recover() }()
		synctest.Test(bubble.t, func(*testing.T) {
			for node := range nodes {
				node()
			}
		})
	}()
}

func endBubble(ginkgo.SpecReport) {
	if bubble.nodes == nil {
		return
	}
	close(bubble.nodes)
	bubble.nodes = nil
	if cause := <-bubble.ended; cause != nil {
		var stacks strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
		ginkgo.Fail(fmt.Sprintf("%v\n%s", cause, &stacks))
	}
}
