package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/flow"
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

// logIn logs in to machines, which makes the Connector ready. If a Machine is
// deleted or fails meanwhile and replace is set, it waits for the replacement and
// logs in to that.
func (c *Connector) logIn(ctx context.Context, config Config, machines []Machine, replace bool) error {
	a := newAttempts(config)
	defer a.close()
	// Bounded, since the replacements may keep failing too.
	for retries := len(machines) + 1; ; retries-- {
		links, err := a.wait(ctx, machines)
		if err == nil {
			if err := c.adopt(logins{config: a.config, machines: machines, links: links}); err != nil {
				return err
			}
			a.byIdentity = nil // the links are the Connector's now
			return nil
		}
		if !replace || retries == 0 || ctx.Err() != nil || !errors.Is(err, ErrMachineGone) {
			return err
		}
		flow.Status(ctx, fmt.Sprintf("%v; waiting for its replacement", err))
		machines, err = WaitMachines(ctx, a.config)
		if err != nil {
			return err
		}
	}
}

// wait returns a login to each of machines, by name, and updates their addresses.
// It fails at once if a Machine is gone, or on an error that a retry cannot fix.
func (a *attempts) wait(ctx context.Context, machines []Machine) (map[string]*sshtarget.Conn, error) {
	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, a.config.Timeouts.Login)
	defer cancel()
	a.forgetStale()
	var stale <-chan time.Time
	// The first read is needed too: minutes may have passed while the bastion booted.
	for reread := true; ; {
		if reread {
			if err := a.config.refresh(ctx, machines); err != nil {
				return nil, err
			}
			if err := a.follow(ctx, machines); err != nil {
				return nil, err
			}
			stale = time.After(time.Second)
		}
		links, failures := a.results(machines)
		a.warnOfUnverified(ctx, machines)
		progress := fmt.Sprintf("logged in to %d of %d machines", len(links), len(machines))
		flow.Status(ctx, joinNonEmpty(progress, a.status(machines)))
		switch {
		case len(links) == len(machines):
			return links, nil
		case ctx.Err() != nil:
			a.end(context.Cause(ctx))
			_, failures = a.results(machines)
			return nil, loginTimeout(progress, time.Since(started), ctx.Err(), failures)
		case failures != nil && reread:
			return nil, failures
		case failures != nil: // even a wrong host key is not final if the machine has moved
			reread = true
			continue
		}
		reread = false
		select {
		case <-ctx.Done():
		case <-a.changed:
		case <-stale:
			reread = true
		}
	}
}

// refresh updates each machine's addresses from its Machine object, and fails if one
// is gone. A Machine can briefly have no address that we can reach, between losing
// one and getting the next. We then keep the old addresses.
func (c Config) refresh(ctx context.Context, machines []Machine) error {
	objects := c.readMachines(ctx, machines)
	for i, m := range machines {
		if object := objects[m.Name]; object != nil && !m.SelfManaged {
			m.Addresses = object.Status.Addresses
			if _, err := c.routeTo(m); err == nil {
				machines[i] = m
			}
		}
	}
	return joinMachineErrors(machines, objects.gone(machines))
}

// repeatedTimeout matches the part of a machine's error that only repeats its name,
// and that the time is up.
var repeatedTimeout = regexp.MustCompile(`connect to \S+: context deadline exceeded; `)

func loginTimeout(phase string, waited time.Duration, ended, failures error) error {
	err := &WaitError{Object: "the logins", Phase: phase, Waited: waited, Err: causesError{ended, failures}}
	if failures != nil {
		err.LastError = repeatedTimeout.ReplaceAllString(failures.Error(), "")
	}
	switch {
	case errors.Is(ended, context.Canceled):
	case errors.Is(failures, ErrHostNotVerified):
		err.Hint = "either the user data has not run, or another server answers in the machine's place; it was sent no data"
	case errors.Is(failures, sshtarget.ErrAuth):
		err.Hint = "the login comes from the pool's user data, not from spec.sshPublicKey: does it authorize this user and key?"
	case !errors.Is(failures, sshtarget.ErrHostKeyMismatch):
		err.Hint = "has the machine booted, does its user data start sshd, and does its firewall let us in?"
	}
	return err
}
