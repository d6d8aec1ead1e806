package sshfake

import (
	"bytes"
	"errors"
	"io"
	"io/fs"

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
		return entries, sftpError(err)
	}
	e, err := f.stat(r.Filepath, true)
	return listing{e.info()}, sftpError(err)
}

func (f sftpFiles) Lstat(r *sftp.Request) (sftp.ListerAt, error) {
	e, err := f.stat(r.Filepath, false)
	return listing{e.info()}, sftpError(err)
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

type listing []fs.FileInfo

func (l listing) ListAt(infos []fs.FileInfo, offset int64) (int, error) {
	if int(offset) >= len(l) {
		return 0, io.EOF
	}
	return copy(infos, l[offset:]), nil
}
