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
	frameSize  = 2 << 20 // each costs the machine a process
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

// uploader sends frames in any order over whichever lane is free. The transfer
// that stages and publishes the files is the main lane.
type uploader struct {
	conn     *Conn
	total    int64 // negative if unknown
	progress func(done, total int64)

	life, dialling context.Context
	fail           context.CancelCauseFunc
	stopDialling   context.CancelFunc

	main   *transfer
	enter  []remote.Call // what a lane needs to see the same paths as main
	staged chan struct{} // closed once those two are set and the stages exist

	frames   chan frame
	free     chan []byte
	lanes    sync.WaitGroup
	hasLanes bool
	queued   int64

	progressMu sync.Mutex
	done       int64
}

// newUploader returns an uploader for one upload. The caller closes it.
func (c *Conn) newUploader(ctx context.Context, total int64, progress func(done, total int64)) *uploader {
	u := &uploader{
		conn: c, total: total, progress: progress,
		staged: make(chan struct{}), frames: make(chan frame), free: make(chan []byte, extraLanes+2),
	}
	u.life, u.fail = context.WithCancelCause(ctx)
	u.dialling, u.stopDialling = context.WithCancel(u.life)
	// Lanes take nine round trips to come up, so they do not wait for the main one.
	u.considerLanes(c.latest(), 0)
	return u
}

func (u *uploader) close() { u.fail(nil) }

// considerLanes opens the extra lanes if they are worth it, and tells whether
// there are any.
func (u *uploader) considerLanes(l *link, carried int64) bool {
	large := u.total >= minStripedSize || u.total < 0 && carried >= stripeUnknownAfter
	if !u.hasLanes && large && time.Duration(l.sessions.fastest.Load()) >= minStripedRoundTrip {
		u.hasLanes = true
		for range extraLanes {
			u.lanes.Go(u.runLane)
		}
	}
	return u.hasLanes
}

// upload lets produce queue frames, and returns when the machine has all that
// went over extra lanes. The stages must have been asked for on main.
func (u *uploader) upload(ctx context.Context, main *transfer, enter []remote.Call, produce func(ctx context.Context) error) error {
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
	close(u.frames)
	u.stopDialling()
	select {
	case <-carried:
	case <-u.life.Done(): // main may be stuck in a write until its session is closed
	}
	return cmp.Or(context.Cause(ctx), context.Cause(u.life))
}

func (u *uploader) runMain() {
	defer u.lanes.Wait()
	admit := sync.OnceFunc(u.admitLanes)
	var carried int64
	for f := range u.frames {
		if u.considerLanes(u.main.link, carried) {
			admit()
		}
		if !u.deliver(u.main, f) {
			return
		}
		carried += int64(f.content)
	}
}

// admitLanes lets the extra lanes begin once the machine has made the stages.
func (u *uploader) admitLanes() {
	if err := u.main.send(remote.Do("ready")); err != nil {
		u.fail(err)
		return
	}
	u.lanes.Go(func() {
		if _, err := u.main.reply(); err != nil {
			u.fail(err)
			return
		}
		close(u.staged)
	})
}

// runLane carries frames over a login of its own. One that does not come up only
// makes the upload slower.
func (u *uploader) runLane() {
	l, err := u.conn.extraLink(u.dialling)
	if err != nil {
		return
	}
	defer l.close()
	defer context.AfterFunc(u.life, l.close)()
	keep := context.AfterFunc(u.dialling, l.close)
	s, err := newScript(remote.Files, u.conn.sudo, nil)
	if err != nil {
		return
	}
	session, err := l.openSession()
	if err != nil {
		return
	}
	s.start(session, io.Discard)
	if _, err := s.hello(); err != nil || l.await(u.dialling, u.staged) != nil || !keep() {
		return
	}
	lane := &transfer{script: s, conn: u.conn}
	if lane.send(slices.Concat(u.enter, []remote.Call{remote.Do("join", u.main.stage)})...) != nil {
		return
	}
	for f := range u.frames {
		if !u.deliver(lane, f) {
			return
		}
	}
	if err := lane.finish(); err != nil {
		u.fail(err)
	}
}

func (u *uploader) deliver(lane *transfer, f frame) bool {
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
	if u.done += int64(f.content); u.progress != nil && u.life.Err() == nil {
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
		call := remote.Do("put", dir, name, strconv.Itoa(index*(frameSize>>20)), strconv.Itoa(len(data)))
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
