package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"
)

const ours = "gardenboot"

type bench struct {
	quick   bool
	rounds  int
	only    *regexp.Regexp
	profile string
	rows    []*row
}

// row is one piece of work, done by each contender. Ours comes first.
type row struct {
	Work      string    `json:"work"`
	RoundTrip *float64  `json:"roundTripSeconds,omitempty"`
	Results   []result  `json:"results"`
	Notes     []string  `json:"notes,omitempty"`
	Verdicts  []verdict `json:"targets"`

	maxRounds int // zero: no limit
	repeats   int // of the work in one run, which reports their mean; zero: one
}

type result struct {
	Name    string    `json:"name"`
	Seconds []float64 `json:"seconds"`
	// Typical is the median, or the mean where the target is about the average.
	Typical float64 `json:"typical"`
	// Spread is the longest run less the shortest.
	Spread float64 `json:"spread"`
	// Ratio is this one's typical time over ours.
	Ratio float64 `json:"ratio"`
}

type verdict struct {
	Target string `json:"target"`
	Met    bool   `json:"met"`
}

type step func(context.Context) error

// contender does a row's work. Only run is timed.
type contender struct {
	name               string
	prepare, run, tidy step // tidy also checks the result
	slow               bool // over 10 s
}

func newRow(work string, roundTrip time.Duration) *row {
	return &row{Work: work, RoundTrip: new(roundTrip.Seconds())}
}

func (r *row) title() string {
	if r.RoundTrip == nil {
		return r.Work
	}
	return fmt.Sprintf("%s, %.0f ms", r.Work, *r.RoundTrip*1000)
}

func (b *bench) wants(r *row) bool {
	if !b.only.MatchString(r.title()) {
		return false
	}
	fmt.Fprintln(os.Stderr, "measuring:", r.title())
	b.rows = append(b.rows, r)
	return true
}

// race lets the contenders take turns, with another one first in each round.
func (b *bench) race(ctx context.Context, r *row, contenders ...contender) error {
	if !b.wants(r) {
		return nil
	}
	contenders = slices.DeleteFunc(contenders, func(c contender) bool { return c.slow && b.quick || b.profile != "" && c.name != ours })
	times := make([][]time.Duration, len(contenders))
	for round := range min(b.rounds, cmp.Or(r.maxRounds, b.rounds)) {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			if contenders[i].slow && round > 0 {
				continue
			}
			took, err := contenders[i].once(ctx)
			if err != nil {
				return fmt.Errorf("%s: %s: %w", r.title(), contenders[i].name, err)
			}
			times[i] = append(times[i], took/time.Duration(max(1, r.repeats)))
		}
	}
	for i, c := range contenders {
		r.add(c.name, times[i], median)
	}
	return nil
}

func (c contender) once(ctx context.Context) (time.Duration, error) {
	if err := inOrder(c.prepare)(ctx); err != nil {
		return 0, err
	}
	runtime.GC() // nobody pays for another's garbage
	began := time.Now()
	if err := c.run(ctx); err != nil {
		return 0, err
	}
	return time.Since(began), inOrder(c.tidy)(ctx)
}

func inOrder(steps ...step) step {
	return func(ctx context.Context) error {
		for _, step := range steps {
			if step == nil {
				continue
			}
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

func (r *row) add(name string, times []time.Duration, typical func([]float64) float64) {
	res := result{Name: name, Ratio: 1}
	for _, took := range times {
		res.Seconds = append(res.Seconds, took.Seconds())
	}
	res.Typical, res.Spread = typical(res.Seconds), slices.Max(res.Seconds)-slices.Min(res.Seconds)
	if len(r.Results) > 0 {
		res.Ratio = res.Typical / r.Results[0].Typical
	}
	r.Results = append(r.Results, res)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}
