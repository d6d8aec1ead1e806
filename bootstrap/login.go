package bootstrap

import (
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
// With Client and Worker, host keys are kept as in [Run], and a Machine that
// goes ends the wait with [ErrMachineGone]. Both may be nil if c.SSH.HostKeys
// is set.
func Connect(ctx context.Context, c Config, m []Machine) (*Connector, error) {
	c, m = c.withDefaults(), cloneMachines(m)
	var p problems
	if c.Worker != nil {
		p.workerName(c.Worker)
		if c.needsKeyStore(m) {
			p.client(c, &corev1.Secret{})
		}
	}
	if c.Bastion != nil && c.SSH.Via == nil {
		p.add("Bastion", "is not opened by Connect; open it with bastion.Open and set SSH.Via")
	}
	if len(m) == 0 {
		p.add("machines", "needs at least one")
	}
	p.machines(c, "machines", m)
	p.signers(c)
	p.login(c, m)
	p.timeouts(c.Timeouts)
	if err := p.err(); err != nil {
		return nil, err
	}
	sortMachines(m)
	connector := new(Connector)
	if err := connector.logIn(ctx, c, m, nil); err != nil {
		return nil, err
	}
	return connector, nil
}

// logIn makes the Connector ready. When a Machine goes meanwhile, again, unless
// nil, gives the machines to start over with.
func (c *Connector) logIn(ctx context.Context, config Config, machines []Machine, again func(context.Context, Config) ([]Machine, error)) error {
	// links outlives a round, so that a replacement costs the others nothing.
	links := map[string]*sshtarget.Conn{}
	defer func() {
		for _, link := range links {
			_ = link.Close()
		}
	}()
	// Machines that keep failing must not keep us here for ever.
	for spare := len(machines) + 1; ; spare-- {
		err := logInOnce(ctx, config, machines, links)
		if err == nil {
			return c.adopt(config, machines, links)
		}
		if again == nil || spare == 0 || ctx.Err() != nil || !errors.Is(err, ErrMachineGone) {
			return err
		}
		flow.Status(ctx, fmt.Sprintf("%v; waiting for its replacement", err))
		if machines, err = again(ctx, config); err != nil {
			return err
		}
	}
}

// logInOnce adds to links, by identity, a login to each machine that lacks one.
// The first failure that waiting cannot cure ends the other attempts.
func logInOnce(parent context.Context, c Config, machines []Machine, links map[string]*sshtarget.Conn) error {
	started := time.Now()
	limited, cancel := context.WithTimeout(parent, c.Timeouts.Login)
	defer cancel()
	ctx, stop := context.WithCancelCause(limited)
	defer stop(nil)

	if c.needsKeyStore(machines) {
		store := newKeyStore(c.Client, c.Worker.Namespace)
		if err := await.Retry(ctx, store.load); err != nil {
			return err
		}
		c.SSH.HostKeys = store
	}
	missing := slices.DeleteFunc(slices.Clone(machines), func(m Machine) bool { return links[c.identity(m)] != nil })
	progress := loginProgress{done: len(machines) - len(missing), total: len(machines)}

	var watching sync.WaitGroup
	defer func() { stop(nil); watching.Wait() }()
	watching.Go(func() {
		if err := waitGone(ctx, c, machines); err != nil {
			stop(err)
		}
	})

	conns := make([]*sshtarget.Conn, len(missing))
	errs := inParallel(len(missing), len(missing), func(i int) error {
		m := missing[i]
		target, err := c.target(m)
		if err == nil {
			conns[i], err = sshtarget.Wait(flow.WithStatus(ctx, func(line string) { progress.report(ctx, 0, line) }), target, m.login(c.SSH))
		}
		if err != nil {
			stop(&MachineError{Machine: m.Name, Err: err})
			return err
		}
		progress.report(ctx, 1, "")
		return nil
	})

	var failures []error
	for i, m := range missing {
		if errs[i] == nil {
			links[c.identity(m)] = conns[i]
		} else {
			failures = append(failures, &MachineError{Machine: m.Name, Err: errs[i]})
		}
	}
	var first *MachineError
	switch {
	case len(failures) == 0 && !errors.Is(context.Cause(ctx), ErrMachineGone):
		return nil
	case limited.Err() != nil:
		return loginTimeout(progress.String(), time.Since(started), limited.Err(), failures)
	case errors.As(context.Cause(ctx), &first):
		return first // the others were only cut short
	}
	return errors.Join(failures...)
}

func loginTimeout(phase string, waited time.Duration, ended error, failures []error) error {
	causes := errors.Join(failures...)
	err := &WaitError{Object: "the logins", Phase: phase, Waited: waited, Err: endedError{ended, causes}}
	if causes != nil {
		err.LastError = causes.Error()
	}
	switch {
	case errors.Is(ended, context.Canceled):
	case errors.Is(causes, sshtarget.ErrAuth):
		err.Hint = "the login comes from the pool's user data, not from spec.sshPublicKey: does it authorize this user and key?"
	case !errors.Is(causes, sshtarget.ErrHostKeyMismatch):
		err.Hint = "has the machine booted, does its user data start sshd, and does its firewall let us in?"
	}
	return err
}

// endedError reads as the context's error, and also matches each machine's.
type endedError struct{ ended, causes error }

func (e endedError) Error() string { return e.ended.Error() }
func (e endedError) Unwrap() error { return errors.Join(e.ended, e.causes) }

// loginProgress makes one status line of those of all logins.
type loginProgress struct {
	mu          sync.Mutex
	done, total int
}

func (p *loginProgress) report(ctx context.Context, done int, detail string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += done
	flow.Status(ctx, joinNonEmpty(p.String(), detail))
}

func (p *loginProgress) String() string {
	return fmt.Sprintf("logged in to %d of %d machines", p.done, p.total)
}
