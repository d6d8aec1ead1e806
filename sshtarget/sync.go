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
	// executable: manifests hold credentials.
	// DirMode is that of every directory, whose owner always keeps all rights. Zero
	// means 0700.
	Mode, DirMode fs.FileMode
	// PreserveMode makes a zero Mode or DirMode mean the source's permission bits.
	PreserveMode bool
	// Owner and Group are names or numbers on the machine. Empty means those of the
	// writer for what is written, and any for what is there.
	Owner, Group string
	// KeepPermissions leaves a file or directory that exists its mode, owner and
	// group, also if its content is replaced, except for those that the options above
	// set. Replacing another user's file then needs [Conn.Sudo].
	KeepPermissions bool
	// Delete makes the directory a mirror: what the source lacks is removed, and
	// the subdirectories get their mode and owner even if they exist. It never
	// touches what Filter rejects, and is refused for the login's home and every
	// directory above it.
	Delete bool
	// Filter, if set, tells whether to take a path, which is slash-separated and
	// relative. Rejecting a directory rejects all in it. With Delete it is also
	// asked about what is on the machine.
	Filter func(path string, d fs.DirEntry) bool
	// DryRun compares, calls OnChange and reports, and changes nothing.
	DryRun bool
	// OnChange, if set, is told each change, by path, before the first is made.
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
// of src. It sends only what differs in content, mode or owner; times are neither
// compared nor kept. Each file appears whole, and none before all have arrived.
// Sync is safe to repeat, and its memory does not grow with the size of files.
// When it returns, its changes are on the machine's disk. It fails if a file of
// src changes while it is read, and waits for another Sync into the same dir. After
// an error it lets go of src and the callbacks as [Conn.WriteFile] does of its reader.
//
// Missing directories are made, and existing ones are left as they are unless
// Delete is set. No symbolic link below dir is followed, and one in src that
// leads out of src is refused. Without Delete, so is a path that is a directory
// on only one side. Errors are [*fs.PathError]s, and come with a zero report.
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
