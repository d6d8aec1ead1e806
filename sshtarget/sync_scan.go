package sshtarget

import (
	"io/fs"
	"maps"
	"path"
	"strconv"
	"strings"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// machineTree is what the machine has at the source's paths and, for Delete,
// everywhere else in the directory.
type machineTree struct {
	entries map[string]remote.Entry
	hashes  map[string]string
	targets map[string]string
}

// questions returns the calls that compare the whole tree in one exchange.
func (r *syncRun) questions() []remote.Call {
	var paths, links []string
	for _, entry := range r.source.entries {
		paths = append(paths, rooted(entry.path))
		if entry.mode.Type() == fs.ModeSymlink {
			links = append(links, rooted(entry.path))
		}
	}
	calls := []remote.Call{
		remote.Do("need", "dd", "find", "sha256sum", "stat", "tar"),
		remote.Do("enter", r.dir, strconv.FormatBool(r.options.Delete)),
		remote.Do("format", strconv.FormatBool(r.owner != "")),
	}
	calls = append(calls, batched(remote.Do("scan"), paths)...)
	calls = append(calls, batched(remote.Do("targets"), links)...)
	if r.options.Delete {
		calls = append(calls, remote.Do("list"))
	}
	return calls
}

// readAnswers reads the replies to questions, and asks for the hashes of large
// files where their size does not already tell.
func (r *syncRun) readAnswers(t *transfer, questions []remote.Call) (*machineTree, error) {
	m := &machineTree{entries: map[string]remote.Entry{}, hashes: map[string]string{}, targets: map[string]string{}}
	for _, call := range questions {
		if err := m.readAnswer(t, call); err != nil {
			return nil, err
		}
	}
	m.forgetBehindLinks()

	var large []string
	for _, want := range r.source.entries {
		if have, ok := m.entries[want.path]; ok && want.size > remote.HashedByScan && r.looksAlike(want, have) {
			large = append(large, rooted(want.path))
		}
	}
	for _, call := range batched(remote.Do("hashes"), large) {
		if err := t.send(call); err != nil {
			return nil, err
		}
		if err := m.readAnswer(t, call); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (m *machineTree) readAnswer(t *transfer, call remote.Call) error {
	switch call.Name {
	case "scan":
		if err := readInto(t, m.entries, remote.ParseListing); err != nil {
			return err
		}
		return readInto(t, m.hashes, remote.ParseHashes)
	case "hashes":
		return readInto(t, m.hashes, remote.ParseHashes)
	case "list":
		return readInto(t, m.entries, remote.ParseListing)
	case "targets":
		for _, name := range call.Args {
			target, err := t.reply()
			if err != nil {
				return err
			}
			m.targets[strings.TrimPrefix(name, remote.Root)] = strings.TrimSuffix(target, "\n")
		}
	}
	return nil
}

func readInto[V remote.Entry | string](t *transfer, into map[string]V, parse func(string) (map[string]V, error)) error {
	reply, err := t.reply()
	if err != nil {
		return err
	}
	parsed, err := parse(reply)
	maps.Copy(into, parsed)
	return err
}

// forgetBehindLinks drops what the scan saw through a symbolic link.
func (m *machineTree) forgetBehindLinks() {
	for name := range m.entries {
		for parent := name; parent != "."; {
			if parent = path.Dir(parent); !m.entries[parent].Mode.IsDir() {
				delete(m.entries, name)
				break
			}
		}
	}
}
