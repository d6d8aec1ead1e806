package transfer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
)

// SyncOptions are sshtarget.SyncOptions.
type SyncOptions struct {
	Mode, DirMode                fs.FileMode
	Owner, Group                 string
	PreserveMode, Delete, DryRun bool
	KeepPermissions, NoFlush     bool
	Filter                       func(path string, d fs.DirEntry) bool
	OnChange                     func(Change)
	Progress                     func(done, total int64)
}

// SyncReport is sshtarget.SyncReport.
type SyncReport struct {
	Written, Unchanged, Deleted int
	Bytes                       int64
}

// Change is sshtarget.Change.
type Change struct {
	Kind, Path string
	Mode       fs.FileMode
}

// The kinds of [Change].
const (
	ChangeCreate = "create"
	ChangeUpdate = "update"
	ChangeDelete = "delete"
)

// syncRun holds what all steps of one Sync know.
type syncRun struct {
	client  Client
	source  *sourceTree
	options SyncOptions
	dir     string
	owner   string          // for chown
	told    map[Change]bool // to OnChange, in this attempt or an earlier one
}

// Sync is sshtarget.Conn.Sync. It lists the source (sync_source.go), scans the
// machine, plans the changes (sync_plan.go) and applies them (sync_apply.go).
func (c Client) Sync(ctx context.Context, src fs.FS, dir string, o SyncOptions) (SyncReport, error) {
	if err := checkSyncArguments(src, dir, o); err != nil {
		return SyncReport{}, err
	}
	owner, err := ownerOperand(o.Owner, o.Group)
	if err != nil {
		return SyncReport{}, err
	}
	source, err := readSource(ctx, src, o)
	if err != nil {
		return SyncReport{}, err
	}
	run := syncRun{client: c, source: source, options: o, dir: dir, owner: owner, told: map[Change]bool{}}
	for {
		report, err := run.attempt(ctx)
		if !errors.Is(err, shell.ErrLocked) {
			return report, err
		}
		if err := run.awaitLock(ctx); err != nil {
			return SyncReport{}, err
		}
	}
}

// attempt does the whole Sync. If another Sync holds the directory's lock, it
// fails with [shell.ErrLocked] before it has written a file.
func (r *syncRun) attempt(ctx context.Context) (SyncReport, error) {
	scan := r.scanCalls()
	reported := make(chan SyncReport, 1)
	err := r.client.withWriter(ctx, scan, func(ctx context.Context, w *writer) error {
		machine, err := r.readScan(w, scan)
		if err != nil {
			return err
		}
		plan, err := r.plan(ctx, machine)
		if err != nil {
			return err
		}
		for _, change := range plan.changes {
			if r.options.OnChange != nil && ctx.Err() == nil && !r.told[change] {
				r.told[change] = true
				r.options.OnChange(change)
			}
		}
		if len(plan.changes) > 0 && !r.options.DryRun {
			plan.report.Bytes, err = r.apply(ctx, w, plan)
			if err != nil {
				return err
			}
		}
		reported <- plan.report
		return nil
	})
	if err != nil {
		return SyncReport{}, err
	}
	return <-reported, nil
}

// awaitLock returns once it has seen the directory unlocked. We ask repeatedly,
// since a script that simply waited on the machine would not notice that its
// Sync was cancelled.
func (r *syncRun) awaitLock(ctx context.Context) error {
	return r.client.withWriter(ctx, []remote.Call{remote.Enter(r.dir, false)}, func(_ context.Context, w *writer) error {
		if _, err := w.Listen(); err != nil {
			return err
		}
		for {
			if err := w.Send(remote.AwaitLock()); err != nil {
				return err
			}
			reply, err := w.Reply()
			if err != nil {
				return err
			}
			if reply == remote.LockFree {
				return w.Finish()
			}
		}
	})
}

func checkSyncArguments(src fs.FS, dir string, o SyncOptions) error {
	clean := path.Clean(dir)
	switch {
	case src == nil:
		return fmt.Errorf("%w: the source is nil", fs.ErrInvalid)
	case dir == "":
		return fmt.Errorf("%w: the directory is empty; the login's home is \".\"", fs.ErrInvalid)
	case o.Delete && (clean == "/" || clean == "." || path.Base(clean) == ".."):
		return fmt.Errorf("%w: Delete would empty the root, the home or a directory above it; name a subdirectory", fs.ErrInvalid)
	default:
		return nil
	}
}

// scanCalls returns the calls that ask the machine about each path of the
// source, and with Delete about all other paths too. They are sent together
// with the script, so that comparing takes no further round trip.
func (r *syncRun) scanCalls() []remote.Call {
	var paths, links []string
	for _, entry := range r.source.entries {
		paths = append(paths, remote.Below(entry.path))
		if entry.mode.Type() == fs.ModeSymlink {
			links = append(links, remote.Below(entry.path))
		}
	}
	calls := []remote.Call{remote.Need("dd", "find", "sha256sum", "stat", "tar"), remote.Enter(r.dir, r.options.Delete), remote.Format(r.owner != "" || r.options.KeepPermissions)}
	if !r.options.DryRun {
		calls = append(calls, r.client.Abandoned.stop(), remote.Lock(false))
	}
	calls = slices.Concat(calls, remote.Scan(paths), remote.Targets(links))
	if r.options.Delete {
		calls = append(calls, remote.List())
	}
	return calls
}

// readScan reads the replies to scanCalls. The scan hashes only small files, so
// readScan then asks for the hashes of the large ones that match in everything
// else.
func (r *syncRun) readScan(w *writer, scan []remote.Call) (remote.Tree, error) {
	m := remote.NewTree()
	for _, call := range scan {
		if err := m.Read(call, w.Reply); err != nil {
			return m, err
		}
	}
	forgetBehindLinks(m)
	if r.options.KeepPermissions {
		r.source.keepPermissions(m, r.options)
	}
	if err := w.listen(); err != nil {
		return m, err
	}

	var large []string
	for _, want := range r.source.entries {
		if have, ok := m.Entries[want.path]; ok && want.size > remote.HashedByScan && r.looksAlike(want, have) {
			large = append(large, remote.Below(want.path))
		}
	}
	for _, call := range remote.Hashes(large) {
		if err := w.Send(call); err != nil {
			return m, err
		}
		if err := m.Read(call, w.Reply); err != nil {
			return m, err
		}
	}
	return m, nil
}

// forgetBehindLinks drops what the scan saw through a symbolic link.
func forgetBehindLinks(m remote.Tree) {
	for name := range m.Entries {
		for parent := name; parent != "."; {
			parent = path.Dir(parent)
			if !m.Entries[parent].Mode.IsDir() {
				delete(m.Entries, name)
				break
			}
		}
	}
}
