package sshfake

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// errno is an error with the text that Linux gives it, since sshtarget looks
// for that text.
type errno string

func (e errno) Error() string { return string(e) }

const (
	errNoEntry      errno = "No such file or directory"
	errDenied       errno = "Permission denied"
	errNotPermitted errno = "Operation not permitted"
	errNotDir       errno = "Not a directory"
	errIsDir        errno = "Is a directory"
	errExists       errno = "File exists"
	errNotEmpty     errno = "Directory not empty"
	errLoop         errno = "Too many levels of symbolic links"
	errInvalid      errno = "Invalid argument"
)

// The kinds of access, as bits of a mode.
const (
	read    fs.FileMode = 4
	write   fs.FileMode = 2
	search  fs.FileMode = 1
	maxHops             = 40
)

// File is a file, directory or symbolic link, whose Data is its target.
type File struct {
	Data         []byte
	Mode         fs.FileMode
	Owner, Group string
}

type node struct {
	File
	modified time.Time
	children map[string]*node
}

// Disk is a Linux file system in memory. Each user is in the group of its name.
type Disk struct {
	mu    sync.Mutex
	top   *node
	login string
}

func home(user string) string {
	if user == root {
		return "/root"
	}
	return "/home/" + user
}

func newDisk(login string) *Disk {
	d := &Disk{top: newNode(root, fs.ModeDir|0o755, nil), login: login}
	admin := view{d, root, "/"}
	// None of these can fail on an empty disk.
	for _, dir := range []string{"/etc", "/home", "/opt", "/run", "/usr/local/bin", "/var/lib", "/var/log"} {
		_ = admin.mkdirAll(dir, 0o755)
	}
	_ = admin.mkdirAll("/tmp", fs.ModeSticky|0o777)
	_ = admin.mkdirAll("/root", 0o700)
	_ = admin.mkdirAll(home(login), 0o700)
	_ = admin.chown(home(login), login, login)
	return d
}

func newNode(user string, mode fs.FileMode, data []byte) *node {
	return &node{File: File{Data: data, Mode: mode, Owner: user, Group: user}, modified: time.Now(), children: map[string]*node{}}
}

// Files returns a copy of all files by absolute path, except those of an upload
// that has not finished.
func (d *Disk) Files() map[string]File {
	files := map[string]File{}
	entries, _ := view{d, root, "/"}.tree("/") // root may read all
	for _, e := range entries[1:] {
		if !remote.InStage(e.name) {
			e.Data = slices.Clone(e.Data)
			files["/"+e.name] = e.File
		}
	}
	return files
}

// WriteFile makes a file, directory or symbolic link as root, with its parents.
func (d *Disk) WriteFile(name string, data []byte, mode fs.FileMode) error {
	admin := view{d, root, home(d.login)}
	if mode.IsDir() {
		return admin.mkdirAll(name, mode)
	}
	if err := admin.mkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	return admin.create(name, mode, slices.Clone(data))
}

// view is the disk as one user sees it from a working directory.
type view struct {
	disk      *Disk
	user, dir string
}

// place is where a path leads. Its node is nil if only the parent exists.
type place struct {
	parent, node *node
	name, path   string
}

func (v view) may(n *node, access fs.FileMode) bool {
	switch v.user {
	case root:
		return true
	case n.Owner:
		return n.Mode>>6&access == access
	case n.Group:
		return n.Mode>>3&access == access
	default:
		return n.Mode&access == access
	}
}

