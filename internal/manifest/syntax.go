package manifest

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file explains why a user's YAML does not parse. The YAML library
// neither names a character that it dislikes nor always gives its line.

// SyntaxHint looks for the typical damage from pasting or from an editor, such as a
// tab or a no-break space. It returns the first such line and what is wrong
// with it, or 0. Call it only for text that did not parse.
func SyntaxHint(text []byte) (line int, problem string) {
	isJSON := strings.HasPrefix(strings.TrimSpace(string(text)), "{")
	for whole := range strings.Lines(string(text)) {
		line++
		content, _, _ := strings.Cut(strings.TrimLeft(whole, " "), "#")
		switch {
		case !utf8.ValidString(whole):
			return line, "this is not UTF-8; save the file as UTF-8"
		case strings.ContainsFunc(whole, func(c rune) bool { return unicode.IsControl(c) && c != '\t' && c != '\n' }):
			return line, "it holds a control character"
		case strings.ContainsFunc(content, func(c rune) bool { return c > unicode.MaxASCII && unicode.IsSpace(c) }):
			return line, "it holds a no-break or other special space; type a plain one"
		case !isJSON && strings.HasPrefix(content, "\t"):
			return line, "it is indented with a tab, and YAML allows only spaces"
		case strings.HasPrefix(content, "```"):
			return line, "it is a Markdown fence; remove it"
		case strings.HasPrefix(content, "//"):
			return line, "a comment must start with #"
		}
	}
	return 0, ""
}
