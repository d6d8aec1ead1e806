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

// Beside its main link, a Conn may log in again: to send a large upload faster, and
// to get a session where the server allows only one. sshd counts each login that is
// refused or left unfinished against our address, which behind a bastion is everybody's.
// So these logins are few, go on when their caller gives up, and share the machine's
// penalties.

const (
	// MaxExtraLogins is how many may be under way at once, and how many are kept for
	// uploads. Dropbear allows an address five unfinished logins.
	MaxExtraLogins = 3

	// finishLoginsWithin is how long Close waits for the extra logins that are under way.
	finishLoginsWithin = 2 * time.Second

	penaltyPoll = 5 * time.Millisecond
)

// uploadLinks are the extra logins that a main link keeps for large uploads.
type uploadLinks struct {
	// idle holds those that no upload uses. Nil stands for one that is yet to be made.
	idle chan *Link
	// off says that speed is not worth another login: the user said so, the main
	// login waited for a confirmation or a touch, or an extra login has failed.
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

// UploadSession opens a session on one of the extra logins of main, and waits while
// other uploads use them all. The login is free again when the session was released.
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
				return nil, errNoExtraLogins // its place stays empty for good
			}
			c.extraLogins.spawn(func() { u.idle <- c.newUploadLink(main) })
		case <-ctx.Done():
		}
	}
	return nil, ContextError(ctx)
}

// newUploadLink returns a link that ends with main, or nil.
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

// ExtraLink logs in once more, to the same address and host key. The caller
// closes the link; it ends with the handle at the latest.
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

// logInBeside makes one extra login. ctx only ends the wait for its turn.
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

	// Offering a key puts more at stake. Three refusals would lock us out, so the
	// third login waits at this point until one of the others has got in.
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

// awaitRoomFor waits until we can afford a further penalty, and reserves it. It
// fails if the server has just refused another login.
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
