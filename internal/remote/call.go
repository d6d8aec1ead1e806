package remote

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gardenboot/gardenboot/internal/shellword"
)

// ErrNUL is returned for a word that no Unix program can be given.
var ErrNUL = errors.New("it contains a NUL byte, which no argument, path or variable can hold")

// newline stands for a line break in a quoted word, so that a call is one line.
const newline = `'"$_n"'`

// Call invokes a function of a [Library].
type Call struct {
	Name string
	Args []string
	// Secret keeps this call, and those after it, off the command line.
	Secret bool
}

// Do returns a call of the named function.
func Do(name string, args ...string) Call {
	return Call{Name: name, Args: args}
}

// Line returns the call as one line of shell, in which each argument is text.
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

// callWord is Quote without line breaks, and only where it is needed.
func callWord(word string) string {
	if word != "" && strings.IndexFunc(word, needsQuotes) < 0 {
		return word
	}
	return strings.ReplaceAll(shellword.Quote(word), "\n", newline)
}

func needsQuotes(r rune) bool {
	plain := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("-_./:,=", r)
	return !plain
}

// ParseCall is the inverse of [Call.Line].
func ParseCall(line string) (Call, error) {
	var words []string
	for rest := strings.TrimSuffix(line, "\n"); ; rest = rest[1:] {
		var (
			word string
			ok   bool
		)
		if word, rest, ok = cutWord(rest); !ok {
			return Call{}, fmt.Errorf("word %d of a call has an open quote", len(words)+1)
		}
		words = append(words, word)
		if rest == "" {
			return Call{Name: words[0], Args: words[1:]}, nil
		}
	}
}

// cutWord reads up to the first space outside quotes.
func cutWord(s string) (word, rest string, ok bool) {
	var b strings.Builder
	for s != "" && s[0] != ' ' {
		switch {
		case strings.HasPrefix(s, `\'`):
			b.WriteByte('\'')
			s = s[2:]
		case strings.HasPrefix(s, `"$_n"`):
			b.WriteByte('\n')
			s = s[len(`"$_n"`):]
		case s[0] == '\'':
			var text string
			if text, s, ok = strings.Cut(s[1:], "'"); !ok {
				return "", "", false
			}
			b.WriteString(text)
		default:
			b.WriteByte(s[0])
			s = s[1:]
		}
	}
	return b.String(), s, true
}
