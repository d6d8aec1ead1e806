package sshfake

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/pkg/sftp"
)

func (sh *shell) serveSFTP([]string) error {
	files := sftpFiles{sh.view}
	server := sftp.NewRequestServer(sftpStream{sh.stdin, sh.stdout},
		sftp.Handlers{FileGet: files, FilePut: files, FileCmd: files, FileList: files}, sftp.WithStartDirectory(sh.dir))
	if err := server.Serve(); !errors.Is(err, io.EOF) {
		return err
	}
	return exit(0)
}

type sftpStream struct {
	io.Reader
	io.Writer
}

func (sftpStream) Close() error { return nil }

// sftpFiles serves a view read-only.
type sftpFiles struct{ view }

func (f sftpFiles) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	data, err := f.readFile(r.Filepath)
	return bytes.NewReader(data), sftpError(err)
}

func (sftpFiles) Filewrite(*sftp.Request) (io.WriterAt, error) {
	return nil, sftp.ErrSSHFxPermissionDenied
}

func (sftpFiles) Filecmd(*sftp.Request) error { return sftp.ErrSSHFxPermissionDenied }

func (f sftpFiles) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	if r.Method == "List" {
		entries, err := f.readDir(r.Filepath)
		return listing(entries), sftpError(err)
	}
	e, err := f.stat(r.Filepath, true)
	return listing{e}, sftpError(err)
}

func (f sftpFiles) Lstat(r *sftp.Request) (sftp.ListerAt, error) {
	e, err := f.stat(r.Filepath, false)
	return listing{e}, sftpError(err)
}

func (f sftpFiles) Readlink(name string) (string, error) {
	e, err := f.stat(name, false)
	if err == nil && e.Mode.Type() != fs.ModeSymlink {
		return "", errInvalid
	}
	return string(e.Data), sftpError(err)
}

// sftpError picks the status that OpenSSH's server gives.
func sftpError(err error) error {
	switch {
	case errors.Is(err, errNoEntry), errors.Is(err, errNotDir), errors.Is(err, errLoop):
		return sftp.ErrSSHFxNoSuchFile
	case errors.Is(err, errDenied):
		return sftp.ErrSSHFxPermissionDenied
	default:
		return err
	}
}

type listing []entry

func (l listing) ListAt(infos []fs.FileInfo, offset int64) (int, error) {
	n := 0
	for ; n < len(infos) && int(offset)+n < len(l); n++ {
		infos[n] = fileInfo{l[int(offset)+n]}
	}
	if n < len(infos) {
		return n, io.EOF
	}
	return n, nil
}

type fileInfo struct{ e entry }

func (i fileInfo) Name() string       { return i.e.name }
func (i fileInfo) Size() int64        { return int64(len(i.e.Data)) }
func (i fileInfo) Mode() fs.FileMode  { return i.e.Mode }
func (i fileInfo) ModTime() time.Time { return i.e.modified }
func (i fileInfo) IsDir() bool        { return i.e.Mode.IsDir() }
func (i fileInfo) Sys() any           { return nil }
