package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// Connect waits until it is logged in to each of m, as [WaitMachines] returned
// them. It opens no Bastion, and the Connector deletes none: pass an open one as
// c.SSH.Via. c.Static is not added to m.
//
// With Client and Worker, host keys are kept as in [Run], addresses are read
// again from the Machines, and a Machine that goes ends the wait with
// [ErrMachineGone]. Both may be nil if c.SSH.HostKeys is set.
func Connect(ctx context.Context, c Config, m []Machine) (*Connector, error) {
	c, m = c.withDefaults(), cloneMachines(m)
	var v validator
	if c.Worker != nil {
		v.workerName(c.Worker)
		if c.needsKeyStore(m) {
			v.client(c, &corev1.Secret{})
		}
	}
	v.Require(c.Bastion == nil || c.SSH.Via != nil, "Bastion: is not opened by Connect; open it with bastion.Open and set SSH.Via")
	v.Require(len(m) > 0, "machines: needs at least one")
	v.machines(c, "machines", m)
	v.signers(c)
	v.timeouts(c.Timeouts)
	if err := v.err(); err != nil {
		return nil, err
	}
	sortMachines(m)
	connector := new(Connector)
	if err := connector.logIn(ctx, c, m, false); err != nil {
		return nil, err
	}
	return connector, nil
}

// logIn makes the Connector ready. With replace, it waits for the replacement of
// a Machine that goes meanwhile.
func (c *Connector) logIn(ctx context.Context, config Config, machines []Machine, replace bool) error {
	// Kept across attempts, so that a replacement does not cost the others their login.
	links := map[string]*sshtarget.Conn{}
	defer closeAll(links)
	// Bounded, since the replacements may keep failing too.
	for retries := len(machines) + 1; ; retries-- {
		err := logInAll(ctx, config, machines, links)
		if err == nil {
			return c.adopt(config, machines, links)
		}
		if !replace || retries == 0 || ctx.Err() != nil || !errors.Is(err, ErrMachineGone) {
			return err
		}
		flow.Status(ctx, fmt.Sprintf("%v; waiting for its replacement", err))
		machines, err = WaitMachines(ctx, config)
		if err != nil {
			return err
		}
	}
}

// errMoved ends the attempts at a login, so that they start over at a new address.
var errMoved = errors.New("a machine's address has changed")

// logInAll adds to links, by identity, a login to each machine that lacks one,
// and updates the addresses of those in machines.
func logInAll(ctx context.Context, c Config, machines []Machine, links map[string]*sshtarget.Conn) error {
	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, c.Timeouts.Login)
	defer cancel()
	if c.needsKeyStore(machines) {
		store := newKeyStore(c.Client, c.Worker.Namespace)
		if err := await.Retry(ctx, store.sync); err != nil {
			return err
		}
		c.SSH.HostKeys = store
	}

	// Minutes may have passed since they were found, while the bastion booted.
	c.updateAddresses(machines, c.readMachines(ctx, machines), links)
	for {
		err := logInOnce(ctx, c, machines, links, started)
		if err == nil || ctx.Err() != nil || errors.Is(err, ErrMachineGone) {
			return err
		}
		// Even a wrong host key is not final if the address is now another machine's.
		moved := c.updateAddresses(machines, c.readMachines(ctx, machines), links)
		if !moved && !errors.Is(err, errMoved) {
			return err
		}
	}
}

// updateAddresses gives each machine that lacks a login the addresses of its
// object, and reports whether any changed. It ignores a set that has none which
// we can reach, as a Machine has between losing one address and getting the next.
func (c Config) updateAddresses(machines []Machine, objects machineObjects, links map[string]*sshtarget.Conn) (moved bool) {
	gone := objects.gone(machines)
	for i, m := range machines {
		object := objects[m.Name]
		if object == nil || m.SelfManaged || gone[i] != nil || links[c.identity(m)] != nil || slices.Equal(m.Addresses, object.Status.Addresses) {
			continue
		}
		m.Addresses = object.Status.Addresses
		if _, err := c.target(m); err == nil {
			machines[i], moved = m, true
		}
	}
	return moved
}

// logInOnce tries the machines that lack a login until limited ends. A change of
// address, or the first failure that a retry cannot fix, ends all attempts.
func logInOnce(limited context.Context, c Config, machines []Machine, links map[string]*sshtarget.Conn, started time.Time) error {
	var mu sync.Mutex // guards links and done
	watched, stopWatching := await.CancelOnError(limited, time.Second, func(ctx context.Context) error {
		objects := c.readMachines(ctx, machines)
		if err := joinMachineErrors(machines, objects.gone(machines)); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if c.updateAddresses(slices.Clone(machines), objects, links) {
			return errMoved
		}
		return nil
	})
	defer stopWatching()
	ctx, stop := context.WithCancelCause(watched)
	defer stop(nil)

	missing := slices.DeleteFunc(slices.Clone(machines), func(m Machine) bool { return links[c.identity(m)] != nil })

	done := len(machines) - len(missing)
	progress := func() string { return fmt.Sprintf("logged in to %d of %d machines", done, len(machines)) }
	each := flow.WithStatus(ctx, func(line string) {
		mu.Lock()
		defer mu.Unlock()
		flow.Status(ctx, joinNonEmpty(progress(), line))
	})
	failures := joinMachineErrors(missing, inParallel(len(missing), len(missing), func(i int) error {
		m := missing[i]
		conn, err := c.waitLogin(each, m)
		if err != nil {
			stop(&MachineError{Machine: m.Name, Err: err})
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		links[c.identity(m)], done = conn, done+1
		flow.Status(ctx, progress())
		return nil
	}))

	switch {
	case failures == nil && !errors.Is(context.Cause(ctx), ErrMachineGone):
		return nil
	case limited.Err() != nil:
		return loginTimeout(progress(), time.Since(started), limited.Err(), failures)
	}
	return cmp.Or(context.Cause(ctx), failures) // the first failure only cut the others short
}

func (c Config) waitLogin(ctx context.Context, m Machine) (*sshtarget.Conn, error) {
	target, err := c.target(m)
	if err != nil {
		return nil, err
	}
	login := c.SSH
	login.User, login.Port = cmp.Or(m.User, login.User), cmp.Or(m.Port, login.Port)
	if m.HostKey != nil {
		login.HostKeys = sshtarget.Pinned(m.HostKey)
	}
	if m.Via != nil {
		login.Via, login.Jumps = m.Via, nil
	}
	return sshtarget.Wait(ctx, target, login)
}

func loginTimeout(phase string, waited time.Duration, ended, failures error) error {
	err := &WaitError{Object: "the logins", Phase: phase, Waited: waited, Err: causesError{ended, failures}}
	if failures != nil {
		err.LastError = failures.Error()
	}
	switch {
	case errors.Is(ended, context.Canceled):
	case errors.Is(failures, sshtarget.ErrAuth):
		err.Hint = "the login comes from the pool's user data, not from spec.sshPublicKey: does it authorize this user and key?"
	case !errors.Is(failures, sshtarget.ErrHostKeyMismatch):
		err.Hint = "has the machine booted, does its user data start sshd, and does its firewall let us in?"
	}
	return err
}
