package sshtarget

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// One SSH channel carries 2 MiB per round trip, and so does the tunnel under
// it. Large uploads therefore spread over further logins, the lanes.
const (
	frameSize  = 1 << 20 // the unit of the script's offsets
	extraLanes = 3

	// Below these, an upload ends before the lanes are up, or fills the link alone.
	minStripedSize      = 16 << 20
	minStripedRoundTrip = 10 * time.Millisecond

	// stripeUnknownAfter is how much of a stream of unknown size suggests more.
	stripeUnknownAfter = 4 << 20
)

// frame is a call and the data that follows it.
type frame struct {
	call    remote.Call
	data    []byte
	content int // bytes of files in data
}

// uploader sends frames in any order over whichever lane is free.
type uploader struct {
	main     *transfer
	enter    []remote.Call // what a lane needs to see the same paths as main
	total    int64         // negative if unknown
	progress func(done, total int64)

	frames chan frame
	free   chan []byte
	fail   context.CancelCauseFunc
	lanes  sync.WaitGroup
	queued int64

	progressMu sync.Mutex
	done       int64
}

// upload lets produce queue frames, and returns when the machine has all that
// went over extra lanes. The stages must have been asked for.
func (u *uploader) upload(ctx context.Context, produce func(ctx context.Context) error) error {
	ctx, u.fail = context.WithCancelCause(ctx)
	defer u.fail(nil)
	u.frames, u.free = make(chan frame), make(chan []byte, extraLanes+2)
	dialling, stopDialling := context.WithCancel(ctx)
	defer stopDialling()

	carried := make(chan struct{})
	go func() {
		defer close(carried)
		u.carry(ctx, dialling)
	}()
	if err := produce(ctx); err != nil {
		u.fail(err)
	}
	close(u.frames)
	stopDialling()
	select {
	case <-carried:
	case <-ctx.Done(): // main may be stuck in a write until its session is closed
	}
	return context.Cause(ctx)
}

// carry is the main lane. It opens the others once they are worth it.
func (u *uploader) carry(ctx, dialling context.Context) {
	defer u.lanes.Wait()
	var carried int64
	striped := time.Duration(u.main.link.sessions.fastest.Load()) < minStripedRoundTrip
	for f := range u.frames {
		if !striped && (u.total >= minStripedSize || u.total < 0 && carried >= stripeUnknownAfter) {
			striped = true
			u.openLanes(ctx, dialling)
		}
		if !u.deliver(ctx, u.main, f) {
			return
		}
		carried += int64(f.content)
	}
}

func (u *uploader) openLanes(ctx, dialling context.Context) {
	if err := u.main.send(remote.Do("ready")); err != nil {
		u.fail(err)
		return
	}
	staged := make(chan struct{})
	u.lanes.Go(func() {
		if _, err := u.main.reply(); err != nil {
			u.fail(err)
			return
		}
		close(staged)
	})
	for range extraLanes {
		u.lanes.Go(func() { u.runLane(ctx, dialling, staged) })
	}
}

// runLane carries frames over a login of its own. One that does not come up only
// makes the upload slower.
func (u *uploader) runLane(ctx, dialling context.Context, staged <-chan struct{}) {
	conn := u.main.conn
	l, err := conn.extraLink(dialling)
	if err != nil {
		return
	}
	defer l.close()
	defer context.AfterFunc(ctx, l.close)()
	keep := context.AfterFunc(dialling, l.close)
	s, err := newScript(remote.Files, conn.sudo, nil)
	if err != nil {
		return
	}
	session, err := l.openSession()
	if err != nil {
		return
	}
	s.start(session, io.Discard)
	if _, err := s.hello(); err != nil || l.await(dialling, staged) != nil || !keep() {
		return
	}
	lane := &transfer{script: s, conn: conn}
	if lane.send(slices.Concat(u.enter, []remote.Call{remote.Do("join", u.main.stage)})...) != nil {
		return
	}
	for f := range u.frames {
		if !u.deliver(ctx, lane, f) {
			return
		}
	}
	if err := lane.finish(); err != nil {
		u.fail(err)
	}
}

func (u *uploader) deliver(ctx context.Context, lane *transfer, f frame) bool {
	err := lane.send(f.call)
	if err == nil {
		err = lane.write(f.data)
	}
	if err != nil {
		u.fail(err)
		return false
	}
	select {
	case u.free <- f.data:
	default:
	}
	u.progressMu.Lock()
	defer u.progressMu.Unlock()
	if u.done += int64(f.content); u.progress != nil && ctx.Err() == nil {
		u.progress(u.done, u.total)
	}
	return true
}

// buffer returns an empty buffer with room for a frame.
func (u *uploader) buffer() []byte {
	select {
	case buffer := <-u.free:
		return buffer[:0]
	default:
		return make([]byte, 0, frameSize)
	}
}

func (u *uploader) queue(ctx context.Context, f frame) error {
	select {
	case u.frames <- f:
		u.queued += int64(f.content)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// put queues the contents of r as a file in the stage of dir.
func (u *uploader) put(ctx context.Context, dir, name string, r io.Reader) error {
	for index, more := 0, true; more; index++ {
		data, err := fill(ctx, r, u.buffer()[:frameSize])
		if more = err == nil; !more && err != io.EOF { //nolint:errorlint // only a bare io.EOF is the end
			return fmt.Errorf("read the source: %w", err)
		}
		if len(data) == 0 && index > 0 {
			break
		}
		call := remote.Do("put", dir, name, strconv.Itoa(index), strconv.Itoa(len(data)))
		if err := u.queue(ctx, frame{call: call, data: data, content: len(data)}); err != nil {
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
		n, err := r.Read(buffer[filled:])
		filled += n
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return buffer[:filled], err
		}
	}
	return buffer, nil
}
