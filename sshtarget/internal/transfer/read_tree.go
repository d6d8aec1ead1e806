package transfer

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
)

// DownloadOptions are sshtarget.DownloadOptions.
type DownloadOptions struct {
	Filter   func(path string, d fs.DirEntry) bool
	Progress func(done, total int64)
}

// DownloadTree is sshtarget.Conn.DownloadTree.
func (c Client) DownloadTree(ctx context.Context, dir, dst string, o DownloadOptions) error {
	if dir == "" {
		return errEmptyPath
	}
	r, w := io.Pipe()
	streamed := make(chan error, 1)
	var changed []string // set before the pipe ends
	go func() {
		stderr, err := c.Stream(ctx, remote.Archive(dir), w)
		if shell.CompleteComplaint(stderr, err) {
			if changed = remote.ParseChanged(stderr); changed != nil {
				err = nil
			}
		}
		// Never end the pipe with io.EOF. If the stream is cut between two files,
		// package tar would take that for the end of the archive.
		w.CloseWithError(cmp.Or(err, errEndedEarly))
		streamed <- err
	}()
	e := extractor{options: o, dst: dst, files: map[string]string{}, links: map[string]string{}, rejected: map[string]bool{}}
	err := e.extract(r, func() error {
		for _, name := range changed {
			if err := c.checkOnlyGrew(ctx, dir, path.Clean(name), &e); err != nil {
				return err
			}
		}
		return nil
	})
	r.CloseWithError(err)
	if streamErr := <-streamed; err == nil {
		return streamErr
	}
	return err
}

// checkOnlyGrew is for a file that changed while tar read it. It passes if the file on
// the machine still starts with what has arrived, as a log does.
func (c Client) checkOnlyGrew(ctx context.Context, dir, name string, e *extractor) error {
	temp, arrived := e.files[name]
	if !arrived { // a directory that has got a new file, or something that Filter rejects
		return nil
	}
	file, err := e.root.Open(temp)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	length, err := io.Copy(sum, file)
	if err != nil {
		return err
	}
	var reply shell.Buffer
	if _, err := c.Stream(ctx, remote.HashStart(dir+"/"+name, length), &reply); err != nil {
		return err
	}
	if !bytes.HasPrefix(reply.Bytes(), hex.AppendEncode(nil, sum.Sum(nil))) {
		return fmt.Errorf("%q: %w", name, errChanged)
	}
	return nil
}

// extractor unpacks an archive that it does not trust.
type extractor struct {
	options DownloadOptions
	dst     string
	root    *os.Root

	// files maps each file's name to its temporary name. We rename them only when
	// tar has exited, since only then does it tell whether a file changed while
	// it was read.
	files    map[string]string
	links    map[string]string // made last, when all are known
	rejected map[string]bool
	held     int // bytes in those three
	done     int64
}

// extract unpacks the archive. It calls check when everything has arrived,
// before any file is renamed into place.
func (e *extractor) extract(r io.Reader, check func() error) error {
	archive := tar.NewReader(r)
	header, err := archive.Next()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(e.dst, privateDir); err != nil {
		return err
	}
	e.root, err = os.OpenRoot(e.dst)
	if err != nil {
		return err
	}
	defer e.close()
	for ; err == nil; header, err = archive.Next() {
		if err := e.take(header, archive); err != nil {
			return err
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if _, err := io.Copy(io.Discard, r); !errors.Is(err, errEndedEarly) {
		return err
	}
	if err := check(); err != nil {
		return err
	}
	return e.publish()
}

// publish gives the files their names, and makes the symbolic links.
func (e *extractor) publish() error {
	if err := checkLinks(e.links); err != nil {
		return err
	}
	for name, target := range e.links {
		if err := e.stage(name, func(temp string) error { return e.root.Symlink(filepath.FromSlash(target), temp) }); err != nil {
			return err
		}
	}
	for name, temp := range e.files {
		if err := e.root.Rename(temp, name); err != nil {
			return err
		}
		delete(e.files, name)
	}
	return nil
}

// close removes what has not been published.
func (e *extractor) close() {
	for _, temp := range e.files {
		_ = e.root.Remove(temp)
	}
	_ = e.root.Close()
}

func (e *extractor) take(header *tar.Header, content io.Reader) error {
	name, info := path.Clean(header.Name), header.FileInfo()
	if name == "." {
		return nil
	}
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%w: the name %q cannot be stored in the directory", fs.ErrInvalid, header.Name)
	}
	if e.rejected[path.Dir(name)] || remote.InStage(name) || e.options.Filter != nil && !e.options.Filter(name, fs.FileInfoToDirEntry(info)) {
		e.rejected[name] = true
		return e.hold(name)
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return e.root.MkdirAll(name, info.Mode().Perm()|privateDir)
	case tar.TypeReg:
		return e.stage(name, func(temp string) error { return e.write(temp, info.Mode().Perm(), content) })
	case tar.TypeLink: // a further name of a file that came earlier
		return e.link(name, path.Clean(header.Linkname))
	case tar.TypeSymlink:
		e.links[name] = header.Linkname
		return e.hold(name + header.Linkname)
	default:
		return fmt.Errorf("%q is no file, directory or symbolic link: %w", name, errs.GoOrTool("leave it out with Filter", "copy a directory without it"))
	}
}

// link makes name a hard link to first, which came earlier in the archive.
func (e *extractor) link(name, first string) error {
	if e.rejected[first] {
		return fmt.Errorf("%q is a hard link to %q, which was left out: let Filter take both or neither", name, first)
	}
	if target, isSymlink := e.links[first]; isSymlink {
		e.links[name] = target
		return e.hold(name + target)
	}
	return e.stage(name, func(temp string) error { return e.root.Link(e.files[first], temp) })
}

// hold counts text that is kept in memory against the limit.
func (e *extractor) hold(text string) error {
	e.held += len(text)
	if e.held > shell.MaxInMemory {
		return fmt.Errorf("the names in the tree are %w: copy each subdirectory by itself", shell.ErrTooLarge)
	}
	return nil
}

// stage lets create make a temporary file beside name.
func (e *extractor) stage(name string, create func(temp string) error) error {
	temp := path.Join(path.Dir(name), ".gardenboot-"+rand.Text())
	if earlier, twice := e.files[name]; twice {
		_ = e.root.Remove(earlier)
	}
	e.files[name] = temp
	if err := create(temp); err != nil {
		return fmt.Errorf("store %q: %w", name, err)
	}
	return e.hold(name)
}

func (e *extractor) write(name string, mode fs.FileMode, content io.Reader) error {
	file, err := e.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, privateFile)
	if err != nil {
		return err
	}
	for err == nil {
		var n int64
		n, err = io.CopyN(file, content, chunkSize)
		e.done += n
		if e.options.Progress != nil && n > 0 {
			e.options.Progress(e.done, -1)
		}
	}
	if err == io.EOF { //nolint:errorlint // only a bare io.EOF is the end
		err = file.Chmod(mode)
	}
	return errors.Join(err, file.Close())
}
