package sshtarget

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
	"strconv"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// maxPacked is the size up to which files share an archive, which saves the
// machine a process for each.
const maxPacked = 256 << 10

// apply carries out the plan and returns the bytes of files sent.
func (r *syncRun) apply(ctx context.Context, t *transfer, p *syncPlan) (int64, error) {
	byDir := map[string][]sourceEntry{}
	for _, file := range p.files {
		dir := rooted(path.Dir(file.path))
		byDir[dir] = append(byDir[dir], file)
	}
	dirs := slices.Sorted(maps.Keys(byDir))
	enter := remote.Do("enter", r.dir, "false")

	var calls []remote.Call
	early, late := p.splitInTheWay()
	newDirs := p.newDirs
	if len(newDirs) > 0 && newDirs[0].path == "." {
		calls = []remote.Call{remote.Do("directories", modeOperand(newDirs[0].mode), r.dir), enter}
		newDirs = newDirs[1:]
	}
	calls = slices.Concat(calls,
		t.conn.abandoned.sweep(r.dirsToSweep(p)...),
		removeCalls(early),
		modeCalls(newDirs, "directories"),
		modeCalls(p.oddDirs, "apply", "chmod"),
		r.chownCalls(slices.Concat(p.newDirs, p.oddDirs)),
		batched(remote.Do("stage"), dirs))
	if err := t.send(calls...); err != nil {
		return 0, err
	}

	u := t.conn.newUploader(ctx, p.report.Bytes, r.options.Progress)
	defer u.close()
	if err := u.upload(ctx, t, []remote.Call{enter}, func(ctx context.Context) error { return r.queueFiles(ctx, u, p.files) }); err != nil {
		return 0, err
	}

	calls = removeCalls(late)
	for _, dir := range dirs {
		calls = append(calls, r.publishDir(dir, byDir[dir])...)
	}
	if err := t.send(append(calls, removeCalls(p.surplus)...)...); err != nil {
		return 0, err
	}
	return u.queued, t.finish()
}

// splitInTheWay sets apart what must make room for a new directory, in which
// files are staged. The rest outlives an upload that fails.
func (p *syncPlan) splitInTheWay() (early, late []Change) {
	isNewDir := map[string]bool{}
	for _, dir := range p.newDirs {
		isNewDir[dir.path] = true
	}
	for _, change := range p.inTheWay {
		if isNewDir[change.Path] {
			early = append(early, change)
		} else {
			late = append(late, change)
		}
	}
	return early, late
}

// dirsToSweep returns the directories that exist on the machine.
func (r *syncRun) dirsToSweep(p *syncPlan) []string {
	missing := map[string]bool{}
	for _, dir := range p.newDirs {
		missing[dir.path] = true
	}
	var dirs []string
	for _, entry := range r.source.entries {
		if entry.mode.IsDir() && !missing[entry.path] {
			dirs = append(dirs, rooted(entry.path))
		}
	}
	for _, change := range slices.Concat(p.inTheWay, p.surplus) {
		if change.Mode.IsDir() {
			dirs = append(dirs, rooted(change.Path))
		}
	}
	return dirs
}

// removeCalls name each path, so that nothing goes that the plan has not seen.
func removeCalls(changes []Change) []remote.Call {
	var files, dirs []string
	for _, change := range slices.Backward(changes) {
		if change.Mode.IsDir() {
			dirs = append(dirs, rooted(change.Path))
		} else {
			files = append(files, rooted(change.Path))
		}
	}
	return append(batched(remote.Do("apply", "rm", "-f"), files), batched(remote.Do("apply", "rmdir"), dirs)...)
}

// modeCalls make the call once for each run of directories with the same mode.
func modeCalls(dirs []sourceEntry, name string, args ...string) []remote.Call {
	var calls []remote.Call
	for len(dirs) > 0 {
		var paths []string
		mode := dirs[0].mode
		for ; len(dirs) > 0 && dirs[0].mode == mode; dirs = dirs[1:] {
			paths = append(paths, rooted(dirs[0].path))
		}
		calls = append(calls, batched(remote.Do(name, append(slices.Clip(args), modeOperand(mode))...), paths)...)
	}
	return calls
}

func (r *syncRun) chownCalls(dirs []sourceEntry) []remote.Call {
	if r.owner == "" {
		return nil
	}
	var paths []string
	for _, dir := range dirs {
		paths = append(paths, rooted(dir.path))
	}
	return batched(remote.Do("apply", "chown", "-h", "--", r.owner), paths)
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
	return publishCalls(dir, names, r.owner, modes)
}

func (r *syncRun) queueFiles(ctx context.Context, u *uploader, files []sourceEntry) error {
	packer := packer{uploader: u, scratch: make([]byte, maxPacked+1)}
	for _, file := range files {
		var err error
		switch {
		case file.target != "":
			err = packer.add(ctx, file, bytes.NewReader(nil))
		case file.size <= maxPacked:
			err = r.source.read(file.path, func(content io.Reader) error { return packer.add(ctx, file, content) })
		default:
			err = r.source.read(file.path, func(content io.Reader) error {
				return u.put(ctx, rooted(path.Dir(file.path)), path.Base(file.path), content)
			})
		}
		if err != nil {
			return err
		}
	}
	return packer.flush(ctx)
}

// packer gathers small files and links into archives of about a frame.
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
	if p.content += len(data); p.archive.Len() < frameSize-2*maxPacked {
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
	f := frame{call: remote.Do("unpack", strconv.Itoa(p.archive.Len())), data: p.archive.Bytes(), content: p.content}
	p.writer, p.content = nil, 0
	return p.queue(ctx, f)
}
