package sshtarget

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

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
// Files keep their permission bits, and each appears whole. Nothing is written
// outside dst, whatever the machine sends: a link that leads out of the tree is
// refused, as is a special file, unless Filter rejects it.
//
// What dst already holds is replaced or left alone, never deleted. After an
// error it may have some of the files. Errors are [*fs.PathError]s.
func (c *Conn) DownloadTree(ctx context.Context, dir, dst string, o DownloadOptions) error {
	return c.pathError("download", dir, c.downloadTree(ctx, dir, dst, o))
}

func (c *Conn) downloadTree(ctx context.Context, dir, dst string, o DownloadOptions) error {
	r, w := io.Pipe()
	streamed := make(chan error, 1)
	go func() {
		err := c.stream(ctx, "archive", dir, w)
		w.CloseWithError(err)
		streamed <- err
	}()
	e := extractor{options: o, dst: dst, links: map[string]string{}, rejected: map[string]bool{}}
	err := e.extract(r)
	r.CloseWithError(err)
	if streamErr := <-streamed; err == nil {
		return streamErr
	}
	return err
}

// extractor unpacks an archive that it does not trust.
type extractor struct {
	options DownloadOptions
	dst     string
	root    *os.Root

	links    map[string]string // made last, when all are known
	rejected map[string]bool
	held     int
	done     int64
}

func (e *extractor) extract(r io.Reader) error {
	archive := tar.NewReader(r)
	header, err := archive.Next()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(e.dst, privateDir); err != nil {
		return err
	}
	if e.root, err = os.OpenRoot(e.dst); err != nil {
		return err
	}
	defer func() { _ = e.root.Close() }()
	for ; err == nil; header, err = archive.Next() {
		if err := e.take(header, archive); err != nil {
			return err
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if _, err := io.Copy(io.Discard, r); err != nil {
		return err
	}
	if err := checkLinks(e.links); err != nil {
		return err
	}
	for name, target := range e.links {
		if err := e.replace(name, func(temp string) error { return e.root.Symlink(filepath.FromSlash(target), temp) }); err != nil {
			return err
		}
	}
	return nil
}

func (e *extractor) take(header *tar.Header, content io.Reader) error {
	name, info := path.Clean(header.Name), header.FileInfo()
	if name == "." {
		return nil
	}
	if !filepath.IsLocal(name) {
		return fmt.Errorf("%w: the name %q cannot be stored in the directory", fs.ErrInvalid, header.Name)
	}
	if e.rejected[path.Dir(name)] || isInStage(name) || e.options.Filter != nil && !e.options.Filter(name, fs.FileInfoToDirEntry(info)) {
		e.rejected[name] = true
		return e.hold(name)
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return e.root.MkdirAll(name, info.Mode().Perm()|privateDir)
	case tar.TypeReg:
		return e.replace(name, func(temp string) error { return e.write(temp, info.Mode().Perm(), content) })
	case tar.TypeLink: // a further name of a file that came earlier
		return e.link(name, path.Clean(header.Linkname))
	case tar.TypeSymlink:
		e.links[name] = header.Linkname
		return e.hold(name + header.Linkname)
	default:
		return fmt.Errorf("%q is no file, directory or symbolic link: leave it out with Filter", name)
	}
}

// link gives a further name to what the archive has sent under its first one.
func (e *extractor) link(name, first string) error {
	if e.rejected[first] {
		return fmt.Errorf("%q is a hard link to %q, which was left out: let Filter take both or neither", name, first)
	}
	if target, isSymlink := e.links[first]; isSymlink {
		e.links[name] = target
		return e.hold(name + target)
	}
	return e.replace(name, func(temp string) error { return e.root.Link(first, temp) })
}

func (e *extractor) hold(text string) error {
	if e.held += len(text); e.held > maxInMemory {
		return fmt.Errorf("the names of links and rejected paths are %w: call DownloadTree for each subdirectory", ErrTooLarge)
	}
	return nil
}

// replace lets create make a temporary file beside name, and renames it.
func (e *extractor) replace(name string, create func(temp string) error) error {
	temp := path.Join(path.Dir(name), ".gardenboot-"+rand.Text())
	defer func() { _ = e.root.Remove(temp) }()
	if err := create(temp); err != nil {
		return fmt.Errorf("store %q: %w", name, err)
	}
	return e.root.Rename(temp, name)
}

func (e *extractor) write(name string, mode fs.FileMode, content io.Reader) error {
	file, err := e.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, privateFile)
	if err != nil {
		return err
	}
	for err == nil {
		var n int64
		n, err = io.CopyN(file, content, frameSize)
		if e.done += n; e.options.Progress != nil && n > 0 {
			e.options.Progress(e.done, -1)
		}
	}
	if err == io.EOF { //nolint:errorlint // only a bare io.EOF is the end
		err = file.Chmod(mode)
	}
	return errors.Join(err, file.Close())
}
