package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	gardenerflow "github.com/gardener/gardener/pkg/utils/flow"
	"github.com/go-logr/logr"

	"github.com/gardenboot/gardenboot/flow"
)

const tasks = 10_000

// graph describes a flow of empty tasks. Building it is timed too.
type graph struct {
	tasks    int
	chain    bool // or all at once
	observed bool
}

func (b *bench) flows(ctx context.Context) error {
	for _, chain := range []bool{true, false} {
		shape := map[bool]string{true: "in a chain", false: "side by side"}[chain]
		for _, observed := range []bool{false, true} {
			g, r := graph{tasks, chain, observed}, &row{Work: "Flow of 10,000 tasks " + shape}
			if observed {
				r.Work += ", observed"
			}
			if err := b.race(ctx, r, contender{name: ours, run: g.counted(g.ours)}, contender{name: gardener, run: g.counted(g.gardener), slow: observed}); err != nil {
				return err
			}
			r.mustBeat(1, gardener)
		}
		r, usual, more := &row{Work: "Scale: 10,000 and 100,000 tasks " + shape}, graph{tasks, chain, true}, graph{10 * tasks, chain, true}
		if err := b.race(ctx, r, contender{name: ours, run: usual.counted(usual.ours)}, contender{name: tenTimes, run: more.counted(more.ours)}); err != nil {
			return err
		}
		r.mustScale(12) // linear, with room for the garbage collector
	}
	return nil
}

func (g graph) counted(run func(context.Context, func(context.Context) error) error) step {
	return func(ctx context.Context) error {
		var ran atomic.Int64
		err := run(ctx, func(context.Context) error { ran.Add(1); return nil })
		if err == nil && ran.Load() != int64(g.tasks) {
			err = fmt.Errorf("%d of %d tasks ran", ran.Load(), g.tasks)
		}
		return err
	}
}

func (g graph) ours(ctx context.Context, task func(context.Context) error) error {
	built := flow.New("bench")
	var after []flow.ID
	for i := range g.tasks {
		if id := built.Add(flow.Task{Name: strconv.Itoa(i), Run: task, After: after}); g.chain {
			after = []flow.ID{id}
		}
	}
	var o flow.Options
	if g.observed {
		o.Observer = func(flow.Event) {}
	}
	_, err := built.Run(ctx, o)
	return err
}

func (g graph) gardener(ctx context.Context, task func(context.Context) error) error {
	built := gardenerflow.NewGraph("bench")
	var after gardenerflow.TaskIDs
	for i := range g.tasks {
		if id := built.Add(gardenerflow.Task{Name: strconv.Itoa(i), Fn: task, Dependencies: after}); g.chain {
			after = gardenerflow.NewTaskIDs(id)
		}
	}
	o := gardenerflow.Opts{Log: logr.Discard()}
	if g.observed {
		o.ProgressReporter = gardenerflow.NewImmediateProgressReporter(func(context.Context, *gardenerflow.Stats) {})
	}
	return built.Compile().Run(ctx, o)
}
