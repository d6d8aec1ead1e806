package sshtarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
)

// FS returns a read-only view of dir on the machine, over SFTP, which works until
// ctx ends. It implements [fs.ReadDirFS], [fs.ReadFileFS], [fs.StatFS] and
// [fs.ReadLinkFS]. Like [os.DirFS] it follows symbolic links, also out of dir.
// An empty dir means the login's home, to which a relative one is relative too.
//
// While any of its files is open, the view takes one of the link's sessions. A
// file read whole or a directory's listing may be 64 MiB long ([ErrTooLarge]).
// For a whole tree, [Conn.DownloadTree] needs far fewer round trips.
func (c *Conn) FS(ctx context.Context, dir string) fs.FS {
	return &machineFS{ctx: ctx, dir: operand(dir), pool: &sftpPool{conn: c, opening: make(chan struct{}, 1)}}
}

type machineFS struct {
	ctx  context.Context //nolint:containedctx // the methods of fs.FS take none
	dir  string
	pool *sftpPool
}

// withSFTP runs do on the machine's path for name, in a session from the pool.
func withSFTP[T any](m *machineFS, op, name string, do func(s *sftpSession, path string) (T, error)) (T, error) {
	var none T
	if !fs.ValidPath(name) || strings.Contains(m.dir+name, "\x00") {
		return none, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	ctx, end, err := m.pool.conn.begin(m.ctx)
	if err != nil {
		return none, m.pool.conn.pathError(op, name, err)
	}
	defer end()
	s, err := m.pool.acquire(ctx)
	if err != nil {
		return none, m.pool.conn.pathError(op, name, err)
	}
	defer m.pool.release(s)
	value, err := inSession(m, s, func() (T, error) { return do(s, m.dir+"/"+name) })
	return value, m.pool.conn.pathError(op, name, err)
}

// inSession runs do until the view's context ends or its Conn is closed.
func inSession[T any](m *machineFS, s *sftpSession, do func() (T, error)) (T, error) {
	ctx, end, err := m.pool.conn.begin(m.ctx)
	if err == nil {
		defer end()
		err = context.Cause(ctx)
	}
	if err != nil {
		var none T
		return none, err
	}
	return inBackground(ctx, func() (T, error) {
		value, err := do()
		switch {
		case err == nil:
			return value, nil
		case s.meter.listed.Load() > maxInMemory:
			return value, fmt.Errorf("the listing is %w: call DownloadTree, or run find with Cmd.Stdout, to stream it", ErrTooLarge)
		case errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission):
			return value, cmp.Or(s.session.link.intact(), err)
		default:
			return value, s.session.link.blame(err)
		}
	})
}

func (m *machineFS) Stat(name string) (fs.FileInfo, error) {
	return withSFTP(m, "stat", name, (*sftpSession).Stat)
}

func (m *machineFS) Lstat(name string) (fs.FileInfo, error) {
	return withSFTP(m, "lstat", name, (*sftpSession).Lstat)
}

func (m *machineFS) ReadLink(name string) (string, error) {
	return withSFTP(m, "readlink", name, (*sftpSession).ReadLink)
}

func (m *machineFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return withSFTP(m, "readdir", name, func(s *sftpSession, dir string) ([]fs.DirEntry, error) {
		infos, err := s.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		s.meter.listed.Store(0)
		entries := make([]fs.DirEntry, len(infos))
		for i, info := range infos {
			entries[i] = fs.FileInfoToDirEntry(info)
		}
		slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
		return entries, nil
	})
}

func (m *machineFS) ReadFile(name string) ([]byte, error) {
	file, err := m.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content := &boundedBuffer{instead: "call Open or Conn.Download"}
	if _, err := io.Copy(content, file); errors.Is(err, ErrTooLarge) {
		return nil, m.pool.conn.pathError("read", name, err)
	} else if err != nil {
		return nil, err
	}
	return content.bytes(), nil
}

func (m *machineFS) Open(name string) (fs.File, error) {
	return withSFTP(m, "open", name, func(s *sftpSession, full string) (fs.File, error) {
		info, err := s.Stat(full)
		switch {
		case err != nil:
			return nil, err
		case info.IsDir():
			return &machineDir{fs: m, name: name, info: info}, nil
		case !info.Mode().IsRegular():
			return nil, fmt.Errorf("%w: it is not a regular file, and reading it might never end", fs.ErrInvalid)
		}
		handle, err := s.Open(full)
		if err != nil {
			return nil, err
		}
		return newMachineFile(m, s, name, info, handle), nil
	})
}
