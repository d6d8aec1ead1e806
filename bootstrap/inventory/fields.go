package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gardenboot/gardenboot/internal/errs"
)

// The fields of the file. Each value is a string, so that the zone 01 stays "01".
type (
	documentFields struct {
		Version  string
		Machines []*mapping[machineFields]
	}
	machineFields struct {
		Name, Pool, Region, Zone, User, Port, Direct, First string

		ProviderID   string `yaml:"providerID"`
		InstanceType string `yaml:"instanceType"`
		HostKey      string `yaml:"hostKey"`
		Addresses    []*mapping[addressFields]
	}
	addressFields struct{ Type, Address string }
)

// maxKeys limits the size of a mapping. The YAML library compares each key with
// every other, which is slow for a huge one.
const maxKeys = 100

// mapping is a decoded YAML mapping that knows its lines in the file. It keeps
// its own error, so that one faulty machine does not hide the faults of others.
type mapping[T any] struct {
	position
	fields T
	err    error
}

// UnmarshalYAML uses the YAML library's older signature. With the newer one,
// the decoder's check for unknown fields would be lost.
func (m *mapping[T]) UnmarshalYAML(decode func(any) error) error {
	err := decode(&m.position)
	if err == nil && m.isMapping() {
		m.err = decode(&m.fields)
	}
	return err
}

// position is the YAML node that a value was decoded from.
type position struct{ node *yaml.Node }

func (p *position) UnmarshalYAML(node *yaml.Node) error {
	p.node = node
	return nil
}

func (p *position) isMapping() bool {
	return p.node.Kind == yaml.MappingNode && len(p.node.Content) <= 2*maxKeys
}

// key returns the node of the mapping's key with this name, or nil.
func (p *position) key(name string) *yaml.Node {
	for pair := range slices.Chunk(p.node.Content, 2) {
		if pair[0].Value == name {
			return pair[0]
		}
	}
	return nil
}

// line returns the line of a key, or that of the mapping if it has no such key.
func (p *position) line(key string) int { return cmp.Or(p.key(key), p.node).Line }

// report adds the mapping's decoding errors to f, and returns whether its
// fields can be checked further. For an empty list entry m is nil, and the
// fault is reported at listLine.
func (m *mapping[T]) report(f *faults, what string, listLine int) bool {
	switch {
	case m == nil:
		f.add(listLine, "an entry of this list is empty")
	case !m.isMapping():
		f.add(m.node.Line, `%s must be a few fields of the form "key: value"`, what)
	case m.err != nil:
		return f.addYAML(m.node.Line, m.err)
	default:
		return true
	}
	return false
}

const maxFaults = 20

type fault struct {
	line int
	text string
}

// faults collects what is wrong with a file, to be listed by line.
type faults []fault

func (f *faults) add(line int, format string, args ...any) {
	// A value with a YAML anchor is checked once for each use, so leave out
	// duplicates.
	found := fault{line, fmt.Sprintf(format, args...)}
	if len(*f) < maxFaults && !slices.Contains(*f, found) {
		*f = append(*f, found)
	}
}

var (
	yamlMessage  = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownField = regexp.MustCompile(`(?s)^field (.*) not found in type `)
)

// addYAML records an error of the YAML library, at line unless the error has a
// line of its own. It rewords messages that name a Go type or quote a value. It
// returns true if the only problem is unknown fields, since the known ones were
// then still decoded.
func (f *faults) addYAML(line int, err error) bool {
	messages := []string{err.Error()}
	if several, ok := errors.AsType[*yaml.TypeError](err); ok {
		messages = several.Errors
	}
	unknown := 0
	for _, message := range messages {
		parts := yamlMessage.FindStringSubmatch(message)
		named, _ := strconv.Atoi(parts[1])
		text := parts[2]
		switch field := unknownField.FindStringSubmatch(text); {
		case field != nil:
			text = fmt.Sprintf("unknown field %.40q", field[1])
			unknown++
		case strings.HasSuffix(text, " into string"):
			text = "this must be a single value, without brackets or braces"
		case strings.HasPrefix(text, "cannot unmarshal"):
			text = `this must be a list, with "- " before each entry`
		}
		f.add(cmp.Or(named, line), "%s", text)
	}
	return unknown == len(messages)
}

func (f *faults) err() error {
	slices.SortStableFunc(*f, func(a, b fault) int { return cmp.Compare(a.line, b.line) })
	var wrong errs.Problems
	for _, found := range *f {
		wrong.Addf("line %d: %s", found.line, found.text)
	}
	wrong.Require(len(*f) < maxFaults, "(there may be more)")
	return wrong.Err(ErrInvalid)
}
