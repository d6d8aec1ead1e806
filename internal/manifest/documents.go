package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"unicode/utf8"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// document is one value of a file as JSON, or why it could not be read.
type document struct {
	line int
	json []byte
	err  error
}

var (
	// otherMarker matches the lines between documents that the YAML reader does not know.
	otherMarker = regexp.MustCompile(`(?m)^(%YAML .*|\.\.\.([ \t]+#.*|[ \t]*))$`)
	// preamble matches the markers, comments and blank lines before a document's content.
	preamble = regexp.MustCompile(`^((---)?[ \t]*(#.*)?\n)*`)
	newline  = []byte("\n")
)

// documents returns the values of a file that are not empty.
func documents(text []byte, jsonFile bool) []document {
	var all []document
	var converter converter
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(otherMarker.ReplaceAll(text, []byte("---")))))
	for next := 1; ; {
		part, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return all
		} else if err != nil { // its message quotes the line
			return append(all, document{line: next, err: errors.New(`text follows a "---" on its line: move it to the next line`)})
		}
		skipped := preamble.Find(part)
		content, line := part[len(skipped):], next+bytes.Count(skipped, newline)
		next += bytes.Count(part, newline) + 1 // the reader drops the marker

		// Try JSON first, since the YAML parser refuses some of it: several values
		// in a row, and some escapes.
		values, err := jsonValues(content, line)
		if err != nil && jsonFile && (utilyaml.IsJSONBuffer(content) || bytes.HasPrefix(content, []byte("//"))) {
			values = []document{{line: line, err: err}}
		} else if err != nil {
			converted, err := converter.toJSON(content, line)
			values = []document{{line: line, json: converted, err: err}}
		}
		for _, value := range values {
			if string(value.json) != "null" {
				all = append(all, value)
			}
		}
	}
}

// jsonValues reads text, which starts in the given line, as a row of JSON values.
func jsonValues(text []byte, line int) ([]document, error) {
	var values []document
	decoder := json.NewDecoder(bytes.NewReader(text))
	for counted := 0; ; {
		var value json.RawMessage
		err := decoder.Decode(&value)
		switch {
		case !utf8.Valid(value): // the decoder would replace such bytes in silence
			return nil, errors.New("this is not UTF-8; save the file as UTF-8")
		case errors.Is(err, io.EOF):
			return values, nil
		case err != nil: // its message quotes a character
			at := len(text) - 1
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				at = min(at, max(int(syntax.Offset)-1, counted))
			}
			line += bytes.Count(text[counted:at], newline)
			return nil, fmt.Errorf("line %d is not valid JSON: look for a comment, or a comma, quote or bracket too many or too few", line)
		}
		start := int(decoder.InputOffset()) - len(value)
		line += bytes.Count(text[counted:start], newline)
		counted = start
		values = append(values, document{line: line, json: value})
	}
}
