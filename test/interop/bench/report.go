package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// judge adds a verdict for each of the named peers that has run.
func (r *row) judge(verdictOn func(us, peer result) verdict, peers ...string) {
	for _, peer := range r.Results {
		if slices.Contains(peers, peer.Name) {
			r.Verdicts = append(r.Verdicts, verdictOn(r.Results[0], peer))
		}
	}
}

func (r *row) mustBeat(ratio float64, peers ...string) {
	r.judge(func(_, peer result) verdict {
		return verdict{fmt.Sprintf("%gx %s", ratio, peer.Name), peer.Ratio >= ratio}
	}, peers...)
}

func (r *row) mustBeWithin(percent float64, peers ...string) {
	r.judge(func(us, peer result) verdict {
		return verdict{fmt.Sprintf("within %g %% of %s", percent, peer.Name), us.Typical <= peer.Typical*(1+percent/100)}
	}, peers...)
}

// mustKeepUp allows the spread of the run, or 5 ms.
func (r *row) mustKeepUp(peers ...string) {
	r.judge(func(us, peer result) verdict {
		return verdict{"no slower than " + peer.Name, us.Typical <= peer.Typical+max(us.Spread, peer.Spread, 0.005)}
	}, peers...)
}

func (r *row) mustScale() {
	r.judge(func(_, tenfold result) verdict {
		return verdict{"at most 12x as long", tenfold.Ratio <= 12}
	}, tenTimes)
}

func printTable(w io.Writer, rows []*row) {
	fmt.Fprintln(w, "\n| Work | gardenboot, ms (spread) | Others, ms (spread), and their time over ours | Targets |\n|---|---|---|---|")
	for _, r := range rows {
		var others, targets []string
		for _, peer := range r.Results[1:] {
			others = append(others, fmt.Sprintf("%s %s, **%.2fx**", peer.Name, peer, peer.Ratio))
		}
		for _, v := range r.Verdicts {
			targets = append(targets, map[bool]string{true: "met: ", false: "**MISSED**: "}[v.Met]+v.Target)
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s |\n", r.title(), r.Results[0], strings.Join(others, "; "), strings.Join(targets, "; "))
	}
}

func (r result) String() string {
	decimals := 0
	if r.Typical < 0.1 {
		decimals = 1
	}
	if len(r.Seconds) == 1 {
		return fmt.Sprintf("%.*f (one run)", decimals, r.Typical*1000)
	}
	return fmt.Sprintf("%.*f (%.*f)", decimals, r.Typical*1000, decimals, r.Spread*1000)
}
