// Package shellword quotes text for a POSIX shell.
package shellword

import "strings"

// Quote returns text as one word, in single quotes.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
