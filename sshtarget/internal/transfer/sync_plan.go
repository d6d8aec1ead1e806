package transfer

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/remote"
)

// syncPlan is the difference between the source and the machine.
type syncPlan struct {
	changes []Change
	report  SyncReport

	isNewDir    map[string]bool
	inTheWay    []Change      // removed just before what takes their place
	newDirs     []sourceEntry // parents first
	changedDirs []sourceEntry // exist with another mode or owner
	files       []sourceEntry // and symbolic links
	surplus     []Change      // removed last
}

func (r *syncRun) plan(ctx context.Context, m remote.Tree) (*syncPlan, error) {
	p := &syncPlan{isNewDir: map[string]bool{}}
	kept := r.protected(m)
	wanted, displaced := map[string]bool{}, map[string]bool{}
	buffer := make([]byte, 64<<10)
	for _, want := range r.source.entries {
		wanted[want.path] = true
		have, exists := m.Entries[want.path]
		if exists && (have.Mode.IsDir() != want.mode.IsDir() || have.Mode.Type() == fs.ModeIrregular) {
			if !r.options.Delete || kept[want.path] {
				return nil, r.conflict(want, have)
			}
			displaced[want.path], exists = true, false
		}
		same, err := r.isUpToDate(ctx, m, want, buffer)
		switch {
		case err != nil:
			return nil, err
		case !exists:
			p.add(ChangeCreate, want)
		case !same && (r.options.Delete && want.path != "." || !want.mode.IsDir()):
			p.add(ChangeUpdate, want)
			// A symbolic link is to replace a file. mv refuses that if the link,
			// resolved from the stage, points to that same file, so remove the file
			// first.
			if want.target != "" && have.Mode.IsRegular() {
				p.inTheWay = append(p.inTheWay, Change{Path: want.path})
			}
		case !want.mode.IsDir():
			p.report.Unchanged++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Entries)) {
		displaced[name] = displaced[name] || displaced[path.Dir(name)]
		if displaced[name] || r.options.Delete && !wanted[name] && !kept[name] && !remote.InStage(name) {
			p.remove(Change{Kind: ChangeDelete, Path: name, Mode: m.Entries[name].Mode}, displaced[name])
		}
	}
	slices.SortFunc(p.changes, func(a, b Change) int {
		return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(b.Kind, a.Kind)) // delete, then create
	})
	return p, nil
}

func (p *syncPlan) add(kind string, entry sourceEntry) {
	p.changes = append(p.changes, Change{Kind: kind, Path: entry.path, Mode: entry.mode})
	switch {
	case !entry.mode.IsDir():
		p.files = append(p.files, entry)
		p.report.Written++
		p.report.Bytes += entry.size
	case kind == ChangeCreate:
		p.newDirs, p.isNewDir[entry.path] = append(p.newDirs, entry), true
	default:
		p.changedDirs = append(p.changedDirs, entry)
	}
}

func (p *syncPlan) remove(change Change, inTheWay bool) {
	if remote.InStage(change.Path) {
		return // remote.Sweep removes it if its upload is dead
	}
	p.changes = append(p.changes, change)
	if !change.Mode.IsDir() {
		p.report.Deleted++
	}
	if inTheWay {
		p.inTheWay = append(p.inTheWay, change)
	} else {
		p.surplus = append(p.surplus, change)
	}
}

func (r *syncRun) conflict(want sourceEntry, have remote.Entry) error {
	advice := errs.GoOrTool("remove it, or set Delete", "remove it, or add --delete")
	if r.options.Delete {
		advice = errs.GoOrTool("Filter keeps it or something in it from being deleted", "it cannot be deleted")
	}
	return fmt.Errorf("%w: %q is %s in the source and %s on the machine: %w",
		fs.ErrExist, want.path, describeType(want.mode), describeType(have.Mode), advice)
}

func describeType(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return "a file"
	case fs.ModeDir:
		return "a directory"
	case fs.ModeSymlink:
		return "a symbolic link"
	default:
		return "a special file"
	}
}

func (r *syncRun) isUpToDate(ctx context.Context, m remote.Tree, want sourceEntry, buffer []byte) (bool, error) {
	have, exists := m.Entries[want.path]
	switch {
	case !exists || !r.looksAlike(want, have):
		return false, nil
	case want.mode.IsRegular():
		sum, err := r.source.hash(ctx, want.path, buffer)
		return sum == m.Hashes[want.path], err
	default:
		return want.target == m.Targets[want.path], nil
	}
}

// looksAlike compares all but the content.
func (r *syncRun) looksAlike(want sourceEntry, have remote.Entry) bool {
	if want.mode.IsDir() {
		have.Mode &^= (fs.ModeSetuid | fs.ModeSetgid) &^ want.mode // inherited, and chmod keeps them
	}
	return have.Mode == want.mode && (!want.mode.IsRegular() || have.Size == want.size) &&
		(r.options.Owner == "" || slices.Contains(have.Owner[:], r.options.Owner)) &&
		(r.options.Group == "" || slices.Contains(have.Group[:], r.options.Group))
}

// protected returns the paths on the machine that Delete must keep: those that
// Filter rejects, everything below them, and their parents.
func (r *syncRun) protected(m remote.Tree) map[string]bool {
	kept, rejected := map[string]bool{}, map[string]bool{}
	if r.options.Filter == nil || !r.options.Delete {
		return kept
	}
	for _, name := range slices.Sorted(maps.Keys(m.Entries)) {
		if name == "." || remote.InStage(name) {
			continue
		}
		rejected[name] = rejected[path.Dir(name)] || r.source.rejected[name] ||
			!r.options.Filter(name, fs.FileInfoToDirEntry(m.Entries[name].Info(path.Base(name), time.Time{})))
		for at := name; rejected[name] && !kept[at]; at = path.Dir(at) {
			kept[at] = true
		}
	}
	return kept
}
