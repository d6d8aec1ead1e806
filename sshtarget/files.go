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
	// Owner and Group are names or numbers on the machine. Empty means those of
	// the writer: the login user, or root on [Conn.Sudo].
	Owner, Group string
	// Progress, if set, is told the bytes sent so far, one call at a time. The
	// total is -1 unless the source is a regular file or has a Len method.
	Progress func(done, total int64)
	// NoFlush returns without waiting for the machine's disk. That is quicker, and a
	// power cut soon after can undo the write or leave the file empty.
	NoFlush bool
}

// WriteFile replaces the file at path with the contents of r and makes any
// missing parents, with mode 0755. Readers on the machine see the old file or the
// new one, never a part, and on success the new one is on the disk. After
// [ErrConnectionLost], the end of ctx or a failure of that disk it may be either;
// after any other error it is the old one. WriteFile is safe to repeat, and does
// not close r. It fails if r is a file that changes while it is read.
//
// A write that has failed on a stalled link can still take effect when the link
// recovers. The next write through this Conn, as the same user or root, prevents
// that; one through another Conn does not.
//
// WriteFile starts no Read after it has returned, and waits 0.8 s for one that is
// under way. A Read that blocks for longer, as on a pipe, is left behind and takes
// the next bytes, so do not use such a reader again after an error.
//
// The file gets mode exactly, whatever the umask, and zero means no rights. A
// relative path is relative to the login's home, and refused if that is missing. A
// symbolic link at path is replaced, not followed. Errors are [*fs.PathError]s.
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

// Download streams the file at path to w, whatever its size. It fails if the file
// changes meanwhile, other than by growing. After an error, w may have a part of
// it, and a Write that has blocked for over 0.8 s may still be under way; no other
// follows. Errors are as for [Conn.ReadFile].
func (c *Conn) Download(ctx context.Context, path string, w io.Writer) error {
	return c.pathError("read", path, c.files().Download(ctx, path, w))
}

// DownloadOptions are the settings of [Conn.DownloadTree]. The zero value takes
// everything.
type DownloadOptions struct {
	// Filter, if set, tells whether to keep a path, as in [SyncOptions]. What it
	// rejects is still transferred. It must not reject only some of a file's hard
	// links: the content comes with just one of them.
	Filter func(path string, d fs.DirEntry) bool
	// Progress, if set, is told the bytes of files written so far. The total is -1.
	Progress func(done, total int64)
}

// DownloadTree streams the files, directories and symbolic links in dir on the
// machine into the local directory dst, which is made if missing, and private.
// Files keep their permission bits, and each appears whole, none before all have
// arrived. Nothing is written outside dst, whatever the machine sends: a link that
// leads out of the tree is refused, as is a special file, unless Filter rejects it.
// A file that changes meanwhile, other than by growing, is an error where the
// machine has GNU's tar. That of BusyBox does not notice.
//
// What dst already holds is replaced or left alone, never deleted. After an
// error it may have some of the files. Errors are [*fs.PathError]s.
func (c *Conn) DownloadTree(ctx context.Context, dir, dst string, o DownloadOptions) error {
	return c.pathError("download", dir, c.files().DownloadTree(ctx, dir, dst, transfer.DownloadOptions(o)))
}

// FS returns a read-only view of dir on the machine, over SFTP, which works until
// ctx ends. It implements [fs.ReadDirFS], [fs.ReadFileFS], [fs.StatFS] and
// [fs.ReadLinkFS]. Like [os.DirFS] it follows symbolic links, also out of dir.
// An empty dir means the login's home, to which a relative one is relative too.
//
// While any of its files is open, the view takes one of the link's sessions. A
// file read whole or a directory's listing may be 64 MiB long ([ErrTooLarge]).
// For a whole tree, [Conn.DownloadTree] needs far fewer round trips.
func (c *Conn) FS(ctx context.Context, dir string) fs.FS {
	return c.files().FS(ctx, dir)
}

func (c *Conn) files() transfer.Client {
	return transfer.Client{Machine: c.machine, Abandoned: c.abandoned}
}

func (c *Conn) pathError(op, path string, err error) error {
	return c.files().PathError(op, path, exportExit(err))
}
