package sshconfig

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// directive is one line of a file.
type directive struct {
	keyword string // in lower case; empty if the line has none
	written string // the keyword as the file has it
	raw     string // the rest of the line
	args    []string
	place   string // file:line
	// fault is what is wrong with the line. It counts only for the hosts that the
	// line applies to.
	fault error
}

func (d directive) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s: %w", d.place, d.written, fmt.Errorf(format, args...))
}

func parse(path string, text []byte) []directive {
	var directives []directive
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.Trim(line, " \t\f")
		if line == "" || line[0] == '#' {
			continue
		}
		d := directive{place: fmt.Sprintf("%s:%d", path, i+1)}
		if parts := lineSyntax.FindStringSubmatch(line); parts == nil {
			// Do not quote the line: the user may have given a private key as the
			// file by mistake.
			d.fault = fmt.Errorf("%s: the line does not start with a keyword", d.place)
		} else {
			var err error
			d.keyword, d.written, d.raw = strings.ToLower(parts[1]), parts[1], parts[2]
			d.args, err = splitWords(d.raw)
			if err != nil {
				d.fault = d.errorf("%w", err)
			}
		}
		directives = append(directives, d)
	}
	return directives
}

var lineSyntax = regexp.MustCompile(`^"?([A-Za-z][\w.-]{0,40})"?(?:[ \t]*=[ \t]*|[ \t]+|$)(.*)$`)

// splitWords splits a value at blanks, with OpenSSH's quotes, escapes and
// comments. A value without a word is an error.
func splitWords(value string) ([]string, error) {
	var (
		words  []string
		word   strings.Builder
		inWord bool
		quote  byte
	)
	value += " "
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '#' && !inWord:
			i = len(value)
		case (c == ' ' || c == '\t') && quote == 0:
			if inWord {
				words = append(words, word.String())
				word.Reset()
			}
			inWord = false
		case c == '\\' && i+2 < len(value) && (strings.IndexByte(`'"\`, value[i+1]) >= 0 || quote == 0 && value[i+1] == ' '):
			i++
			word.WriteByte(value[i])
			inWord = true
		case quote == 0 && (c == '"' || c == '\''):
			quote, inWord = c, true
		case quote != 0 && c == quote:
			quote = 0
		default:
			word.WriteByte(c)
			inWord = true
		}
	}
	switch {
	case quote != 0:
		return nil, errors.New("a quote is not closed")
	case len(words) == 0:
		return nil, errors.New("the value is missing")
	}
	return words, nil
}
