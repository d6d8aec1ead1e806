package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

const (
	// maxAliased limits how large the YAML aliases of one file may be once they
	// are expanded. A few lines of aliases to aliases can expand to more than
	// fits in memory.
	maxAliased = 4 << 20
	// nodeSize is added to the size of each node's text, so that empty nodes
	// count too.
	nodeSize = 8
)

// converter turns the YAML documents of one file into JSON as kubectl does, but
// first refuses what kubectl would misread. We cannot use the library's strict
// mode for that, since it also refuses a key that overrides one from a merge
// ("<<").
type converter struct {
	offset  int                  // the lines of the file before the document
	size    int                  // of the nodes seen, with aliases expanded
	aliased int                  // the part of size that came from aliases
	anchors map[*yamlv3.Node]int // the size of each anchor's value
}

func (c *converter) toJSON(text []byte, firstLine int) ([]byte, error) {
	c.offset, c.anchors = firstLine-1, map[*yamlv3.Node]int{}
	var root yamlv3.Node
	decoder := yamlv3.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&root); err != nil {
		return nil, c.explain(err, text)
	}
	if err := decoder.Decode(new(yamlv3.Node)); !errors.Is(err, io.EOF) {
		return nil, errors.New(`more follows the document's end: put a line "---" between two documents`)
	}
	if err := c.check(&root); err != nil {
		return nil, err
	}
	converted, err := yaml.YAMLToJSON(text)
	if err != nil {
		return nil, c.explain(err, text)
	}
	return converted, nil
}

func (c *converter) errorAt(node *yamlv3.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", c.offset+node.Line, fmt.Sprintf(format, args...))
}

func (c *converter) check(node *yamlv3.Node) error {
	sizeBefore := c.size
	aliased, complete := c.anchors[node.Alias]
	c.size += nodeSize + len(node.Value) + aliased
	c.aliased += aliased
	switch {
	case node.Alias != nil && !complete:
		return c.errorAt(node, "an alias is inside the value that it stands for")
	case node.Alias != nil && c.aliased > maxAliased:
		return c.errorAt(node, "the file's aliases stand for more than the limit of %d MiB", maxAliased>>20)
	case node.Style&yamlv3.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!"):
		// YAML reads an unquoted value such as the password !secret as a tag, and
		// kubectl would silently drop it.
		return c.errorAt(node, `a value starts with "!": put it in quotes`)
	}
	for _, child := range node.Content {
		if err := c.check(child); err != nil {
			return err
		}
	}
	if node.Anchor != "" {
		c.anchors[node] = c.size - sizeBefore
	}
	if node.Kind == yamlv3.MappingNode {
		return c.checkKeys(node)
	}
	return nil
}

func (c *converter) checkKeys(mapping *yamlv3.Node) error {
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := pair[0]
		switch first, twice := lines[key.Value]; {
		case key.Kind != yamlv3.ScalarNode:
			return c.errorAt(key, `a key is not text: put a value that starts with "{" in quotes, or render the template first`)
		case twice && key.Value == "apiVersion":
			return c.errorAt(key, `duplicate key "apiVersion", first in line %d: is a line "---" missing?`, first)
		case twice:
			return c.errorAt(key, "duplicate key %s, first in line %d", quoteKey(key.Value), first)
		case key.Tag == "!!merge":
			// By YAML's rules a mapping's own key wins. For kubectl the later one does.
			for _, name := range mergedKeys(pair[1]) {
				if own, set := lines[name]; set {
					return c.errorAt(key, `"<<" also sets the key %s of line %d, and tools differ on which counts: move "<<" before that key`, quoteKey(name), own)
				}
			}
		}
		lines[key.Value] = c.offset + key.Line
	}
	return nil
}

// mergedKeys returns the keys that "<<: node" brings into a mapping.
func mergedKeys(node *yamlv3.Node) (keys []string) {
	if node.Alias != nil {
		node = node.Alias
	}
	for i, child := range node.Content {
		switch {
		case node.Kind == yamlv3.SequenceNode, i%2 == 1 && node.Content[i-1].Tag == "!!merge":
			keys = append(keys, mergedKeys(child)...)
		case i%2 == 0:
			keys = append(keys, child.Value)
		}
	}
	return keys
}

// syntaxError matches those messages of the YAML parser that are fixed text.
// Its other messages quote values, which may be secret.
var syntaxError = regexp.MustCompile(`^yaml: (?:line (\d+): )?((?:found|did not find|could not find|mapping|map merge|block sequence|control characters|exceeded max|invalid \w+ UTF-8|incomplete UTF-8|document contains) [a-zA-Z0-9 ,:'<>%!{}\[\]-]+)$`)

// explain rewords an error of the YAML libraries so that it quotes no value.
func (c *converter) explain(err error, text []byte) error {
	match := syntaxError.FindStringSubmatch(err.Error())
	if strings.HasPrefix(err.Error(), "yaml: unknown anchor") {
		return errors.New(`a value starts with "*" and names no anchor of this document: put it in quotes`)
	} else if match == nil {
		return errors.New("it holds a tag, key, number or alias that JSON cannot express: put such a value in quotes")
	}
	var near, hint string
	if line, err := strconv.Atoi(match[1]); err == nil {
		near = fmt.Sprintf(" near line %d", c.offset+line)
	}
	if line, problem := SyntaxHint(text); line > 0 {
		hint = fmt.Sprintf(" (line %d: %s)", c.offset+line, problem)
	}
	return fmt.Errorf("not valid YAML%s: %s%s", near, match[2], hint)
}
