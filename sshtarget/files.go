package sshtarget

import (
	"cmp"
	"context"
	"io"
	"io/fs"

	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
	"github.com/gardenboot/gardenboot/sshtarget/internal/transfer"
)

// UploadOptions are the settings of [Conn.Upload].
type UploadOptions struct {
	// Mode is the file's mode. Zero means 0600.
	Mode fs.FileMode
	// Owner and Group are names or numbers on the machine. Empty means the user
	// who writes: the login user, or root on [Conn.Sudo].
	Owner, Group string
	// Progress, if set, is told the bytes sent so far, one call at a time. The
	// total is -1 unless the source is a regular file or has a Len method.
	Progress func(done, total int64)
	// NoFlush returns without waiting for the machine's disk. That is quicker, and a
	// power cut soon after can undo the write or leave the file empty.
	NoFlush bool
}

// WriteFile replaces the file at path with the contents of r, and makes any
// missing parents with mode 0755. Readers on the machine see the old file or
// the new one, never a part. On success the new one has been flushed to the
// disk.
//
// After [ErrConnectionLost], the end of ctx or a disk failure, the machine may
// have either file. After any other error it has the old one. WriteFile is safe
// to repeat, and does not close r. It fails if r is a file that changes while
// it is read.
//
// If a write fails because the network has stalled, it can still take effect
// when the network recovers. The next write through this Conn, as the same user
// or root, prevents that. A write through another Conn does not.
//
// When WriteFile fails during a Read of r, it waits up to 0.8 s for that Read,
// and starts no other. A Read that blocks for longer, as on a pipe, is left
// running and swallows the next bytes. So do not use such a reader again after
// an error.
//
// The file gets exactly mode, whatever the umask, and zero means no
// permissions. A relative path starts at the user's home, and is refused if
// that is missing. A symbolic link at path is replaced, not followed. Errors
// are [*fs.PathError]s.
func (c *Conn) WriteFile(ctx context.Context, path string, r io.Reader, mode fs.FileMode) error {
	return c.pathError("write", path, c.files().Write(ctx, path, r, transfer.WriteOptions{Mode: mode}))
}

// Upload is [Conn.WriteFile] with an owner and progress. With zero options it
// writes a private file.
func (c *Conn) Upload(ctx context.Context, path string, r io.Reader, o UploadOptions) error {
	o.Mode = cmp.Or(o.Mode, 0o600)
	return c.pathError("write", path, c.files().Write(ctx, path, r, transfer.WriteOptions(o)))
}

// ReadFile returns the contents of the file at path, which may be 64 MiB long at
// most ([ErrTooLarge]). Errors are [*fs.PathError]s, and match [fs.ErrNotExist]
// and [fs.ErrPermission] where those are the cause.
func (c *Conn) ReadFile(ctx context.Context, path string) ([]byte, error) {
	content := &shell.Buffer{Instead: "call Download"}
	if err := c.Download(ctx, path, content); err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// Download streams the file at path to w, whatever its size. It fails if the
// file changes meanwhile, other than by growing. Errors are as for
// [Conn.ReadFile].
//
// After an error, w may have a part of the file. Download waits up to 0.8 s for
// a Write that is blocked. That Write may still be running after the return,
// but no other follows.
func (c *Conn) Download(ctx context.Context, path string, w io.Writer) error {
	return c.pathError("read", path, c.files().Download(ctx, path, w))
}

// DownloadOptions are the settings of [Conn.DownloadTree]. The zero value takes
// everything.
type DownloadOptions struct {
	// Filter, if set, tells whether to keep a path, as in [SyncOptions]. What it
	// rejects is still transferred. It must keep either all hard links of a file
	// or none, since the content arrives with only one of them.
	Filter func(path string, d fs.DirEntry) bool
	// Progress, if set, is told the bytes of files written so far. The total is -1.
	Progress func(done, total int64)
}

// DownloadTree copies the files, directories and symbolic links in dir on the
// machine into the local directory dst. If dst is missing, it is made with mode
// 0700. Files keep their permission bits. Each appears whole, and only after
// all have arrived.
//
// Nothing is written outside dst, whatever the machine sends. A link that leads
// out of the tree is an error, and so is a special file, unless Filter rejects
// it. A file that changes meanwhile, other than by growing, is an error if the
// machine has GNU tar; BusyBox's tar does not notice.
//
// What dst already holds is replaced or left alone, never deleted. After an
// error it may have some of the files. Errors are [*fs.PathError]s.
func (c *Conn) DownloadTree(ctx context.Context, dir, dst string, o DownloadOptions) error {
	return c.pathError("download", dir, c.files().DownloadTree(ctx, dir, dst, transfer.DownloadOptions(o)))
}

// FS returns a read-only view of dir on the machine, over SFTP, which works
// until ctx ends. It implements [fs.ReadDirFS], [fs.ReadFileFS], [fs.StatFS]
// and [fs.ReadLinkFS]. Like [os.DirFS] it follows symbolic links, also out of
// dir. An empty dir means the user's home, and a relative one starts there.
//
// While any of its files is open, the view uses one SSH session. ReadFile and
// ReadDir are limited to 64 MiB ([ErrTooLarge]). For a whole tree,
// [Conn.DownloadTree] needs far fewer round trips.
func (c *Conn) FS(ctx context.Context, dir string) fs.FS {
	return c.files().FS(ctx, dir)
}

func (c *Conn) files() transfer.Client {
	return transfer.Client{Machine: c.machine, Abandoned: c.abandoned}
}

func (c *Conn) pathError(op, path string, err error) error {
	return c.files().PathError(op, path, exportExit(err))
}
