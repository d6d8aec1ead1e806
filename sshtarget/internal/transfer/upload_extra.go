package transfer

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
	"github.com/gardenboot/gardenboot/sshtarget/internal/shell"
)

// One SSH channel carries only 2 MiB per round trip, and so does a jump host's
// tunnel under it. If the latency is high, a large upload therefore also uses
// extra SSH connections.
const (
	// An upload under minParallelSize would be over before the extra connections
	// are up.
	minParallelSize = 16 << 20

	// assumeLargeAfter is for a stream of unknown size: once this much is sent,
	// we assume that it is large.
	assumeLargeAfter = 4 << 20
)

// goParallel starts the scripts on the extra logins, once, if they are worth it.
func (u *uploader) goParallel(l *link.Link, carried int64) {
	large := u.total >= minParallelSize || u.total < 0 && carried >= assumeLargeAfter
	if !u.parallel && large && l.IsFar() {
		u.parallel = true
		for range link.MaxExtraLogins {
			u.extras.Go(func() { u.runExtra(l) })
		}
	}
}

// admitExtras lets the extra logins begin once the machine has made the stages.
func (u *uploader) admitExtras() {
	if err := u.main.Send(remote.Ready()); err != nil {
		u.fail(err)
		return
	}
	u.extras.Go(func() {
		if _, err := u.main.Reply(); err != nil {
			u.fail(err)
			return
		}
		close(u.staged)
	})
}

// runExtra sends chunks over one of main's extra connections. If it does not
// get one in time, it just returns, and the upload is slower.
func (u *uploader) runExtra(main *link.Link) {
	session, err := u.client.UploadSession(u.dialling, main)
	if err != nil {
		return
	}
	release := sync.OnceFunc(session.Release)
	defer release()
	defer context.AfterFunc(u.life, release)()
	script, err := link.Interruptible(u.dialling, func() (*shell.FileScript, error) { return u.joinMain(session) })
	if err != nil {
		return
	}
	for f := range u.chunks {
		if err := u.deliver(script, f); err != nil {
			u.fail(err)
			return
		}
	}
	if err := finish(script); err != nil {
		u.fail(err)
	}
}

// joinMain starts a script that writes to the stages of the main one.
func (u *uploader) joinMain(session *link.Session) (*shell.FileScript, error) {
	script := u.client.StartFiles(session)
	if err := script.AwaitStart(); err != nil {
		return nil, err
	}
	_, err := script.Listen()
	if err := cmp.Or(err, session.Link.Await(u.dialling, u.staged)); err != nil {
		return nil, err
	}
	return script, script.Send(append(slices.Clip(u.enter), remote.Join(u.main.stage))...)
}
