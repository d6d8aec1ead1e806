package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
)

// FS is sshtarget.Conn.FS.
func (c Client) FS(ctx context.Context, dir string) fs.FS {
	return &machineFS{client: c, ctx: ctx, dir: remote.Path(dir), opening: make(chan struct{}, 1)}
}

type machineFS struct {
	client Client
	ctx    context.Context // the methods of fs.FS take none
	dir    string

	opening chan struct{} // guards current, as a mutex that a context can end the wait for
	current *sftpSession
}

// withSFTP runs do on the machine's path for name, in the view's SFTP session.
func withSFTP[T any](m *machineFS, op, name string, do func(s *sftpSession, path string) (T, error)) (value T, err error) {
	if !fs.ValidPath(name) || strings.Contains(m.dir+name, "\x00") {
		return value, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	s, release, err := m.session()
	if err == nil {
		defer release()
		value, err = inSession(m, s, func() (T, error) { return do(s, m.dir+"/"+name) })
	}
	return value, m.client.PathError(op, name, err)
}

// inSession runs do until the view's context ends or its Conn is closed.
func inSession[T any](m *machineFS, s *sftpSession, do func() (T, error)) (none T, err error) {
	ctx, end := m.client.Begin(m.ctx)
	defer end()
	if ctx.Err() != nil {
		return none, link.ContextError(ctx)
	}
	return link.Interruptible(ctx, func() (T, error) {
		value, err := do()
		switch {
		case err == nil:
			return value, nil
		case s.meter.listed.Load() > shell.MaxInMemory:
			return value, fmt.Errorf("the listing is %w: call DownloadTree, or run find with Cmd.Stdout, to stream it", shell.ErrTooLarge)
		case errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission):
			return value, cmp.Or(s.session.Link.Check(), err)
		default:
			return value, s.session.Link.LostOr(err)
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
	content := &shell.Buffer{Instead: "call Open or Conn.Download"}
	if _, err := io.Copy(content, file); errors.Is(err, shell.ErrTooLarge) {
		return nil, m.client.PathError("read", name, err)
	} else if err != nil {
		return nil, err
	}
	return content.Bytes(), nil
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
		release := s.retain()
		return &machineFile{fs: m, session: s, name: name, info: info, handle: handle, release: release, unwatch: context.AfterFunc(m.ctx, release)}, nil
	})
}
