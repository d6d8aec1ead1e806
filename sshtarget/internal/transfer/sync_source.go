package transfer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/remote"
)

// maxLinkHops is where Linux gives up on a chain of symbolic links.
const maxLinkHops = 40

// sourceTree is what Sync takes from its source.
type sourceTree struct {
	fs       fs.FS
	entries  []sourceEntry // parents first
	rejected map[string]bool
}

type sourceEntry struct {
	path   string
	mode   fs.FileMode // as it is to be on the machine
	size   int64
	target string // of a symbolic link
	owner  string // for chown, if it is to keep that of the file that it replaces
}

func readSource(ctx context.Context, src fs.FS, o SyncOptions) (*sourceTree, error) {
	tree := &sourceTree{fs: src, rejected: map[string]bool{}}
	links := map[string]string{}
	err := fs.WalkDir(src, ".", func(name string, d fs.DirEntry, err error) error {
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		if name != "." && (remote.InStage(d.Name()) || o.Filter != nil && !o.Filter(name, d)) {
			tree.rejected[name] = true
			if d.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		entry, err := readSourceEntry(src, name, d, o)
		if entry.target != "" {
			links[name] = entry.target
		}
		tree.entries = append(tree.entries, entry)
		return err
	})
	if err := cmp.Or(err, checkLinks(links)); err != nil {
		return nil, fmt.Errorf("read the source: %w", err)
	}
	return tree, nil
}

func readSourceEntry(src fs.FS, name string, d fs.DirEntry, o SyncOptions) (sourceEntry, error) {
	info, err := d.Info()
	if err != nil {
		return sourceEntry{}, err
	}
	entry := sourceEntry{path: name, mode: info.Mode().Perm()}
	if !o.PreserveMode {
		entry.mode = privateFile
		if info.Mode()&0o111 != 0 {
			entry.mode = privateDir
		}
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		entry.mode = cmp.Or(o.DirMode, entry.mode) | privateDir | fs.ModeDir
	case fs.ModeSymlink:
		entry.mode = fs.ModeSymlink | fs.ModePerm
		entry.target, err = fs.ReadLink(src, name)
		entry.target = filepath.ToSlash(entry.target)
	case 0:
		entry.mode, entry.size = cmp.Or(o.Mode&^fs.ModeType, entry.mode), info.Size()
	default:
		err = fmt.Errorf("%q is no file, directory or symbolic link: %w", name, errs.GoOrTool("leave it out with Filter", "copy a directory without it"))
	}
	if name == "." && !info.IsDir() {
		err = fmt.Errorf("%w: it is not a directory; WriteFile copies one file", fs.ErrInvalid)
	}
	return entry, err
}

// keepPermissions gives each entry the mode and owner of the one that it replaces
// on the machine, unless the options set them.
func (t *sourceTree) keepPermissions(m remote.Tree, o SyncOptions) {
	for i := range t.entries {
		want := &t.entries[i]
		have, exists := m.Entries[want.path]
		if !exists || have.Mode.Type() != want.mode.Type() {
			continue
		}
		if !o.PreserveMode && (want.mode.IsRegular() && o.Mode == 0 || want.mode.IsDir() && o.DirMode == 0) {
			want.mode = have.Mode
		}
		want.owner = cmp.Or(o.Owner, have.Owner[0]) + ":" + cmp.Or(o.Group, have.Group[0])
	}
}

// checkLinks refuses a tree's symbolic links, given by path, if one leads out of
// the tree, by itself or through others.
func checkLinks(links map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(links)) {
		if leavesTree(name, links) {
			return fmt.Errorf("%w: the symbolic link %q leads out of the tree, to %q: replace it or leave it out",
				fs.ErrInvalid, name, links[name])
		}
	}
	return nil
}

func leavesTree(name string, links map[string]string) bool {
	var at []string
	todo := strings.Split(name, "/")
	for hops := 0; len(todo) > 0 && hops <= maxLinkHops; {
		step := todo[0]
		todo = todo[1:]
		switch step {
		case "", ".":
		case "..":
			if len(at) == 0 {
				return true
			}
			at = at[:len(at)-1]
		default:
			target, isLink := links[strings.Join(append(at, step), "/")]
			if !isLink {
				at = append(at, step)
				continue
			}
			if strings.HasPrefix(target, "/") || filepath.VolumeName(target) != "" {
				return true
			}
			todo = append(strings.Split(target, "/"), todo...)
			hops++
		}
	}
	return false
}

// read passes a file's contents to use.
func (t *sourceTree) read(ctx context.Context, name string, use func(io.Reader) error) error {
	file, err := t.fs.Open(name)
	if err != nil {
		return fmt.Errorf("read the source: %w", err)
	}
	defer func() { _ = file.Close() }()
	content, _ := steady(ctx, file)
	err = use(content)
	if errors.Is(err, errChanged) {
		return fmt.Errorf("read the source: %q: %w", name, errChanged)
	}
	return err
}

// hash returns a file's SHA-256 as sha256sum prints it.
func (t *sourceTree) hash(ctx context.Context, name string, buffer []byte) (string, error) {
	sum := sha256.New()
	err := t.read(ctx, name, func(r io.Reader) error {
		if err := hashAll(ctx, sum, r, buffer); err != nil {
			return fmt.Errorf("read the source: %w", err)
		}
		return nil
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}
