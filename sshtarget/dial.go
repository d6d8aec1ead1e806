package sshtarget

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/gardenboot/gardenboot/flow"
)

// Dial logs in to t. It tries each address once, in order, and starts the next
// when one fails or is slow to answer. The first to log in wins; if none does,
// the error lists each address with its cause, and is marked with
// [flow.Permanent] only if all of these are. The context bounds only the dial:
// the caller closes the Conn.
func Dial(ctx context.Context, t Target, c Config) (*Conn, error) {
	return openConn(ctx, t, c, false)
}

// Wait is [Dial] for a machine that may still be booting. It retries each
// address until one logs in or ctx ends, and then gives each one's last cause.
// Meanwhile it reports the causes through [flow.Status]. Refused logins are
// retried slowly enough not to set off sshd's PerSourcePenalties.
//
// It gives up early on what waiting cannot cure: a wrong Config, a host key
// that differs from a remembered one (but not from a [Pinned] one), and
// addresses whose errors are all marked with [flow.Permanent], as that of a
// bastion that forbids forwarding is.
func Wait(ctx context.Context, t Target, c Config) (*Conn, error) {
	return openConn(ctx, t, c, true)
}

func openConn(ctx context.Context, t Target, c Config, retry bool) (*Conn, error) {
	conn, err := newConn(t, c)
	if err != nil {
		return nil, flow.Permanent(err)
	}
	l, err := conn.logIn(ctx, conn.target.Addrs, retry)
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("connect to %s: %w", conn.Name(), err)
	}
	conn.current = l
	return conn, nil
}

// logIn makes a new link. Only one call runs at a time.
func (m *machine) logIn(ctx context.Context, addrs []string, retry bool) (*link, error) {
	r := race{target: m.target, config: m.config, routines: &m.routines, pacer: &m.pacer, retry: retry}
	l, err := r.run(ctx, addrs)
	if err != nil {
		return nil, err
	}
	if err := m.remember(ctx, l, retry); err != nil {
		l.close()
		return nil, err
	}
	m.pacer.pause = 0
	logr.FromContextOrDiscard(ctx).V(1).Info("Logged in over SSH", "target", m.target.Label, "address", l.addr, "hostKey", fingerprints(l.hostKey))
	return l, nil
}

// remember stores the host key. A store that is a remote service may fail for
// a moment, which is no reason for Wait to give up.
func (m *machine) remember(ctx context.Context, l *link, retry bool) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, m.config.DialTimeout)
		err := m.config.HostKeys.Remember(attempt, m.target.Name, l.hostKey)
		cancel()
		if err == nil || !retry || flow.IsPermanent(err) || errors.Is(err, ErrHostKeyMismatch) {
			return err
		}
		flow.Status(ctx, fmt.Sprintf("waiting to store the host key of %s: %v", m.target.Label, err))
		select {
		case <-ctx.Done():
			return causeErrors{context.Cause(ctx), err}
		case <-time.After(maxRetry):
		}
	}
}

// winnerFirst moves addr to the front of addrs.
func winnerFirst(addrs []string, addr string) []string {
	return append([]string{addr}, slices.DeleteFunc(slices.Clone(addrs), func(a string) bool { return a == addr })...)
}
