package inventory

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	maxFaults = 20
	// maxFields keeps the YAML library from comparing each of many keys with all others.
	maxFields = 100
)

type fault struct {
	line int
	text string
}

// faults reads YAML nodes and collects what is wrong with them. Decoding into
// structs would lose the lines, and turn the zone 01 into 1.
type faults []fault

func (f *faults) fault(line int, format string, args ...any) {
	// What an anchor holds is read once for each use.
	if found := (fault{line, fmt.Sprintf(format, args...)}); !f.full() && !slices.Contains(*f, found) {
		*f = append(*f, found)
	}
}

func (f *faults) full() bool { return len(*f) >= maxFaults }

func (f *faults) err() error {
	if len(*f) == 0 {
		return nil
	}
	slices.SortStableFunc(*f, func(a, b fault) int { return cmp.Compare(a.line, b.line) })
	var b strings.Builder
	for _, found := range *f {
		fmt.Fprintf(&b, "\n  line %d: %s", found.line, found.text)
	}
	if f.full() {
		b.WriteString("\n  (there may be more)")
	}
	return fmt.Errorf("%w:%s", ErrInvalid, b.String())
}

var yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// library records an error of the YAML library, at line unless it names one.
func (f *faults) library(line int, err error) {
	messages := []string{err.Error()}
	var several *yaml.TypeError
	if errors.As(err, &several) {
		messages = several.Errors
	}
	for _, message := range messages {
		parts := yamlMessage.FindStringSubmatch(message)
		named, _ := strconv.Atoi(parts[1])
		f.fault(cmp.Or(named, line), "%s", parts[2])
	}
}

// syntax records why text is not YAML. The library gives no line for a bad
// byte, and does not name a character that it dislikes.
func (f *faults) syntax(text []byte, err error) {
	isJSON := bytes.HasPrefix(bytes.TrimSpace(text), []byte("{"))
	for i, line := range strings.Split(string(text), "\n") {
		if cause := likelyCause(line, isJSON); cause != "" {
			f.fault(i+1, "%s", cause)
			break
		}
	}
	f.library(1, err)
}

func likelyCause(line string, isJSON bool) string {
	content, _, _ := strings.Cut(line, "#")
	switch {
	case !utf8.ValidString(line):
		return "this is not UTF-8; save the file as UTF-8"
	case strings.ContainsFunc(line, func(c rune) bool { return unicode.IsControl(c) && c != '\t' }):
		return "it holds a control character"
	case strings.ContainsFunc(content, func(c rune) bool { return c > unicode.MaxASCII && unicode.IsSpace(c) }):
		return "it holds a no-break or other special space; type a plain one"
	case !isJSON && strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "it is indented with a tab, and YAML allows only spaces"
	case strings.HasPrefix(line, "```"):
		return "it is a Markdown fence; remove it"
	case strings.HasPrefix(strings.TrimSpace(line), "//"):
		return "a comment must start with #"
	}
	return ""
}

// fields is a mapping, with its aliases and merge keys resolved.
type fields struct {
	node   *yaml.Node
	values map[string]*yaml.Node
}

// line returns the line of key, or that of the mapping if it has no such key.
func (f fields) line(key string) int {
	for i := 0; i < len(f.node.Content); i += 2 {
		if f.node.Content[i].Value == key {
			return f.node.Content[i].Line
		}
	}
	if merged := f.values[key]; merged != nil {
		return merged.Line
	}
	return f.node.Line
}

func (f *faults) mapping(n *yaml.Node, what string) (fields, bool) {
	line := n.Line
	if n = resolve(n); n.Kind != yaml.MappingNode || len(n.Content) > 2*maxFields {
		f.fault(line, `%s must be a few fields of the form "key: value"`, what)
		return fields{}, false
	}
	var values map[string]yaml.Node
	if err := n.Decode(&values); err != nil {
		f.library(line, err)
		return fields{}, false
	}
	found := fields{node: n, values: map[string]*yaml.Node{}}
	for key, value := range values {
		found.values[key] = resolve(&value)
	}
	return found, true
}

func (f *faults) only(in fields, known ...string) {
	for _, key := range slices.Sorted(maps.Keys(in.values)) {
		if slices.Contains(known, key) {
			continue
		}
		hint := "the fields here are " + strings.Join(known, ", ")
		bare := strings.NewReplacer("_", "", "-", "").Replace(key)
		if i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, bare) }); i >= 0 {
			hint = "it is spelt " + known[i]
		}
		f.fault(in.line(key), "unknown field %.40q; %s", key, hint)
	}
}

// text returns a single value as it was written; "" if there is none.
func (f *faults) text(in fields, key string) string {
	n := in.values[key]
	if absent(n) {
		return ""
	}
	if n.Kind != yaml.ScalarNode {
		f.fault(in.line(key), "%s must be a single value, without brackets or braces", key)
	}
	return strings.TrimSpace(n.Value)
}

func (f *faults) required(in fields, key string) string {
	before := len(*f)
	value := f.text(in, key)
	if value == "" && len(*f) == before {
		f.fault(in.line(key), "%s is missing", key)
	}
	return value
}

func (f *faults) list(in fields, key string) []*yaml.Node {
	n := in.values[key]
	if absent(n) {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		f.fault(in.line(key), `%s must be a list, with "- " before each entry`, key)
		return nil
	}
	return n.Content
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func absent(n *yaml.Node) bool { return n == nil || n.ShortTag() == "!!null" }