// resolve walks a path. With follow, it also follows a link at its end.
func (v view) resolve(name string, follow bool) (place, error) {
	if !path.IsAbs(name) {
		name = v.dir + "/" + name
	}
	trail := []place{{parent: v.disk.top, node: v.disk.top, path: "/"}}
	follow = follow || strings.HasSuffix(name, "/")
	for rest, hops := steps(name), 0; len(rest) > 0; {
		at, step := trail[len(trail)-1], rest[0]
		rest = rest[1:]
		switch {
		case at.node == nil:
			return place{}, errNoEntry
		case !at.node.Mode.IsDir():
			return place{}, errNotDir
		case !v.may(at.node, search):
			return place{}, errDenied
		}
		switch next := at.node.children[step]; {
		case step == ".":
		case step == "..":
			trail = trail[:max(1, len(trail)-1)]
		case next == nil || next.Mode.Type() != fs.ModeSymlink || len(rest) == 0 && !follow:
			trail = append(trail, place{at.node, next, step, path.Join(at.path, step)})
		case hops == maxHops:
			return place{}, errLoop
		default:
			hops++
			if path.IsAbs(string(next.Data)) {
				trail = trail[:1]
			}
			rest = append(steps(string(next.Data)), rest...)
		}
	}
	return trail[len(trail)-1], nil
}

func steps(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '/' })
}

// at calls do with the disk locked, and adds the path to any error.
func (v view) at(name string, follow bool, do func(place) error) error {
	v.disk.mu.Lock()
	defer v.disk.mu.Unlock()
	p, err := v.resolve(name, follow)
	if err == nil {
		err = do(p)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// existing is like at, but fails if the path does not exist.
func (v view) existing(name string, follow bool, do func(place) error) error {
	return v.at(name, follow, func(p place) error {
		if p.node == nil {
			return errNoEntry
		}
		return do(p)
	})
}

// mayReplace tells whether the user may make, replace or remove an entry.
func (v view) mayReplace(p place) error {
	switch {
	case !v.may(p.parent, write):
		return errDenied
	case p.node != nil && p.parent.Mode&fs.ModeSticky != 0 && !v.owns(p.node) && !v.owns(p.parent):
		return errNotPermitted
	default:
		return nil
	}
}

func (v view) owns(n *node) bool { return v.user == root || v.user == n.Owner }

// entry is a copy of a node, with its name and whether the user may read it.
type entry struct {
	File
	name     string
	modified time.Time
	readable bool
}

func (v view) entry(name string, n *node) entry {
	return entry{File: n.File, name: name, modified: n.modified, readable: v.may(n, read)}
}

func (e entry) info() fs.FileInfo {
	return remote.Entry{Mode: e.Mode, Size: int64(len(e.Data))}.Info(e.name, e.modified)
}

func (v view) stat(name string, follow bool) (e entry, err error) {
	err = v.existing(name, follow, func(p place) error {
		e = v.entry(path.Base(name), p.node)
		return nil
	})
	return e, err
}

func (v view) readFile(name string) ([]byte, error) {
	switch e, err := v.stat(name, true); {
	case err != nil:
		return nil, err
	case !e.readable:
		return nil, fmt.Errorf("%s: %w", name, errDenied)
	case e.Mode.IsDir():
		return nil, fmt.Errorf("%s: %w", name, errIsDir)
	default:
		return e.Data, nil
	}
}

func (v view) readDir(name string) (entries listing, err error) {
	err = v.existing(name+"/.", true, func(p place) error {
		if !v.may(p.node, read) {
			return errDenied
		}
		for _, child := range slices.Sorted(maps.Keys(p.node.children)) {
			entries = append(entries, v.entry(child, p.node.children[child]).info())
		}
		return nil
	})
	return entries, err
}

// tree returns dir, named "", and what the user sees below it, parents first.
func (v view) tree(dir string) (entries []entry, err error) {
	var walk func(string, *node)
	walk = func(name string, n *node) {
		entries = append(entries, v.entry(name, n))
		if v.may(n, read|search) {
			for _, child := range slices.Sorted(maps.Keys(n.children)) {
				walk(path.Join(name, child), n.children[child])
			}
		}
	}
	err = v.existing(dir+"/.", true, func(p place) error {
		walk("", p.node)
		return nil
	})
	return entries, err
}

func (v *view) chdir(name string) error {
	return v.existing(name+"/.", true, func(p place) error {
		v.dir = p.path
		return nil
	})
}
