package flow

import (
	"strings"
	"time"
	"unicode"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// firstLine returns the first line of err, without a panic's stack or other
// details. The error that Graph.Run returns has the full text.
func firstLine(err error) string {
	line, _, _ := strings.Cut(strings.TrimSpace(err.Error()), "\n")
	return safetext.Line(line)
}

// fit cuts s to the given number of terminal columns.
func fit(s string, columns int) string {
	used, cut := 0, 0
	for i, r := range s {
		if used < columns {
			cut = i // the last place that leaves a column for the ellipsis
		}
		used += runeColumns(r)
		if used > columns {
			return s[:cut] + "…"
		}
	}
	return s
}

// runeColumns estimates a character's width. In doubt it says 2, which at worst
// cuts a line early.
func runeColumns(r rune) int {
	switch {
	case r < 0x300, r == '…', r == unicode.ReplacementChar, r >= 0x2800 && r <= 0x28ff:
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case r < 0x1100:
		return 1
	}
	return 2
}

func shortDuration(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
