package address

import "strings"

// This file matches host names as OpenSSH's files do.

// MatchPattern reports whether name fits pattern, in which * stands for any bytes and
// ? for one. Unlike in [path.Match], brackets and slashes are plain text.
func MatchPattern(pattern, name string) bool {
	p, n := 0, 0
	afterStar, starEnd := -1, 0
	for n < len(name) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			afterStar, starEnd = p, n
		case p < len(pattern) && (pattern[p] == '?' || pattern[p] == name[n]):
			p++
			n++
		case afterStar >= 0:
			starEnd++
			p, n = afterStar, starEnd
		default:
			return false
		}
	}
	return strings.Trim(pattern[p:], "*") == ""
}

// MatchPatterns reports whether name fits one of patterns, and none of those that
// start with !.
func MatchPatterns(patterns []string, name string) bool {
	matched := false
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if MatchPattern(pattern, name) {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}
