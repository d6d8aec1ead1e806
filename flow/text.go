package flow

import (
	"strings"
	"time"
	"unicode"
)

// oneLine makes text from elsewhere safe to print: nothing in it can move the
// cursor, start a line, change the terminal or turn the writing direction.
func oneLine(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// firstLine leaves out a panic's stack and the like; Run's error has it all.
func firstLine(err error) string {
	line, _, _ := strings.Cut(strings.TrimSpace(err.Error()), "\n")
	return oneLine(line)
}

// fit cuts s to the given number of terminal columns.
func fit(s string, columns int) string {
	used, cut := 0, 0
	for i, r := range s {
		if used < columns {
			cut = i // the last place that leaves a column for the ellipsis
		}
		if used += runeColumns(r); used > columns {
			return s[:cut] + "…"
		}
	}
	return s
}

// runeColumns errs on the wide side, where a mistake only cuts a line early.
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
