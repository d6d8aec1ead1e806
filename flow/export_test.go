package flow

import (
	"io"
	"time"
)

var Fit = fit

func Delays(r Retry, n int) []time.Duration {
	delays := []time.Duration{r.firstDelay()}
	for len(delays) < n {
		delays = append(delays, r.nextDelay(delays[len(delays)-1]))
	}
	return delays
}

func LiveProgress(w io.Writer, columns, rows int) func(Event) {
	return (&live{w: w, size: func() (int, int) { return columns, rows }}).observe
}
