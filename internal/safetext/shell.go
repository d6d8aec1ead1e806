package safetext

import "strings"

// This file quotes text for a POSIX shell.

// ShellWord returns text as one word, in single quotes.
func ShellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
