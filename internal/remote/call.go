package remote

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// ErrNUL is returned for a word that no Unix program can be given.
var ErrNUL = errors.New("it contains a NUL byte, which no argument, path or variable can hold")

// newline stands for a line break in a quoted word, so that a call is one line.
const newline = `'"$_newline"'`

// Call invokes a function of a [Library].
type Call struct {
	Name string
	Args []string
	// Secret sends this call, and those after it, on standard input. They then do not
	// show in the machine's process list.
	Secret bool
}

// Line returns the call as one line of shell, quoted so that the shell expands
// nothing in the arguments.
func (c Call) Line() (string, error) {
	var line strings.Builder
	line.WriteString(c.Name)
	for _, arg := range c.Args {
		if strings.Contains(arg, "\x00") {
			return "", ErrNUL
		}
		line.WriteByte(' ')
		line.WriteString(callWord(arg))
	}
	line.WriteByte('\n')
	return line.String(), nil
}

// callWord quotes a word if it needs it, and keeps it on one line.
func callWord(word string) string {
	if word != "" && strings.IndexFunc(word, needsQuotes) < 0 {
		return word
	}
	return strings.ReplaceAll(safetext.ShellWord(word), "\n", newline)
}

func needsQuotes(r rune) bool {
	plain := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("-_./:,=", r)
	return !plain
}

// ParseCall is the inverse of [Call.Line].
func ParseCall(line string) (Call, error) {
	words := []string{""}
	for rest := strings.TrimSuffix(line, "\n"); rest != ""; {
		text, closed := "", true
		switch {
		case rest[0] == ' ':
			words, rest = append(words, ""), rest[1:]
		case rest[0] == '\'':
			text, rest, closed = strings.Cut(rest[1:], "'")
		case strings.HasPrefix(rest, `\'`):
			text, rest = "'", rest[len(`\'`):]
		case strings.HasPrefix(rest, `"$_newline"`):
			text, rest = "\n", rest[len(`"$_newline"`):]
		default:
			text, _, _ = strings.Cut(rest, " ")
			rest = rest[len(text):]
		}
		if !closed {
			return Call{}, fmt.Errorf("word %d of a call has an open quote", len(words))
		}
		words[len(words)-1] += text
	}
	return Call{Name: words[0], Args: words[1:]}, nil
}
