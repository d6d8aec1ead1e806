package transfer

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// maxPacked is the size up to which files share an archive, which saves the
// machine a process for each.
const maxPacked = 256 << 10

// apply carries out the plan and returns the bytes of files sent.
func (r *syncRun) apply(ctx context.Context, w *writer, p *syncPlan) (int64, error) {
	byDir := map[string][]sourceEntry{}
	for _, file := range p.files {
		dir := remote.Below(path.Dir(file.path))
		byDir[dir] = append(byDir[dir], file)
	}
	dirs := slices.Sorted(maps.Keys(byDir))
	enter := remote.Enter(r.dir, false)

	var calls []remote.Call
	newDirs := p.newDirs
	if len(newDirs) > 0 && newDirs[0].path == "." {
		// Another Sync may get in first. Writing everything undoes its work, but Delete would miss its files.
		calls = append(remote.Mkdir(newDirs[0].mode, []string{remote.Path(r.dir)}), enter, remote.Lock(r.options.Delete))
		newDirs = newDirs[1:]
	}
	calls = slices.Concat(calls,
		r.client.Abandoned.sweep(r.dirsToSweep(p)...),
		removeCalls(p.blocking),
		modeCalls(newDirs, remote.Mkdir),
		modeCalls(p.changedDirs, remote.Chmod))
	if r.owner != "" {
		calls = append(calls, remote.Chown(r.owner, pathsOf(slices.Concat(p.newDirs, p.changedDirs)))...)
	}
	if err := w.Send(append(calls, remote.Stage(dirs...)...)...); err != nil {
		return 0, err
	}

	u := r.client.newUploader(ctx, p.report.Bytes, r.options.Progress)
	defer u.close()
	if err := u.upload(ctx, w, []remote.Call{enter}, func(ctx context.Context) error { return r.queueFiles(ctx, u, p.files) }); err != nil {
		return 0, err
	}

	calls = removeCalls(p.inTheWay)
	for _, dir := range dirs {
		calls = append(calls, r.publishDir(dir, byDir[dir])...)
	}
	calls = append(calls, removeCalls(p.surplus)...)
	if !r.options.NoFlush {
		calls = flushed(calls, remote.FlushFileSystems(dirs), remote.FlushFileSystems(p.dirsToFlush()))
	}
	return u.queued, w.finish(calls...)
}

// dirsToFlush returns directories on every file system that the plan changes.
func (p *syncPlan) dirsToFlush() []string {
	dirs := []string{remote.Root} // for deletions, which stay on its file system
	for _, file := range p.files {
		dirs = append(dirs, remote.Below(path.Dir(file.path)))
	}
	dirs = append(dirs, pathsOf(slices.Concat(p.newDirs, p.changedDirs))...)
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// dirsToSweep returns the directories that exist on the machine.
func (r *syncRun) dirsToSweep(p *syncPlan) []string {
	var dirs []string
	for _, entry := range r.source.entries {
		if entry.mode.IsDir() && !p.isNewDir[entry.path] {
			dirs = append(dirs, remote.Below(entry.path))
		}
	}
	for _, change := range slices.Concat(p.inTheWay, p.surplus) {
		if change.Mode.IsDir() {
			dirs = append(dirs, remote.Below(change.Path))
		}
	}
	return dirs
}

// removeCalls name each path, so that nothing goes that the plan has not seen.
func removeCalls(changes []Change) []remote.Call {
	var files, dirs []string
	for _, change := range slices.Backward(changes) {
		if change.Mode.IsDir() {
			dirs = append(dirs, remote.Below(change.Path))
		} else {
			files = append(files, remote.Below(change.Path))
		}
	}
	return remote.Remove(files, dirs)
}

// modeCalls make the call once for each run of directories with the same mode.
func modeCalls(dirs []sourceEntry, call func(fs.FileMode, []string) []remote.Call) []remote.Call {
	var calls []remote.Call
	for len(dirs) > 0 {
		n := 1
		for n < len(dirs) && dirs[n].mode == dirs[0].mode {
			n++
		}
		calls = append(calls, call(dirs[0].mode, pathsOf(dirs[:n]))...)
		dirs = dirs[n:]
	}
	return calls
}

func pathsOf(entries []sourceEntry) (paths []string) {
	for _, entry := range entries {
		paths = append(paths, remote.Below(entry.path))
	}
	return paths
}

func (r *syncRun) publishDir(dir string, files []sourceEntry) []remote.Call {
	var names []string
	modes := map[fs.FileMode][]string{}
	for _, file := range files {
		name := "./" + path.Base(file.path)
		names = append(names, name)
		if file.mode.IsRegular() && (file.size > maxPacked || file.mode != file.mode.Perm()) { // tar has set the others
			modes[file.mode] = append(modes[file.mode], name)
		}
	}
	return remote.Publish(dir, names, r.owner, modes)
}

func (r *syncRun) queueFiles(ctx context.Context, u *uploader, files []sourceEntry) error {
	packer := packer{uploader: u, scratch: make([]byte, maxPacked+1)}
	for _, file := range files {
		var err error
		switch {
		case file.target != "":
			err = packer.add(ctx, file, bytes.NewReader(nil))
		case file.size <= maxPacked:
			err = r.source.read(ctx, file.path, func(content io.Reader) error { return packer.add(ctx, file, content) })
		default:
			err = r.source.read(ctx, file.path, func(content io.Reader) error {
				return u.put(ctx, remote.Below(path.Dir(file.path)), path.Base(file.path), content)
			})
		}
		if err != nil {
			return err
		}
	}
	return packer.flush(ctx)
}

// packer gathers small files and links into archives of about a chunk.
type packer struct {
	*uploader
	scratch []byte

	archive *bytes.Buffer
	writer  *tar.Writer
	content int
}

func (p *packer) add(ctx context.Context, file sourceEntry, content io.Reader) error {
	data, err := fill(ctx, content, p.scratch)
	if err == nil {
		return fmt.Errorf("read the source: %q has grown since it was listed: try again when nothing writes to it", file.path)
	} else if err != io.EOF { //nolint:errorlint // only a bare io.EOF is the end
		return fmt.Errorf("read the source: %w", err)
	}
	if p.writer == nil {
		p.archive = bytes.NewBuffer(p.buffer())
		p.writer = tar.NewWriter(p.archive)
	}
	header := &tar.Header{
		Format: tar.FormatGNU, // takes any bytes in a name
		Name:   "./" + path.Join(path.Dir(file.path), p.main.stage, path.Base(file.path)),
		Mode:   int64(file.mode.Perm()),
		Size:   int64(len(data)),
	}
	if file.target != "" {
		header.Typeflag, header.Linkname = tar.TypeSymlink, file.target
	}
	if err := p.writer.WriteHeader(header); err != nil {
		return fmt.Errorf("pack %q: %w", file.path, err)
	}
	if _, err := p.writer.Write(data); err != nil {
		return fmt.Errorf("pack %q: %w", file.path, err)
	}
	p.content += len(data)
	if p.archive.Len() < chunkSize-2*maxPacked {
		return nil
	}
	return p.flush(ctx)
}

func (p *packer) flush(ctx context.Context) error {
	if p.writer == nil {
		return nil
	}
	if err := p.writer.Close(); err != nil {
		return fmt.Errorf("pack small files: %w", err)
	}
	f := chunk{call: remote.Unpack(p.archive.Len()), data: p.archive.Bytes(), content: p.content}
	p.writer, p.content = nil, 0
	return p.queue(ctx, f)
}
