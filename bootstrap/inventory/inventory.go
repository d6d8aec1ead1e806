package inventory

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/localfile"
	"github.com/gardenboot/gardenboot/internal/manifest"
)

const (
	formatVersion = "1"
	maxSize       = 16 << 20
)

// ErrInvalid says that an inventory cannot be used. The error has a line for
// each of the first 20 faults, with its line number in the file.
var ErrInvalid = errors.New("invalid inventory")

// Read is [Parse] for the file at path. Its errors name the file, and match
// fs.ErrNotExist if it is missing.
func Read(path string) ([]bootstrap.Machine, error) {
	data, err := localfile.ReadRaw(path)
	if err != nil {
		return nil, fmt.Errorf("read the inventory: %w", err)
	}
	machines, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return machines, nil
}

// Parse returns an inventory's machines in the order written, each marked
// SelfManaged. It takes up to 16 MiB of YAML or JSON, with any line ends, in
// UTF-8 or in UTF-16 with a byte order mark. Several documents are read as one
// list. Every value is taken as the text written, so that the zone 01 stays "01".
//
// Any fault gives [ErrInvalid] and no machines. An empty file is a fault;
// "machines: []" is not.
func Parse(data []byte) ([]bootstrap.Machine, error) {
	if len(data) > maxSize {
		return nil, fmt.Errorf("%w: larger than %d MiB (is it the right file?)", ErrInvalid, maxSize>>20)
	}
	text := localfile.DecodeText(data)
	if json.Valid(text) { // some encoders write \/, which the YAML library does not know
		text = []byte(strings.NewReplacer(`\\`, `\\`, `\/`, `/`).Replace(string(text)))
	}
	r := reader{taken: map[claim]int{}}
	empty := true
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	for {
		var document *mapping[documentFields]
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			if line, hint := manifest.SyntaxHint(text); line > 0 {
				r.add(line, "%s", hint)
			}
			r.addYAML(1, err)
			return nil, r.err()
		}
		if document != nil {
			empty = false
			r.document(document)
		}
	}
	if empty {
		r.add(1, `it is empty; it needs "version: %s" and a list "machines"`, formatVersion)
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	return r.machines, nil
}

// reader collects the machines and the faults of one inventory.
type reader struct {
	faults
	machines []bootstrap.Machine
	taken    map[claim]int // the line in which it was first seen
}

func (r *reader) document(d *mapping[documentFields]) {
	// Check the version first. Otherwise the new fields of a later version would
	// all be reported as unknown.
	version := strings.TrimSpace(d.fields.Version)
	if version != "" && version != formatVersion {
		r.add(d.line("version"), "version is %q, and this release of gardenboot reads only version %s", version, formatVersion)
		return
	}
	if d.report(&r.faults, "an inventory", 0) {
		if version == "" {
			r.add(d.node.Line, `version is missing; add "version: %s"`, formatVersion)
		}
		if d.fields.Machines == nil && d.key("machines") == nil {
			r.add(d.node.Line, `machines is missing; write "machines: []" if there are none`)
		}
	}
	for _, entry := range d.fields.Machines {
		if entry.report(&r.faults, "a machine", d.line("machines")) {
			r.machine(entry)
		}
	}
}
