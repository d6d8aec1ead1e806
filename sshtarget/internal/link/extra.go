package link

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

// Besides its main link, a Conn may open extra SSH connections: to send a large
// upload faster, or to get a second session from a server that allows only one.
// sshd penalises our address for each login that is refused or left unfinished,
// and behind a bastion all clients have the same address. So we make few such
// logins, finish them even if the caller gives up, and count them in the
// machine's penalties.

const (
	// MaxExtraLogins is how many extra logins may be under way at once, and how
	// many connections are kept for uploads. Dropbear allows five unfinished
	// logins from one address.
	MaxExtraLogins = 3

	// finishLoginsWithin is how long Close waits for the extra logins that are under way.
	finishLoginsWithin = 2 * time.Second

	penaltyPoll = 5 * time.Millisecond
)

// uploadLinks are the extra logins that a main link keeps for large uploads.
type uploadLinks struct {
	// idle holds the links that no upload is using. A nil entry stands for one
	// that has not been opened yet.
	idle chan *Link
	// off stops further logins for uploads. It is set if the user asked for that,
	// if the main login waited for a confirmation or a touch, or if an extra
	// login has failed.
	off atomic.Bool
}

func (u *uploadLinks) init(off bool) {
	u.off.Store(off)
	u.idle = make(chan *Link, MaxExtraLogins)
	for range MaxExtraLogins {
		u.idle <- nil
	}
}

var errNoExtraLogins = errors.New("extra logins are off")

// UploadSession opens a session on one of main's extra links. If other uploads
// are using all of them, it waits. The link is free again once the session has
// been released.
func (c *Conn) UploadSession(ctx context.Context, main *Link) (*Session, error) {
	l, err := c.takeUploadLink(ctx, main)
	if err != nil {
		return nil, err
	}
	s, err := l.TrySession(ctx)
	if err != nil {
		main.uploads.idle <- l
		return nil, err
	}
	s.released = func() {
		<-s.Exited // some servers take only one session at a time
		main.uploads.idle <- l
	}
	return s, nil
}

func (c *Conn) takeUploadLink(ctx context.Context, main *Link) (*Link, error) {
	u := &main.uploads
	for ctx.Err() == nil {
		select {
		case l := <-u.idle:
			if l != nil && l.Err() == nil {
				return l, nil
			}
			if u.off.Load() || main.Err() != nil {
				return nil, errNoExtraLogins // its place in idle is not refilled
			}
			c.extraLogins.spawn(func() { u.idle <- c.newUploadLink(main) })
		case <-ctx.Done():
		}
	}
	return nil, ContextError(ctx)
}

// newUploadLink opens an extra link that is closed together with main. If that
// fails, it turns extra links for uploads off and returns nil.
func (c *Conn) newUploadLink(main *Link) *Link {
	l, err := c.logInBeside(c.owner.life, main)
	if err != nil {
		main.uploads.off.Store(true)
		return nil
	}
	l.Go(func() {
		_ = l.Await(context.Background(), main.Done)
		l.Close()
	})
	return l
}

// ExtraLink opens another SSH connection to the same address, and accepts only
// the same host key. The caller must close it. It is also closed when c is.
func (c *Conn) ExtraLink(ctx context.Context) (*Link, error) {
	ctx, end := c.Begin(ctx)
	defer end()
	main, err := c.Link(ctx)
	if err != nil {
		return nil, err
	}
	made, failed := make(chan *Link), make(chan error, 1)
	c.extraLogins.spawn(func() {
		l, err := c.logInBeside(ctx, main)
		if err != nil {
			failed <- err
			return
		}
		select {
		case made <- l:
		case <-ctx.Done():
			l.Close()
		}
	})
	select {
	case l := <-made:
		l.Go(func() {
			_ = l.Await(c.life, nil)
			l.Close()
		})
		return l, nil
	case err = <-failed:
	case <-ctx.Done():
		err = ContextError(ctx)
	}
	return nil, fmt.Errorf("connect to %s once more: %w", c.Name(), err)
}

// logInBeside makes one extra login to main's address. ctx can end the wait
// before the login, but not the login itself.
func (c *Conn) logInBeside(ctx context.Context, main *Link) (*Link, error) {
	select {
	case main.sessions.logins <- struct{}{}:
		defer func() { <-main.sessions.logins }()
	case <-ctx.Done():
		return nil, ContextError(ctx)
	}
	if err := c.awaitRoomFor(ctx, noLoginPenalty); err != nil {
		return nil, err
	}
	defer c.penalties.release(noLoginPenalty)

	// A refused key is penalised more than a connection that never offers one, so
	// reserve the difference before we offer ours. Three refusals would lock us
	// out, so a third login waits here until one of the others has succeeded.
	const forOffer = failedLoginPenalty - noLoginPenalty
	lg := &login{addr: main.Addr, config: c.config, goroutines: &c.goroutines}
	lg.config.HostKeys = hostkey.Pinned(main.HostKey)
	ended, end := context.WithCancel(context.Background())
	defer end()
	lg.beforeAuth = func(ctx context.Context, _ ssh.PublicKey) error {
		err := c.awaitRoomFor(ctx, forOffer)
		if err == nil {
			context.AfterFunc(ended, func() { c.penalties.release(forOffer) })
		}
		return err
	}
	l, err := lg.run(c.extraLife)
	if err != nil {
		c.penalties.failed(time.Now(), lg.penalty())
		c.penalties.noteRefusal(err)
	}
	return l, err
}

// awaitRoomFor waits until one more penalty would not get us locked out, and
// reserves it. It fails if the server has just refused another login.
func (c *Conn) awaitRoomFor(ctx context.Context, penalty time.Duration) error {
	for {
		if reserved, err := c.penalties.reserve(penalty); reserved || err != nil {
			return err
		}
		select {
		case <-time.After(penaltyPoll):
		case <-ctx.Done():
			return ContextError(ctx)
		}
	}
}
