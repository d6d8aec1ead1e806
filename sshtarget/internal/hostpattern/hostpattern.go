// Package hostpattern matches host names as OpenSSH's files do.
package hostpattern

import "strings"

// Match reports whether name fits pattern, in which * stands for any bytes and
// ? for one. Unlike in [path.Match], brackets and slashes are plain text.
func Match(pattern, name string) bool {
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

// MatchList reports whether name fits one of patterns, and none of those that
// start with !.
func MatchList(patterns []string, name string) bool {
	matched := false
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if Match(pattern, name) {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}
