package bastion

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	// checkEvery is how long a dial may take before we ask whether the Bastion
	// still exists, and how long all dials share the answer that it does.
	checkEvery   = time.Second
	checkTimeout = 3 * time.Second
)

// link is a login, and what is known of the Bastion behind it.
type link struct {
	deployment *deployment
	conn       *sshtarget.Conn

	gone     context.Context // ends, with the reason, once the Bastion is seen gone
	markGone context.CancelCauseFunc
	checking *semaphore.Weighted
	checked  time.Time
}

func newLink(d *deployment, conn *sshtarget.Conn) *link {
	l := &link{deployment: d, conn: conn, checking: semaphore.NewWeighted(1)}
	l.gone, l.markGone = context.WithCancelCause(context.Background())
	return l
}

// DialContext connects to addr from the bastion, which also resolves a name in
// it. All connections share one login, which is renewed if the link has dropped.
//
// If a dial fails or stalls because the Bastion was deleted, the error matches
// [ErrGone] and is [flow.Permanent], so that [sshtarget.Wait] and a flow's
// retries stop. After Disconnect or Close the error matches [net.ErrClosed].
func (b *Bastion) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	var (
		l      *link
		closed bool
	)
	b.update(func() { l, closed = b.link, b.closed })
	fail := func(err error) (net.Conn, error) {
		return nil, flow.Permanent(fmt.Errorf("dial %s through %s: %w", addr, b.name(), err))
	}
	switch {
	case closed:
		return fail(net.ErrClosed)
	case l == nil:
		return fail(errors.New("not logged in; call Wait first"))
	}

	if l.gone.Err() == nil {
		conn, err := b.dial(ctx, l, network, addr)
		if err == nil {
			return conn, nil
		}
		if b.check(ctx, l); l.gone.Err() == nil {
			return nil, err
		}
	}
	return fail(fmt.Errorf("%w; run again to open a new one", context.Cause(l.gone)))
}

// dial gives up early if the Bastion is gone: a deleted VM often answers nothing.
func (b *Bastion) dial(ctx context.Context, l *link, network, addr string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	var lookout sync.WaitGroup
	defer lookout.Wait()
	defer cancel()
	lookout.Go(func() {
		defer cancel()
		for ctx.Err() == nil && l.gone.Err() == nil {
			await.Sleep(ctx, checkEvery)
			b.check(ctx, l)
		}
	})
	return l.conn.DialContext(ctx, network, addr)
}

// check asks the cluster whether the Bastion is gone. No answer counts as no.
func (b *Bastion) check(ctx context.Context, l *link) {
	if l.checking.Acquire(ctx, 1) != nil {
		return
	}
	defer l.checking.Release(1)
	if time.Since(l.checked) < checkEvery || l.gone.Err() != nil {
		return
	}
	request, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	obj := resourceAt(b.key)
	switch err := await.Get(request, b.client, obj); {
	case await.Absent(err):
		l.markGone(fmt.Errorf("%w: it was deleted", ErrGone))
	case err == nil && l.deployment.lost(obj) != nil:
		l.markGone(l.deployment.lost(obj))
	case ctx.Err() == nil:
		l.checked = time.Now()
	}
}

// Disconnect hangs up, which ends every connection through the bastion and a
// Wait in progress. It deletes nothing, and a later Close still does.
func (b *Bastion) Disconnect() error {
	var l *link
	b.update(func() {
		l, b.link, b.closed = b.link, nil, true
		close(b.hungUp)
		b.hungUp = make(chan struct{})
	})
	if l == nil {
		return nil
	}
	if err := l.conn.Close(); err != nil && !errors.Is(err, net.ErrClosed) {
		return fmt.Errorf("hang up on %s: %w", b.name(), err)
	}
	return nil
}
