package flow_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/flow"
)

// span is when a function ran, by a clock that all of them share; zero if never.
type span struct{ from, to, calls int }

type randomTask struct {
	ancestors                    map[int]bool
	skip, fails, undoes, cancels bool
	run, undo                    span
}

var _ = It("Any graph with failures keeps the rules of order and undo", func(ctx SpecContext) {
	for round := range uint64(1000) {
		seed := uint64(GinkgoRandomSeed())
		Expect(brokenRule(ctx, rand.New(rand.NewPCG(seed, round)))).To(BeEmpty(), "seed %d, round %d", seed, round)
	}
}, patience)

func brokenRule(ctx context.Context, random *rand.Rand) string {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var (
		mu                   sync.Mutex
		clock, running, peak int
	)
	work := func(s *span) {
		mu.Lock()
		clock, running = clock+1, running+1
		s.from, s.calls, peak = clock, s.calls+1, max(peak, running)
		mu.Unlock()
		runtime.Gosched()
		mu.Lock()
		clock, running = clock+1, running-1
		s.to = clock
		mu.Unlock()
	}

	g, tasks := flow.New("random"), make([]randomTask, 1+random.IntN(25))
	ids, density, failures := make([]flow.ID, len(tasks)), random.Float64()/2, random.Float64()/5
	for i := range tasks {
		t := &tasks[i]
		*t = randomTask{
			ancestors: map[int]bool{}, skip: random.IntN(6) == 0, fails: random.Float64() < failures,
			undoes: random.IntN(3) > 0, cancels: random.IntN(100) == 0,
		}
		panics, undoFails := random.IntN(10) == 0, random.IntN(10) == 0
		task := flow.Task{Name: strconv.Itoa(i), Skip: t.skip, Run: func(context.Context) error {
			work(&t.run)
			if t.cancels {
				cancel()
			}
			if t.fails && panics {
				panic(errBoom)
			} else if t.fails {
				return errBoom
			}
			return nil
		}}
		if t.undoes {
			task.Undo = func(context.Context) error {
				work(&t.undo)
				if undoFails {
					return errBoom
				}
				return nil
			}
		}
		for j := range i {
			if random.Float64() < density {
				task.After, t.ancestors[j] = append(task.After, ids[j]), true
				for k := range tasks[j].ancestors {
					t.ancestors[k] = true
				}
			}
		}
		ids[i] = g.Add(task)
	}

	var failedAt, lateStarts int // unguarded, so that the race detector sees two observers at once
	o := flow.Options{Parallelism: random.IntN(4), KeepGoing: random.IntN(2) == 0, Observer: func(e flow.Event) {
		if e.Kind == flow.TaskEnded && e.State == flow.Failed {
			failedAt = e.Done
		} else if e.Kind == flow.TaskStarted && failedAt > 0 {
			lateStarts++
		}
	}}
	report, err := g.Run(ctx, o)

	complete, lastRun := true, 0
	for i, t := range tasks {
		complete = complete && (report.Tasks[i].State == flow.Succeeded || report.Tasks[i].State == flow.Skipped)
		lastRun = max(lastRun, t.run.to)
	}
	rules := map[string]bool{
		"the flow fails exactly if a task did not get through": (err == nil) == complete,
		"nothing runs after Run has returned":                  running == 0,
		"Parallelism is kept":                                  o.Parallelism == 0 || peak <= o.Parallelism,
		"nothing starts after a failure":                       o.KeepGoing || lateStarts == 0,
	}
	for i, t := range tasks {
		ran, blocked := t.run.calls > 0, false
		rule := func(text string, holds bool) { rules[fmt.Sprintf("task %d %s", i, text)] = holds }
		for j := range t.ancestors {
			before := tasks[j]
			blocked = blocked || !before.skip && (before.fails || before.run.calls == 0)
			if ran && before.run.to > t.run.from {
				rule("starts after its ancestors", false)
			}
			if t.undo.calls > 0 && before.undo.calls > 0 && t.undo.to > before.undo.from {
				rule("is undone before its ancestors", false)
			}
		}
		rule("runs at most once, and not if skipped or blocked", t.run.calls <= 1 && (!ran || !t.skip && !blocked))
		rule("runs under KeepGoing unless skipped or blocked", ran || !o.KeepGoing || ctx.Err() != nil || t.skip || blocked)
		rule("is undone once exactly if it ran and the flow failed", t.undo.calls <= 1 && (t.undo.calls == 1) == (ran && t.undoes && err != nil))
		rule("is undone only after every Run has returned", t.undo.calls == 0 || t.undo.from > lastRun)
		got := report.Tasks[i]
		rule("is reported as it ran", got.Attempts == t.run.calls && got.Undone == (t.undo.calls > 0) &&
			(got.State == flow.Failed) == (ran && t.fails) && (got.State == flow.Succeeded) == (ran && !t.fails))
	}
	for text, holds := range rules {
		if !holds {
			return text
		}
	}
	return ""
}
