package transfer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/pkg/sftp"

	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
)

// sftpRead is the longest read that every SFTP server answers.
const sftpRead = 32 << 10

// machineFile reads ahead, since each read costs a round trip.
type machineFile struct {
	fs      *machineFS
	session *sftpSession
	name    string
	info    fs.FileInfo
	handle  *sftp.File
	release func()      // gives up this file's use of the session
	unwatch func() bool // keeps the end of the view's context from calling release

	mu     sync.Mutex
	offset int64 // of the end of ahead
	ahead  []byte
	err    error // what follows ahead
}

func (f *machineFile) Stat() (fs.FileInfo, error) { return f.info, nil }

func (f *machineFile) Read(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.ahead) == 0 && f.err == nil && len(p) > 0 {
		offset := f.offset
		f.ahead, f.err = inSession(f.fs, f.session, func() ([]byte, error) { return f.fetch(offset) })
		f.offset += int64(len(f.ahead))
		if !errors.Is(f.err, io.EOF) {
			f.err = f.fs.client.PathError("read", f.name, f.err)
		}
	}
	if len(f.ahead) == 0 && len(p) > 0 {
		return 0, f.err
	}
	n := copy(p, f.ahead)
	f.ahead = f.ahead[n:]
	return n, nil
}

// fetch reads up to a chunk in parallel requests, each of which goes on until it
// is full or the file has ended.
func (f *machineFile) fetch(offset int64) ([]byte, error) {
	parts := int(min(max(f.info.Size()-offset, 0)/sftpRead+1, chunkSize/sftpRead))
	data, lengths, errs := make([]byte, parts*sftpRead), make([]int, parts), make([]error, parts)
	var requests sync.WaitGroup
	for i := range parts {
		requests.Go(func() {
			lengths[i], errs[i] = f.handle.ReadAt(data[i*sftpRead:][:sftpRead], offset+int64(i*sftpRead))
		})
	}
	requests.Wait()
	for i, err := range errs {
		// When the server has gone, pkg/sftp wraps io.EOF, which a caller could take
		// for the end of the file.
		//nolint:errorlint // only a bare io.EOF is that end
		if errors.Is(err, sftp.ErrSSHFxConnectionLost) || errors.Is(err, io.EOF) && err != io.EOF {
			err = fmt.Errorf("%w: the SFTP server has ended", link.ErrConnectionLost)
		}
		if err != nil {
			return data[:i*sftpRead+lengths[i]], err
		}
	}
	return data, nil
}

func (f *machineFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if errors.Is(f.err, fs.ErrClosed) {
		return f.err
	}
	f.ahead, f.err = nil, &fs.PathError{Op: "read", Path: f.name, Err: fs.ErrClosed}
	f.unwatch()
	f.session.session.Link.Go(func() { _ = f.handle.Close() }) // nothing was written, so nothing can be lost
	f.release()
	return nil
}

type machineDir struct {
	fs   *machineFS
	name string
	info fs.FileInfo

	listed  bool
	entries []fs.DirEntry
}

func (d *machineDir) Stat() (fs.FileInfo, error) { return d.info, nil }

func (d *machineDir) Close() error { return nil }

func (d *machineDir) Read([]byte) (int, error) {
	return 0, d.fs.client.PathError("read", d.name, fmt.Errorf("%w: it is a directory", fs.ErrInvalid))
}

func (d *machineDir) ReadDir(n int) ([]fs.DirEntry, error) {
	if !d.listed {
		entries, err := d.fs.ReadDir(d.name)
		if err != nil {
			return nil, err
		}
		d.entries, d.listed = entries, true
	}
	if n > 0 && len(d.entries) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.entries) {
		n = len(d.entries)
	}
	entries := d.entries[:n:n]
	d.entries = d.entries[n:]
	return entries, nil
}
