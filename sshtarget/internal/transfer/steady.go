package transfer

import (
	"cmp"
	"context"
	"hash"
	"hash/crc32"
	"io"
	"io/fs"
	"time"
)

// coarsestClock is the coarsest resolution of modification times that we
// expect. Two writes within that time may leave the same one.
const coarsestClock = 2 * time.Second

// steadyFile fails at the end of a file that has changed while it was read.
type steadyFile struct {
	fs.File
	ctx context.Context // ends a second reading

	size     int64
	modified time.Time
	recent   bool // a further write might not change modified

	start, length int64 // of what has been read
	sum           hash.Hash32
}

// steady wraps r in a steadyFile if it is a regular file. It also returns how
// many bytes are left to read, or -1 if that is unknown. The number is only a
// hint: r is always read to its end.
func steady(ctx context.Context, r io.Reader) (io.Reader, int64) {
	switch file := r.(type) {
	case interface{ Len() int }:
		return r, int64(file.Len())
	case fs.File:
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return r, -1
		}
		f := &steadyFile{
			File: file, ctx: ctx, size: info.Size(), modified: info.ModTime(),
			recent: time.Since(info.ModTime()).Abs() < coarsestClock, sum: crc32.NewIEEE(),
		}
		if seeker, ok := r.(io.Seeker); ok {
			f.start, _ = seeker.Seek(0, io.SeekCurrent)
		}
		return f, f.size - f.start
	default:
		return r, -1
	}
}

func (f *steadyFile) Read(p []byte) (int, error) {
	n, err := f.File.Read(p)
	f.sum.Write(p[:n])
	f.length += int64(n)
	if err == io.EOF { //nolint:errorlint // only a bare io.EOF is the end
		err = cmp.Or(f.check(), err)
	}
	return n, err
}

// check returns errChanged if the file has changed since we began to read it.
// It compares the size and the modification time. If the time leaves a doubt,
// it reads the file again and compares the content.
func (f *steadyFile) check() error {
	if f.ctx.Err() != nil { // our caller may have returned, so do not touch the file
		return context.Cause(f.ctx)
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	touched := !info.ModTime().Equal(f.modified)
	again, canReread := f.File.(io.ReaderAt)
	generated := f.start+f.length != f.size // as in /proc, where no two readings agree
	switch {
	case info.Size() != f.size || touched && !canReread:
		return errChanged
	case !touched && (!f.recent || !canReread || generated):
		return nil
	}
	sum, section := crc32.NewIEEE(), io.NewSectionReader(again, f.start, f.length)
	if err := hashAll(f.ctx, sum, section, make([]byte, min(f.length+1, maxPacked))); err != nil {
		return err
	}
	if sum.Sum32() != f.sum.Sum32() {
		return errChanged
	}
	return nil
}

// hashAll hashes r until its end, or that of ctx.
func hashAll(ctx context.Context, sum hash.Hash, r io.Reader, buffer []byte) error {
	for {
		data, err := fill(ctx, r, buffer)
		sum.Write(data)
		if err == io.EOF { //nolint:errorlint // only a bare io.EOF is the end
			return nil
		} else if err != nil {
			return err
		}
	}
}
