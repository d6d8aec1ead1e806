package sshtarget

import (
	"context"
	"io/fs"

	"github.com/gardenboot/gardenboot/sshtarget/internal/transfer"
)

// SyncOptions are the settings of [Conn.Sync]. The zero value copies everything
// with private modes and deletes nothing.
type SyncOptions struct {
	// Mode is the mode of every file. Zero means 0600, or 0700 if the source is
	// executable, since manifests often hold credentials. DirMode is the mode of
	// every directory, to which 0700 is always added. Zero means 0700.
	Mode, DirMode fs.FileMode
	// PreserveMode uses the source's permission bits where Mode or DirMode is
	// zero.
	PreserveMode bool
	// Owner and Group are names or numbers on the machine. If they are empty, a
	// file that is written belongs to the user who writes it, and the owner of an
	// existing file is not compared.
	Owner, Group string
	// KeepPermissions keeps the mode, owner and group of a file or directory that
	// exists, even if its content is replaced. The options above still override
	// them. Replacing another user's file then needs [Conn.Sudo].
	KeepPermissions bool
	// Delete makes the directory a mirror of the source. Whatever the source
	// lacks is removed, and existing subdirectories get their mode and owner too.
	// It never touches what Filter rejects, and is refused for the user's home
	// and every directory above it.
	Delete bool
	// Filter, if set, tells whether to take a path, which is slash-separated and
	// relative. Rejecting a directory rejects all in it. With Delete it is also
	// asked about what is on the machine.
	Filter func(path string, d fs.DirEntry) bool
	// DryRun compares, calls OnChange and reports, and changes nothing.
	DryRun bool
	// OnChange, if set, is called for each change, in the order of the paths and
	// before any change is made.
	OnChange func(Change)
	// Progress, if set, is told the bytes of files sent so far, one call at a time.
	Progress func(done, total int64)
	// NoFlush returns without waiting for the machine's disk. That is quicker, and a
	// power cut soon after can undo the changes or leave files empty.
	NoFlush bool
}

// SyncReport counts files and symbolic links, not directories.
type SyncReport struct {
	// Written, Unchanged and Deleted say what was done, or with DryRun would be.
	Written, Unchanged, Deleted int
	// Bytes is the size of the files written.
	Bytes int64
}

// Change is one thing that [Conn.Sync] does.
type Change struct {
	// Kind says what happens to Path.
	Kind ChangeKind
	// Path is slash-separated and relative to the directory, which is ".".
	Path string
	// Mode has the type and permissions that Path gets, or had if it is deleted.
	Mode fs.FileMode
}

// ChangeKind says what happens to a path. Sync never reports the zero value.
type ChangeKind string

// The kinds of [Change].
const (
	ChangeCreate ChangeKind = "create"
	ChangeUpdate ChangeKind = "update"
	ChangeDelete ChangeKind = "delete"
)

// Sync makes dir on the machine hold the files, directories and symbolic links
// of src. It sends only what differs in content, mode or owner; times are
// neither compared nor kept. Each file appears whole, and only after all have
// arrived. When Sync returns, its changes have been flushed to the machine's
// disk.
//
// Sync is safe to repeat, and its memory use does not grow with the size of
// files. It fails if a file of src changes while it is read. If another Sync is
// writing to dir, it waits for that. After an error it waits up to 0.8 s for a
// read of src or a callback that is still running, as [Conn.WriteFile] does for
// its reader.
//
// Missing directories are made, and existing ones are left as they are unless
// Delete is set. No symbolic link below dir is followed, and a link in src that
// leads out of src is an error. Without Delete, it is also an error if a path
// is a directory on one side and not on the other. Errors are [*fs.PathError]s,
// and come with a zero report.
func (c *Conn) Sync(ctx context.Context, src fs.FS, dir string, o SyncOptions) (SyncReport, error) {
	options := transfer.SyncOptions{
		Mode: o.Mode, DirMode: o.DirMode, PreserveMode: o.PreserveMode, Owner: o.Owner, Group: o.Group,
		Delete: o.Delete, Filter: o.Filter, DryRun: o.DryRun, Progress: o.Progress, NoFlush: o.NoFlush,
		KeepPermissions: o.KeepPermissions,
	}
	if o.OnChange != nil {
		options.OnChange = func(c transfer.Change) { o.OnChange(Change{Kind: ChangeKind(c.Kind), Path: c.Path, Mode: c.Mode}) }
	}
	report, err := c.files().Sync(ctx, src, dir, options)
	return SyncReport(report), c.pathError("sync", dir, err)
}
