package transfer

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// maxPacked is the size up to which files are sent together in a tar archive,
// so that the machine need not start a process for each.
const maxPacked = 256 << 10

// apply carries out the plan and returns the bytes of files sent.
func (r *syncRun) apply(ctx context.Context, w *writer, p *syncPlan) (int64, error) {
	enter := remote.Enter(r.dir, false)
	var calls []remote.Call
	newDirs, inPlace := p.newDirs, p.changedDirs
	if p.isNewDir["."] {
		// The directory was missing, so we could not lock it, and another Sync may
		// have filled it since. Without Delete that is harmless, since we write
		// every file. With Delete we would miss its files, so Lock then fails.
		calls = append(remote.Mkdir(newDirs[0].mode, []string{remote.Path(r.dir)}), enter, remote.Lock(r.options.Delete))
		newDirs, inPlace = newDirs[1:], newDirs[:1]
	}
	byStage := map[string][]sourceEntry{}
	for _, entry := range slices.Concat(newDirs, p.files) {
		dir, _ := p.stageOf(entry.path)
		byStage[dir] = append(byStage[dir], entry)
	}
	dirs := slices.Sorted(maps.Keys(byStage))

	calls = slices.Concat(calls, remote.Sweep(r.dirsToSweep(p)...), modeCalls(p.changedDirs, remote.Below, remote.Chmod))
	if r.owner != "" {
		calls = append(calls, remote.Chown(r.owner, pathsOf(inPlace, remote.Below))...)
	}
	inStage := func(name string) string { return p.pathInStage(w.stage, name) }
	if err := w.Send(slices.Concat(calls, remote.Stage(dirs...), modeCalls(newDirs, inStage, remote.Mkdir))...); err != nil {
		return 0, err
	}

	u := r.client.newUploader(ctx, p.report.Bytes, r.options.Progress)
	defer u.close()
	if err := u.upload(ctx, w, []remote.Call{enter}, func(ctx context.Context) error { return r.queueFiles(ctx, u, p) }); err != nil {
		return 0, err
	}

	calls = removeCalls(p.inTheWay)
	for _, dir := range dirs {
		calls = append(calls, r.publish(p, dir, byStage[dir])...)
	}
	calls = append(calls, removeCalls(p.surplus)...)
	if !r.options.NoFlush {
		calls = flushed(calls, remote.FlushFileSystems(dirs), remote.FlushFileSystems(p.dirsToFlush(dirs)))
	}
	return u.queued, u.finish(calls)
}

// stageOf returns the directory in whose stage a path is written, and its name
// in that stage. We use the nearest parent that already exists, so that a new
// directory moves into place with all its content in one rename.
func (p *syncPlan) stageOf(name string) (dir, staged string) {
	dir = path.Dir(name)
	for dir != "." && p.isNewDir[dir] {
		dir = path.Dir(dir)
	}
	return remote.Below(dir), "./" + strings.TrimPrefix(name, dir+"/")
}

func (p *syncPlan) pathInStage(stage, name string) string {
	dir, staged := p.stageOf(name)
	return "./" + path.Join(dir, stage, staged)
}

// dirsToFlush returns directories on every file system that the plan changes.
func (p *syncPlan) dirsToFlush(withStages []string) []string {
	// Include the top directory for the deletions, which never leave its file
	// system.
	return slices.Concat([]string{remote.Root}, withStages, pathsOf(p.changedDirs, remote.Below))
}

// dirsToSweep returns the existing directories in which to look for the stages
// that killed uploads have left.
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

// removeCalls returns the calls that delete these paths. They name every path
// and never recurse, so that nothing is deleted that the plan has not seen.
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

// modeCalls groups consecutive directories that have the same mode, and returns
// call's result for each group.
func modeCalls(dirs []sourceEntry, locate func(string) string, call func(fs.FileMode, []string) []remote.Call) []remote.Call {
	var calls []remote.Call
	for len(dirs) > 0 {
		n := 1
		for n < len(dirs) && dirs[n].mode == dirs[0].mode {
			n++
		}
		calls = append(calls, call(dirs[0].mode, pathsOf(dirs[:n], locate))...)
		dirs = dirs[n:]
	}
	return calls
}

func pathsOf(entries []sourceEntry, locate func(string) string) (paths []string) {
	for _, entry := range entries {
		paths = append(paths, locate(entry.path))
	}
	return paths
}

// publish returns the calls that move entries from the stage of dir into place.
func (r *syncRun) publish(p *syncPlan, dir string, entries []sourceEntry) (calls []remote.Call) {
	byOwner := map[string][]sourceEntry{}
	for _, entry := range entries {
		owner := cmp.Or(entry.owner, r.owner)
		byOwner[owner] = append(byOwner[owner], entry)
	}
	for _, owner := range slices.Sorted(maps.Keys(byOwner)) {
		calls = append(calls, p.publishAs(owner, dir, byOwner[owner])...)
	}
	return calls
}

func (p *syncPlan) publishAs(owner, dir string, entries []sourceEntry) []remote.Call {
	var names []string
	modes := map[fs.FileMode][]string{}
	for _, entry := range entries {
		_, name := p.stageOf(entry.path)
		names = append(names, name)
		if entry.mode.IsRegular() && (entry.size > maxPacked || entry.mode != entry.mode.Perm()) { // tar has set the mode of all other files
			modes[entry.mode] = append(modes[entry.mode], name)
		}
	}
	return remote.Publish(dir, names, owner, modes)
}

func (r *syncRun) queueFiles(ctx context.Context, u *uploader, p *syncPlan) error {
	packer := packer{uploader: u, plan: p, scratch: make([]byte, maxPacked+1)}
	for _, file := range p.files {
		var err error
		switch {
		case file.target != "":
			err = packer.add(ctx, file, bytes.NewReader(nil))
		case file.size <= maxPacked:
			err = r.source.read(ctx, file.path, func(content io.Reader) error { return packer.add(ctx, file, content) })
		default:
			dir, name := p.stageOf(file.path)
			err = r.source.read(ctx, file.path, func(content io.Reader) error { return u.put(ctx, dir, name, content) })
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
	plan    *syncPlan
	scratch []byte

	archive *bytes.Buffer
	writer  *tar.Writer
	content int
	dir     string // the directory whose stage has the last file added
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
		Name:   p.plan.pathInStage(p.main.stage, file.path),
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
	dir, name := p.plan.stageOf(file.path)
	p.dir = dir
	if file.target == "" {
		p.expect(dir, name, int64(len(data)))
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
	f := chunk{call: remote.Unpack(p.dir, p.archive.Len()), data: p.archive.Bytes(), content: p.content}
	p.writer, p.content = nil, 0
	return p.queue(ctx, f)
}
