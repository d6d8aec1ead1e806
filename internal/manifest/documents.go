package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	yamlnodes "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// document is one value of a file as JSON, or why it could not be read.
type document struct {
	line int
	json []byte
	err  error
}

// section is the text between two document markers.
type section struct {
	text    []byte
	first   int // its first line in the file
	content int // the offset of its first line with content; negative if none
}

func (s section) lineAt(offset int) int {
	return s.first + bytes.Count(s.text[:min(offset, len(s.text))], []byte("\n"))
}

// documents returns the values of a file that are not empty.
func documents(text []byte, jsonFile bool) []document {
	var all []document
	for _, s := range sections(text) {
		for _, doc := range s.documents(jsonFile) {
			if doc.err != nil || string(doc.json) != "null" {
				all = append(all, doc)
			}
		}
	}
	return all
}

// sections cuts text at "---" and "...". YAML allows neither at the start of a
// line inside a value, so a broken document does not hide those after it.
func sections(text []byte) []section {
	var all []section
	current, start, offset, number := section{first: 1, content: -1}, 0, 0, 1
	cut := func() {
		if current.text = text[start:offset]; current.content >= 0 {
			all = append(all, current)
		}
		current, start = section{first: number, content: -1}, offset
	}
	for line := range bytes.Lines(text) {
		rest, opens := afterMarker(line, "---")
		ended, closes := afterMarker(line, "...")
		if closes = closes && blank(ended); opens || closes {
			cut()
		}
		directive := current.content < 0 && line[0] == '%'
		if current.content < 0 && !closes && !directive && !blank(rest) {
			current.content = offset - start + len(line) - len(rest)
		}
		offset, number = offset+len(line), number+1
		if closes {
			cut()
		}
	}
	cut()
	return all
}

func afterMarker(line []byte, marker string) (rest []byte, found bool) {
	rest, found = bytes.CutPrefix(line, []byte(marker))
	if !found || len(rest) > 0 && !strings.ContainsRune(" \t\n", rune(rest[0])) {
		return line, false
	}
	return rest, true
}

func blank(line []byte) bool {
	line = bytes.TrimLeft(line, " \t\n")
	return len(line) == 0 || line[0] == '#'
}

func (s section) documents(jsonFile bool) []document {
	doc := document{line: s.lineAt(s.content)}
	if valid := bytes.ToValidUTF8(s.text, nil); len(valid) < len(s.text) {
		number := s.first
		for line := range bytes.Lines(s.text) {
			if !utf8.Valid(line) {
				break
			}
			number++
		}
		doc.err = fmt.Errorf("line %d is not UTF-8: save the file as UTF-8", number)
		return []document{doc}
	}
	// Not all JSON is YAML: several values in a row, for one, and some escapes.
	var jsonErr error
	if first := bytes.TrimLeft(s.text[s.content:], " \t")[0]; first == '{' || first == '[' {
		var docs []document
		if docs, jsonErr = s.asJSON(); jsonErr == nil {
			return docs
		}
	}
	if jsonFile && jsonErr != nil {
		doc.err = jsonErr
	} else {
		doc.json, doc.err = s.asYAML()
	}
	return []document{doc}
}

// likelyCause names the first thing that pasting or an editor has left in text
// that does not parse. The parser's own words and line are little help then.
func (s section) likelyCause() string {
	number := s.first
	for line := range bytes.Lines(s.text) {
		var cause string
		switch text := string(bytes.TrimLeft(line, " ")); {
		case blank(line):
		case text[0] == '\t':
			cause = "is indented with a tab"
		case strings.HasPrefix(text, "```"):
			cause = "is a Markdown fence"
		case strings.HasPrefix(text, "//"):
			cause = `is a comment that does not start with "#"`
		case strings.HasPrefix(text, "\u00a0") || strings.Contains(text, ":\u00a0"):
			cause = "has a no-break space"
		}
		if cause != "" {
			return fmt.Sprintf(" (line %d %s)", number, cause)
		}
		number++
	}
	return ""
}

func (s section) asJSON() ([]document, error) {
	var docs []document
	decoder := json.NewDecoder(bytes.NewReader(s.text[s.content:]))
	line, counted := s.first, 0
	for {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			// The decoder's message quotes a character.
			at := len(bytes.TrimRight(s.text, "\n"))
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				at = s.content + max(int(syntax.Offset)-1, 0)
			}
			return nil, fmt.Errorf("line %d is not valid JSON: look for a comment, or a comma, quote or bracket too many or too few", s.lineAt(at))
		}
		start := s.content + int(decoder.InputOffset()) - len(value)
		line, counted = line+bytes.Count(s.text[counted:start], []byte("\n")), start
		docs = append(docs, document{line: line, json: value})
	}
}

// asYAML converts as kubectl does, by the rules of YAML 1.1. That converter's
// strict mode refuses to override a merged key, so the nodes are checked here.
func (s section) asYAML() ([]byte, error) {
	var root, more yamlnodes.Node
	decoder := yamlnodes.NewDecoder(bytes.NewReader(s.text))
	if err := decoder.Decode(&root); err != nil {
		return nil, s.explain(err)
	}
	if err := decoder.Decode(&more); err == nil {
		return nil, errors.New(`a second document follows: put a line "---" between them`)
	} else if !errors.Is(err, io.EOF) {
		return nil, s.explain(err)
	}
	if err := s.checkNodes(&root); err != nil {
		return nil, err
	}
	converted, err := yaml.YAMLToJSON(s.text)
	if err != nil {
		return nil, s.explain(err)
	}
	return converted, nil
}

func (s section) checkNodes(node *yamlnodes.Node) error {
	// The converter drops a tag that it does not know, and so the word "!secret".
	if node.Style&yamlnodes.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!") {
		return fmt.Errorf(`line %d: a value starts with "!": put it in quotes`, s.first+node.Line-1)
	}
	seen := map[string]int{}
	for i, child := range node.Content {
		if line := s.first + child.Line - 1; node.Kind == yamlnodes.MappingNode && i%2 == 0 {
			if child.Kind != yamlnodes.ScalarNode {
				return fmt.Errorf(`line %d: a key is not text: put a value that starts with "{" in quotes, or render the template first`, line)
			}
			if earlier, twice := seen[child.Value]; twice && child.Value == "apiVersion" {
				return fmt.Errorf(`line %d: duplicate key "apiVersion", first in line %d: is a line "---" missing?`, line, earlier)
			} else if twice {
				return fmt.Errorf("line %d: duplicate key %s, first in line %d", line, quoteKey(child.Value), earlier)
			}
			seen[child.Value] = line
		}
		if err := s.checkNodes(child); err != nil {
			return err
		}
	}
	return nil
}

// syntaxError matches the parser's fixed messages. Its others quote values.
var syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?((?:found|did not find|could not find|mapping|block sequence|control characters|exceeded max) [a-zA-Z0-9 ,:'<>%!{}\[\]-]+)$`)

func (s section) explain(err error) error {
	if match := syntaxError.FindStringSubmatch(err.Error()); match != nil {
		if line, err := strconv.Atoi(match[1]); err == nil {
			return fmt.Errorf("not valid YAML near line %d: %s%s", s.first+line-1, match[2], s.likelyCause())
		}
		return fmt.Errorf("not valid YAML: %s%s", match[2], s.likelyCause())
	}
	if strings.HasPrefix(err.Error(), "yaml: unknown anchor") {
		return errors.New(`a value starts with "*" and names no anchor of this document: put it in quotes`)
	}
	return errors.New("it holds a tag, key, number or alias that JSON cannot express: put such a value in quotes")
}
