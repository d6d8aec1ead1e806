package bastion

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/sync/semaphore"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	// checkEvery is how often we check that the Bastion still exists while a dial
	// or login hangs. A deleted VM often does not answer at all.
	checkEvery   = time.Second
	checkTimeout = 3 * time.Second
)

// link is the SSH connection to a Bastion.
type link struct {
	deployment    *deployment
	conn          *sshtarget.Conn
	stopAnswering func()

	checking *semaphore.Weighted // guards the rest; a mutex would ignore the context
	checked  time.Time
	gone     error
}

func (l *link) close() {
	l.stopAnswering()
	_ = l.conn.Close() // never fails
}

// DialContext connects to addr from the bastion, like ssh -W. A host name in
// addr is resolved on the bastion. All connections share one SSH connection,
// which is made again if it has dropped.
//
// If a dial fails or stalls because the Bastion was deleted, the error matches
// [ErrGone] and is [flow.Permanent], so that [sshtarget.Wait] and a flow's
// retries stop. After Disconnect or Close the error matches [net.ErrClosed].
func (b *Bastion) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	var (
		l      *link
		closed bool
	)
	b.locked(func() { l, closed = b.link, b.closed })
	fail := func(err error) (net.Conn, error) {
		return nil, flow.Permanent(fmt.Errorf("dial %s through %s: %w", addr, b.name(), err))
	}
	switch {
	case closed:
		return fail(net.ErrClosed)
	case l == nil:
		return fail(errors.New("not logged in; call Wait first"))
	}

	check := func(ctx context.Context) error { return b.checkGone(ctx, l) }
	dialCtx, stop := await.CancelOnError(ctx, checkEvery, check)
	defer stop()
	conn, err := l.conn.DialContext(dialCtx, network, addr)
	if err != nil {
		if gone := check(ctx); gone != nil {
			return fail(fmt.Errorf("%w; run again to open a new one", gone))
		}
	}
	return conn, err
}

// checkGone returns an error that matches ErrGone if l's Bastion is gone. It
// asks the API server at most once per checkEvery, so that many failing dials
// do not flood it.
func (b *Bastion) checkGone(ctx context.Context, l *link) error {
	if err := l.checking.Acquire(ctx, 1); err != nil {
		return nil
	}
	defer l.checking.Release(1)
	if l.gone == nil && time.Since(l.checked) >= checkEvery {
		_, l.gone = b.reread(ctx, l.deployment)
		if ctx.Err() == nil {
			l.checked = time.Now()
		}
	}
	return l.gone
}

// reread returns d's Bastion as it is now, with an error that matches ErrGone
// if it was deleted or replaced. If the API server does not answer, both
// results are nil.
func (b *Bastion) reread(ctx context.Context, d *deployment) (*extensionsv1alpha1.Bastion, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	obj := resourceAt(b.key)
	switch err := await.Get(ctx, b.client, obj); {
	case err == nil:
		return obj, d.lost(obj)
	case await.Absent(err):
		return nil, fmt.Errorf("%w: it was deleted", ErrGone)
	}
	return nil, nil
}

// Disconnect closes the SSH connection, which ends every connection through the
// bastion and a Wait in progress. It deletes nothing; call Close for that.
// Until the next Wait, this run does not count as a user, so another run that
// closes may delete the Bastion.
func (b *Bastion) Disconnect() error {
	var l *link
	b.locked(func() {
		l, b.link, b.closed = b.link, nil, true
		b.hangUp()
		b.session, b.hangUp = context.WithCancel(context.Background())
	})
	if l != nil {
		l.close()
	}
	return nil
}
