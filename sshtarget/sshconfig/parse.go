package sshconfig

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/kevinburke/ssh_config"
)

// directive is one line of a file.
type directive struct {
	keyword string // in lower case
	written string // the keyword as the file has it
	args    []string
	place   string // file:line
}

func (d directive) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s: %w", d.place, d.written, fmt.Errorf(format, args...))
}

// The library would act on these three itself, and not as OpenSSH does: it
// rejects Match, reads included files undecoded, and splits patterns at spaces
// only. With a prefix, it hands them over like any other line.
var structural = regexp.MustCompile(`(?im)^([ \t]*)(host|match|include)\b`)

const marker = "\x00" // no keyword holds one

func parse(path string, text []byte) ([]directive, error) {
	text = structural.ReplaceAll(text, []byte("${1}"+marker+"${2}"))
	parsed, err := ssh_config.DecodeBytes(append(text, '\n'))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var directives []directive
	for _, node := range parsed.Hosts[0].Nodes {
		line, ok := node.(*ssh_config.KV)
		if !ok {
			continue
		}
		written := strings.TrimPrefix(line.Key, marker)
		d := directive{keyword: strings.ToLower(written), written: written, place: fmt.Sprintf("%s:%d", path, line.Pos().Line)}
		if !keywordSyntax.MatchString(written) {
			// Not quoted: the wrong file may be a private key.
			return nil, fmt.Errorf("%s: the line does not start with a keyword", d.place)
		}
		// The library ends a value at any #, and OpenSSH only at one that starts a word.
		_, value, _ := strings.Cut(line.String(), line.Key)
		d.args, err = splitWords(strings.TrimPrefix(value, " = "))
		if err != nil && isRelevant(d.keyword) {
			return nil, d.errorf("%w", err)
		}
		directives = append(directives, d)
	}
	return directives, nil
}

var keywordSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,40}$`)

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
