package sshfake

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"strings"
)

// create makes an entry, in place of a file or link that is there.
func (v view) create(name string, mode fs.FileMode, data []byte) error {
	return v.at(name, false, func(p place) error {
		switch {
		case p.node != nil && mode.IsDir():
			return errExists
		case p.node != nil && p.node.Mode.IsDir():
			return errIsDir
		}
		if err := v.mayReplace(p); err != nil {
			return err
		}
		p.parent.children[p.name] = newNode(v.user, mode, data)
		return nil
	})
}

// mkdirAll is "mkdir -p -m": mode is for the last directory, if that is new.
func (v view) mkdirAll(name string, mode fs.FileMode) error {
	err := v.create(name, fs.ModeDir|mode, nil)
	if at := strings.LastIndexByte(strings.TrimRight(name, "/"), '/'); at > 0 && errors.Is(err, errNoEntry) {
		err = v.mkdirAll(name[:at], 0o755)
		if err == nil {
			err = v.create(name, fs.ModeDir|mode, nil)
		}
	}
	if e, statErr := v.stat(name, true); statErr == nil && e.Mode.IsDir() {
		return nil
	}
	return err
}

// writeAt writes into a file that is being uploaded. If the file is missing, it
// is created with the mode 0600.
func (v view) writeAt(name string, offset int, data []byte) error {
	return v.at(name, true, func(p place) error {
		if p.node == nil {
			if err := v.mayReplace(p); err != nil {
				return err
			}
			p.node = newNode(v.user, 0o600, nil)
			p.parent.children[p.name] = p.node
		}
		if size := offset + len(data); size > len(p.node.Data) {
			p.node.Data = slices.Grow(p.node.Data, size-len(p.node.Data))[:size]
		}
		copy(p.node.Data[offset:], data)
		return nil
	})
}

func (v view) chmod(name string, mode fs.FileMode) error {
	return v.existing(name, true, func(p place) error {
		if !v.owns(p.node) {
			return errNotPermitted
		}
		p.node.Mode = p.node.Mode.Type() | mode
		return nil
	})
}

// chown does not follow a link. An empty owner or group stays as it is.
func (v view) chown(name, owner, group string) error {
	return v.existing(name, false, func(p place) error {
		n := p.node
		owner, group = cmp.Or(owner, n.Owner), cmp.Or(group, n.Group)
		if v.user != root && (!v.owns(n) || owner != n.Owner || group != n.Group && group != v.user) {
			return errNotPermitted
		}
		n.Owner, n.Group = owner, group
		return nil
	})
}

// unlink removes an entry and everything below it, unless check returns an
// error.
func (v view) unlink(name string, check func(*node) error) error {
	return v.existing(name, false, func(p place) error {
		if err := cmp.Or(v.mayReplace(p), check(p.node)); err != nil {
			return err
		}
		delete(p.parent.children, p.name)
		return nil
	})
}

func (v view) removeFile(name string) error {
	err := v.unlink(name, func(n *node) error {
		if n.Mode.IsDir() {
			return errIsDir
		}
		return nil
	})
	if errors.Is(err, errNoEntry) {
		return nil
	}
	return err
}

func (v view) removeDir(name string) error {
	return v.unlink(name, func(n *node) error {
		switch {
		case !n.Mode.IsDir():
			return errNotDir
		case len(n.children) > 0:
			return errNotEmpty
		default:
			return nil
		}
	})
}

func (v view) removeAll(name string) error {
	return v.unlink(name, func(*node) error { return nil })
}

// rename moves an entry to a place where no directory is.
func (v view) rename(from, to string) error {
	return v.at(to, false, func(target place) error {
		source, err := v.resolve(from, false)
		switch {
		case err != nil:
			return err
		case source.node == nil:
			return errNoEntry
		case target.node != nil && target.node.Mode.IsDir():
			return errIsDir
		}
		if err := cmp.Or(v.mayReplace(source), v.mayReplace(target)); err != nil {
			return err
		}
		delete(source.parent.children, source.name)
		target.parent.children[target.name] = source.node
		return nil
	})
}
