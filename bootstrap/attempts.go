package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// attempts logs in to a set of machines in the background. The set changes when a
// Machine is replaced or gets another address. Only one goroutine may call the
// methods, and it must call close.
type attempts struct {
	config     Config
	proofs     *proofRules
	byIdentity map[string]*attempt

	changed chan struct{} // an attempt has ended, or has a new status
}

// attempt tries one machine at one set of addresses.
type attempt struct {
	addresses []corev1.NodeAddress
	cancel    context.CancelCauseFunc
	done      chan struct{} // closed when conn or err is set
	status    atomic.Pointer[string]
	conn      *sshtarget.Conn
	err       error
	// unverified is a new host key that was accepted without a proof. It is cleared once
	// the user has been warned.
	unverified ssh.PublicKey
}

func newAttempts(c Config) *attempts {
	return &attempts{config: c, proofs: newProofRules(c), changed: make(chan struct{}, 1)}
}

// follow starts a login to each machine that is new or has other addresses than
// before, and ends the logins that are no longer wanted. The logins go on after ctx
// has ended.
func (a *attempts) follow(ctx context.Context, machines []Machine) error {
	if a.config.needsKeyStore(machines) {
		store := newKeyStore(a.config.Client, a.config.Worker.Namespace)
		if err := await.Retry(ctx, store.sync); err != nil {
			return err
		}
		a.config.SSH.HostKeys = store
	}
	wanted := map[string]*attempt{}
	for _, m := range machines {
		id := a.config.identity(m)
		if old := a.byIdentity[id]; old != nil && slices.Equal(old.addresses, m.Addresses) {
			wanted[id] = old
			delete(a.byIdentity, id)
		} else {
			wanted[id] = a.begin(ctx, m)
		}
	}
	a.close()
	a.byIdentity = wanted
	return nil
}

// forgetStale drops the logins that have failed or have lost their SSH connection,
// as after a reboot. The next call of follow starts them again.
func (a *attempts) forgetStale() {
	for id, try := range a.byIdentity {
		if try.ended() && (try.conn == nil || !try.conn.Connected()) {
			try.hangUp()
			delete(a.byIdentity, id)
		}
	}
}

func (a *attempts) begin(ctx context.Context, m Machine) *attempt {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	try, config := &attempt{addresses: m.Addresses, cancel: cancel, done: make(chan struct{})}, a.config
	ctx = flow.WithStatus(ctx, func(line string) {
		try.status.Store(&line)
		a.signal()
	})
	go func() {
		try.err = inParallel(1, 1, func(int) (err error) { // turns a panic into an error
			try.conn, try.unverified, err = config.waitLogin(ctx, m, a.proofs)
			return err
		})[0]
		cancel(nil)
		close(try.done)
		a.signal()
	}()
	return try
}

func (c Config) waitLogin(ctx context.Context, m Machine, proofs *proofRules) (_ *sshtarget.Conn, unverified ssh.PublicKey, _ error) {
	route, err := c.routeTo(m)
	if err != nil {
		return nil, nil, err
	}
	login := c.SSH
	login.Via, login.Jumps = route.via, route.jumps
	login.User, login.Port = cmp.Or(m.User, login.User), cmp.Or(m.Port, login.Port)
	if m.HostKey != nil {
		login.HostKeys = sshtarget.Pinned(m.HostKey)
	}
	return proofs.verifiedLogin(ctx, m, route.target, login)
}

// warnOfUnverified shows each host key that was accepted without a proof, once.
func (a *attempts) warnOfUnverified(ctx context.Context, machines []Machine) {
	for _, m := range machines {
		if try := a.byIdentity[a.config.identity(m)]; try.ended() && try.unverified != nil {
			flow.Status(ctx, fmt.Sprintf("warning: the host key of %s is not verified, and is trusted from now on: %s", m.Name, describeKey(try.unverified)))
			try.unverified = nil
		}
	}
}

// status returns that of the first machine that is still being tried. With the latest
// of any machine, a log would get a new line whenever they take turns.
func (a *attempts) status(machines []Machine) string {
	for _, m := range machines {
		try := a.byIdentity[a.config.identity(m)]
		if line := try.status.Load(); line != nil && !try.ended() {
			return *line
		}
	}
	return ""
}

func (a *attempts) signal() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// results returns the logins so far by machine name, and the failures so far.
func (a *attempts) results(machines []Machine) (map[string]*sshtarget.Conn, error) {
	links, errs := map[string]*sshtarget.Conn{}, make([]error, len(machines))
	for i, m := range machines {
		switch try := a.byIdentity[a.config.identity(m)]; {
		case !try.ended():
		case try.err != nil:
			errs[i] = try.err
		default:
			links[m.Name] = try.conn
		}
	}
	return links, joinMachineErrors(machines, errs)
}

func (t *attempt) ended() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

func (t *attempt) hangUp() {
	if t.conn != nil {
		_ = t.conn.Close() // never fails
	}
}

// end makes the attempts that are still running fail with cause.
func (a *attempts) end(cause error) {
	for _, try := range a.byIdentity {
		try.cancel(cause)
		<-try.done
	}
}

// close ends all attempts and hangs up.
func (a *attempts) close() {
	a.end(nil)
	for _, try := range a.byIdentity {
		try.hangUp()
	}
	a.byIdentity = nil
}
