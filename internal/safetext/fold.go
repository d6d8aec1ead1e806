package safetext

import (
	"regexp"
	"strings"
)

// Width is the length beyond which [Fold] breaks a line.
const Width = 120

var (
	clauseEnd = regexp.MustCompile(`[:;.?] `)
	listComma = regexp.MustCompile(`, `)
	// commandStart finds a command for the reader to copy, which has to stay on one line.
	commandStart = regexp.MustCompile(`\b(kubectl|ssh-keygen|puttygen) |: gardenboot `)
)

// Fold breaks each long line of text, and indents what it moves to a new line. It
// breaks only after punctuation, so that a search for a phrase still finds it. A
// line that has none stays long.
func Fold(text string) string {
	var folded []string
	for line := range strings.SplitSeq(text, "\n") {
		indent := line[:len(line)-len(strings.TrimLeft(line, " "))] + "    "
		for len(line) > Width {
			at := breakIn(line)
			if at == 0 {
				break
			}
			folded, line = append(folded, line[:at-1]), indent+line[at:]
		}
		folded = append(folded, line)
	}
	return strings.Join(folded, "\n")
}

// breakIn returns where the rest of a long line begins, or 0 if it cannot be broken.
func breakIn(line string) int {
	if command := commandStart.FindStringIndex(line); command != nil {
		line = line[:command[1]]
	}
	var first int // the first break of all, in case none comes early enough
	for _, separator := range []*regexp.Regexp{clauseEnd, listComma} {
		var last int
		for _, found := range separator.FindAllStringIndex(line, -1) {
			switch end := found[1]; {
			case end <= Width+1:
				last = end
			case first == 0 || end < first:
				first = end
			}
		}
		if last > 0 {
			return last
		}
	}
	return first
}
