// Package manifest reads ordinary Kubernetes manifests into typed objects. It
// is strict: a field that would be silently dropped or overwritten is an error.
// Errors name the file and the document, and never quote a Secret's values.
package manifest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/localfile"
)

// maxFileSize limits the memory for parsing, which can be over 100 times the
// size of a file with many short values. It leaves room for an object of 3 MiB,
// the most that an API server accepts.
const maxFileSize = 4 << 20

// Source is where an object was written.
type Source struct {
	// File is the slash-separated path in the directory.
	File string
	// Document counts the file's documents that are not empty, from 1.
	Document int
	// Line is the document's first line with content.
	Line int
	// Item counts the items of a List from 1; zero outside a List.
	Item int
}

// String returns the place as errors name it.
func (s Source) String() string {
	place := fmt.Sprintf("%s, document %d (line %d)", s.File, s.Document, s.Line)
	if s.Item > 0 {
		place += fmt.Sprintf(", item %d", s.Item)
	}
	return place
}

// Manifest is one object.
type Manifest struct {
	Source Source
	// Object has its kind set. No defaults are applied.
	Object client.Object
	// JSON holds the fields that were written, and no others, with sorted keys.
	JSON []byte
}

// Read returns the objects of all .yaml, .yml and .json files in dir and its
// subdirectories, by path and then as written. Names that start with a dot are
// left out and links are followed, so a mounted ConfigMap reads like a plain
// directory. The error lists the faults as [Faults] does.
func Read(dir fs.FS, scheme *runtime.Scheme) ([]Manifest, error) {
	names, err := Files(dir)
	if err != nil {
		return nil, err
	}
	p := parser{scheme: scheme}
	for _, name := range names {
		if data, err := readFile(dir, name); err != nil {
			p.faults.Add(err)
		} else {
			p.file(name, data)
		}
	}
	return p.result()
}

// Files returns the names of the files that [Read] reads.
func Files(dir fs.FS) ([]string, error) {
	names, err := find(dir, ".", nil)
	if err != nil {
		return nil, fmt.Errorf("read the directory of manifests: %w", err)
	}
	return names, nil
}

// find returns the manifest files at or below name. parents are the directories
// that lead there.
func find(dir fs.FS, name string, parents []fs.FileInfo) ([]string, error) {
	const maxDepth = 100 // ends a loop where os.SameFile cannot see one
	info, err := fs.Stat(dir, name)
	isFile := err == nil && !info.IsDir() || name != "." && errors.Is(err, fs.ErrNotExist)
	switch {
	case isFile && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name))):
		return []string{name}, nil
	case isFile:
		return nil, nil
	case err != nil:
		return nil, err
	case len(parents) > maxDepth || slices.ContainsFunc(parents, func(p fs.FileInfo) bool { return os.SameFile(p, info) }):
		return nil, fmt.Errorf("%s: links form a loop: remove the one that leads back to a directory above it", name)
	}
	entries, err := fs.ReadDir(dir, name)
	var names []string
	for _, entry := range entries {
		if err == nil && !strings.HasPrefix(entry.Name(), ".") {
			var below []string
			below, err = find(dir, path.Join(name, entry.Name()), append(parents, info))
			names = append(names, below...)
		}
	}
	return names, err
}

// Parse is [Read] for the contents of one file.
func Parse(name string, data []byte, scheme *runtime.Scheme) ([]Manifest, error) {
	p := parser{scheme: scheme}
	p.file(name, data)
	return p.result()
}

func readFile(dir fs.FS, name string) ([]byte, error) {
	switch info, err := fs.Stat(dir, name); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular(): // opening a named pipe would block
		return nil, fmt.Errorf("%s: is not a regular file", name)
	case info.Size() > maxFileSize:
		return nil, tooLarge(name)
	}
	return fs.ReadFile(dir, name)
}

func tooLarge(name string) error {
	return fmt.Errorf("%s: is larger than %d MiB: split it into several files", name, maxFileSize>>20)
}

// parser collects the objects and the faults of several files.
type parser struct {
	scheme *runtime.Scheme
	all    []Manifest
	faults Faults
}

func (p *parser) file(name string, data []byte) {
	if len(data) > maxFileSize {
		p.faults.Add(tooLarge(name))
		return
	}
	for i, doc := range documents(localfile.DecodeText(data), strings.EqualFold(path.Ext(name), ".json")) {
		p.document(Source{File: name, Document: i + 1, Line: doc.line}, doc)
	}
}

// result adds a fault for each object that was written twice.
func (p *parser) result() ([]Manifest, error) {
	type identity struct{ group, kind, namespace, name string }
	first := map[identity]Source{}
	for _, m := range p.all {
		kind := m.Object.GetObjectKind().GroupVersionKind()
		id := identity{kind.Group, kind.Kind, m.Object.GetNamespace(), m.Object.GetName()}
		if earlier, seen := first[id]; seen {
			p.faults.AddAt(m.Source, fmt.Errorf("%s %q is already in %s: remove one", id.kind, path.Join(id.namespace, id.name), earlier))
		} else {
			first[id] = m.Source
		}
	}
	if err := p.faults.Err(); err != nil {
		return nil, err
	}
	return p.all, nil
}
