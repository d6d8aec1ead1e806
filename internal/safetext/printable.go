package safetext

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// This file makes text from a machine or a cluster safe to show on a
// terminal: it cannot move the cursor, start a line, change the terminal's
// settings or turn the writing direction.

// Line returns text as one line. White space becomes a space, and any other
// control character becomes U+FFFD, which shows that something was there.
func Line(text string) string { return LineWith(text, unicode.ReplacementChar) }

// LineWith is [Line] with mark in place of U+FFFD.
func LineWith(text string, mark rune) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return mark
		}
		return r
	}, text)
}

// decoration matches what we drop without leaving a mark: colour codes, and the
// CR of a CRLF.
var decoration = regexp.MustCompile(`(?m)\x1b\[[0-9;]*m|\r$`)

// Text is [Line] for a program's output: it keeps line feeds and tabs, and drops colours.
func Text(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, decoration.ReplaceAllString(text, ""))
}

// Word prepares a name for use in a sentence. A single word of visible ASCII
// stays as it is. Anything else is quoted and shortened, so that it cannot be
// mistaken for a part of the sentence.
func Word(name string) string {
	const longest = 253 // a DNS name
	if name != "" && len(name) <= longest && !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return name
	}
	return fmt.Sprintf("%.*q", longest, name)
}

// unescaped matches the characters that encoding/json does not escape, although
// a terminal acts on them or a YAML parser refuses them.
var unescaped = regexp.MustCompile(`[\x{7f}-\x{9f}\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}\x{fffe}\x{ffff}]`)

// JSON returns the same JSON value with every control character escaped.
func JSON(data []byte) []byte {
	return unescaped.ReplaceAllFunc(data, func(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) })
}
