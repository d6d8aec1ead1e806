package transfer

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
)

// chunkSize limits the memory that an upload takes on both sides. The machine
// starts a process for each chunk, so it should not be small.
const chunkSize = 2 << 20

// chunk is a call and the data that follows it.
type chunk struct {
	call    remote.Call
	data    []byte
	content int // bytes of files in data
}

// uploader sends chunks, in any order, to whichever script on the machine is
// free. That is either the main script, which also makes the stages and renames
// the files into place, or one on an extra SSH connection (upload_extra.go).
type uploader struct {
	client   Client
	total    int64 // negative if unknown
	progress func(done, total int64)

	life         context.Context // ends with the upload's first failure
	fail         context.CancelCauseFunc
	dialling     context.Context // ends when a further script would come too late
	stopDialling context.CancelFunc

	main   *writer
	enter  []remote.Call // what another script needs to see the same paths as main
	staged chan struct{} // closed once those two are set and the stages exist

	chunks   chan chunk
	free     chan []byte // buffers to use again
	extras   sync.WaitGroup
	parallel bool
	queued   int64
	sizes    map[string]map[string]int64 // of the files sent, by directory and name in its stage

	progressMu sync.Mutex
	done       int64
}

// newUploader returns an uploader for one upload. The caller closes it.
func (c Client) newUploader(ctx context.Context, total int64, progress func(done, total int64)) *uploader {
	u := &uploader{
		client: c, total: total, progress: progress,
		staged: make(chan struct{}), chunks: make(chan chunk), free: make(chan []byte, link.MaxExtraLogins+2),
		sizes: map[string]map[string]int64{},
	}
	u.life, u.fail = context.WithCancelCause(ctx)
	u.dialling, u.stopDialling = context.WithCancel(u.life)
	// An extra login takes nine round trips, so start it now and not after the
	// main script.
	u.goParallel(c.Latest(), 0)
	return u
}

func (u *uploader) close() { u.fail(nil) }

// upload calls produce, which queues the chunks. It returns when the main
// script has been sent its chunks, and the other scripts have written theirs.
// main must already have been sent [remote.Stage].
func (u *uploader) upload(ctx context.Context, main *writer, enter []remote.Call, produce func(ctx context.Context) error) error {
	defer context.AfterFunc(ctx, func() { u.fail(context.Cause(ctx)) })()
	u.main, u.enter = main, enter
	carried := make(chan struct{})
	go func() {
		defer close(carried)
		u.runMain()
	}()
	if err := produce(u.life); err != nil {
		u.fail(err)
	}
	close(u.chunks)
	u.stopDialling()
	select {
	case <-carried:
	case <-u.life.Done(): // main may be stuck in a write until its session is closed
	}
	u.progressMu.Lock() // waits for a call of progress that is under way
	defer u.progressMu.Unlock()
	return cmp.Or(context.Cause(ctx), context.Cause(u.life))
}

// expect notes the size that a staged file must have before anything is published.
func (u *uploader) expect(dir, name string, size int64) {
	if u.sizes[dir] == nil {
		u.sizes[dir] = map[string]int64{}
	}
	u.sizes[dir][name] = size
}

// finish lets the machine confirm that every file is complete, and only then make the
// calls that publish them.
func (u *uploader) finish(publish []remote.Call) error {
	var confirm []remote.Call
	for _, dir := range slices.Sorted(maps.Keys(u.sizes)) {
		confirm = append(confirm, remote.Confirm(dir, u.sizes[dir])...)
	}
	return finish(u.main.FileScript, append(confirm, publish...)...)
}

func (u *uploader) runMain() {
	defer u.extras.Wait()
	admit := sync.OnceFunc(u.admitExtras)
	var carried int64
	for f := range u.chunks {
		u.goParallel(u.main.Link, carried)
		if u.parallel {
			admit()
		}
		if err := u.deliver(u.main.FileScript, f); err != nil {
			u.fail(err)
			return
		}
		carried += int64(f.content)
	}
}

func (u *uploader) deliver(script *shell.FileScript, f chunk) error {
	if err := script.SendContent(f.call, f.data); err != nil {
		return err
	}
	select {
	case u.free <- f.data:
	default:
	}
	u.progressMu.Lock()
	defer u.progressMu.Unlock()
	u.done += int64(f.content)
	if u.progress != nil && u.life.Err() == nil {
		u.progress(u.done, u.total)
	}
	return nil
}

// buffer returns an empty buffer with room for a chunk.
func (u *uploader) buffer() []byte {
	select {
	case buffer := <-u.free:
		return buffer[:0]
	default:
		return make([]byte, 0, chunkSize)
	}
}

func (u *uploader) queue(ctx context.Context, f chunk) error {
	select {
	case u.chunks <- f:
		u.queued += int64(f.content)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// put queues the contents of r as a file in the stage of dir.
func (u *uploader) put(ctx context.Context, dir, name string, r io.Reader) error {
	for offset, more := int64(0), true; more; offset += chunkSize {
		data, err := fill(ctx, r, u.buffer()[:chunkSize])
		more = err == nil
		if !more && err != io.EOF { //nolint:errorlint // only a bare io.EOF is the end
			return fmt.Errorf("read the source: %w", err)
		}
		u.expect(dir, name, offset+int64(len(data)))
		if len(data) == 0 && offset > 0 {
			break
		}
		call := remote.Put(dir, name, offset, len(data))
		if err := u.queue(ctx, chunk{call: call, data: data, content: len(data)}); err != nil {
			return err
		}
	}
	return nil
}

// fill is io.ReadFull, except that it does not confuse the end of r with an
// io.ErrUnexpectedEOF of r's own, as from a truncated download.
func fill(ctx context.Context, r io.Reader, buffer []byte) ([]byte, error) {
	filled := 0
	for filled < len(buffer) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		n, err := r.Read(buffer[filled:])
		filled += n
		if err != nil {
			return buffer[:filled], err
		}
	}
	return buffer, nil
}
