package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// mustBeat adds a verdict for each of the named peers that has run.
func (r *row) mustBeat(ratio float64, peers ...string) {
	for _, peer := range r.Results {
		if slices.Contains(peers, peer.Name) {
			r.Verdicts = append(r.Verdicts, verdict{fmt.Sprintf("%gx %s", ratio, peer.Name), peer.Ratio >= ratio})
		}
	}
}

func (r *row) mustScale(atMost float64) {
	if len(r.Results) > 1 {
		r.Verdicts = append(r.Verdicts, verdict{fmt.Sprintf("at most %gx as long", atMost), r.Results[1].Ratio <= atMost})
	}
}

func printTable(w io.Writer, rows []*row) {
	fmt.Fprintln(w, "\n| Work | gardenboot, ms (spread) | Others, ms (spread), and their time over ours | Targets |\n|---|---|---|---|")
	for _, r := range rows {
		var others, targets []string
		for _, peer := range r.Results[1:] {
			text := fmt.Sprintf("%s %s, **%.2fx**", peer.Name, peer, peer.Ratio)
			if peer.Ratio < 1 && slices.Contains([]string{gardener, serialGardener, openSSH, rsync, tar, scp}, peer.Name) {
				text += " (a loss)"
			}
			others = append(others, text)
		}
		for _, v := range r.Verdicts {
			targets = append(targets, map[bool]string{true: "met: ", false: "**MISSED**: "}[v.Met]+v.Target)
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s |\n", r.title(), r.Results[0], strings.Join(append(others, r.Notes...), "; "), strings.Join(targets, "; "))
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
