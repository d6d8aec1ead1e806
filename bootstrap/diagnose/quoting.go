package diagnose

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

func isWordByte(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' || c == '-' || c == '.'
}

// wordEnd returns where the word that goes through text[i] ends.
func wordEnd(text string, i int) int {
	for i < len(text) && isWordByte(text[i]) {
		i++
	}
	return i
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// nextQuote returns the index of the first quote that no backslash escapes, from
// text[i] to the end of its line, or -1.
func nextQuote(text string, i int, quote string) int {
	for ; i < len(text) && text[i] != '\n'; i++ {
		if strings.HasPrefix(text[i:], quote) {
			return i
		} else if text[i] == '\\' {
			i++
		}
	}
	return -1
}

// followsString reports whether rest can follow a closing quote. If a value goes
// on after a quote, as in 'a'b, that quote was a part of it.
func followsString(rest string) bool {
	return rest == "" || strings.IndexByte(" \t\n,;:)]}>/&|", rest[0]) >= 0
}

// stringEnd returns the index of the closing quote if a double-quoted string
// starts at text[i], or else -1.
func stringEnd(text string, i int) int {
	if text[i] != '"' || i > 0 && (isWordByte(text[i-1]) || text[i-1] == '\\') {
		return -1
	}
	if end := nextQuote(text, i+1, `"`); end >= 0 && followsString(text[end+1:]) {
		return end
	}
	return -1
}

// findInString searches the content of a double-quoted string, in which Go or
// JSON may have escaped a whole document. The findings refer to content as given.
func findInString(content string) []finding {
	if !strings.Contains(content, `\`) {
		return findNamed(content) // the search of the text around it has seen the shapes
	}
	var (
		plain  []byte
		origin []int // for each byte of plain, its index in content
	)
	for i := 0; i < len(content); {
		decoded, length := content[i:i+1], 1
		if strings.HasPrefix(content[i:], `\/`) {
			decoded, length = "/", 2
		} else if r, _, rest, err := strconv.UnquoteChar(content[i:], '"'); err == nil && r < utf8.RuneSelf {
			decoded, length = string(r), len(content)-i-len(rest)
		}
		plain, origin, i = append(plain, decoded...), append(origin, i), i+length
	}
	origin = append(origin, len(content))
	found := findSecrets(string(plain))
	for i, f := range found {
		found[i].start, found[i].end = origin[f.start], origin[f.end]
	}
	return found
}
