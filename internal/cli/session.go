package cli

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// session is a login to machines that exist.
type session struct {
	*bootstrap.Connector
	config  bootstrap.Config
	machine string           // the MACHINE argument
	key     []byte           // the one in the bootstrap cluster, if any
	bastion *bastion.Bastion // unless the Connector holds it
}

// onAll logs in to every machine, calls use and hangs up. It shares a Bastion
// that is there, and removes only one that it made.
func (t *tool) onAll(ctx context.Context, machine string, use func(*session) error) error {
	return t.inSession(ctx, machine, (*session).attach, use)
}

// onOne is onAll for one machine, which another that is down must not hold up.
func (t *tool) onOne(ctx context.Context, machine string, use func(*session) error) error {
	return t.inSession(ctx, machine, (*session).attachOne, use)
}

func (t *tool) inSession(ctx context.Context, machine string, logIn func(*session, context.Context) error, use func(*session) error) error {
	config, err := t.knownMachines(ctx)
	if err != nil {
		return err
	}
	s := &session{config: config, machine: machine}
	if err := t.applyLogin(ctx, &s.config); err != nil {
		return err
	}
	if err := s.addClusterKey(ctx); err != nil {
		return err
	}
	if err = t.waiting(ctx, "Logging in", func(ctx context.Context) error { return logIn(s, ctx) }); err == nil {
		err = use(s)
	}
	closeErr := t.waiting(context.WithoutCancel(ctx), "Removing the Bastion", s.close) // also after Ctrl-C
	if code, ok := errors.AsType[remoteExitError](err); ok && closeErr != nil {
		return fmt.Errorf("the command ended with %s, and then: %w", code.Error(), closeErr)
	}
	return errors.Join(err, closeErr)
}

func (s *session) attach(ctx context.Context) (err error) {
	s.config.Observer = func(e flow.Event) {
		if e.Kind == flow.TaskStatus {
			flow.Status(ctx, e.Status)
		}
	}
	s.Connector, err = bootstrap.Attach(ctx, s.config)
	return err
}

// attachOne takes the single steps of bootstrap.Attach. It finds the machine
// first, since on a cloud a Bastion takes minutes.
func (s *session) attachOne(ctx context.Context) error {
	c := s.config
	if err := bootstrap.Preflight(ctx, c); err != nil {
		return err
	}
	machines, err := bootstrap.ListMachines(ctx, c)
	if err != nil {
		return err
	}
	m, err := findMachine(ctx, c, machines, s.machine)
	if err != nil {
		return err
	}
	s.machine = m.Name
	if c.Bastion != nil && m.Via == nil {
		o := *c.Bastion
		o.Name, o.Namespace, o.Type, o.Via, o.Guest = c.Worker.Name, c.Worker.Namespace, c.Worker.Spec.Type, c.SSH.Via, true
		if s.bastion, err = bastion.Open(ctx, c.Client, o); err != nil {
			return err
		}
		c.SSH.Via = s.bastion
	}
	c.Bastion = nil
	s.Connector, err = bootstrap.Connect(ctx, c, []bootstrap.Machine{m})
	return err
}

func (s *session) close(ctx context.Context) (err error) {
	if s.Connector != nil {
		err = s.Close(ctx)
	}
	if s.bastion != nil {
		err = errors.Join(err, s.bastion.Close(ctx))
	}
	return err
}

// addClusterKey offers the key that up keeps, before those that are named: a
// self-managed machine seldom has the key of the Worker's machines.
func (s *session) addClusterKey(ctx context.Context) error {
	c := &s.config
	named := len(c.SSH.Signers) > 0
	if c.Worker == nil {
		if !named {
			return errors.New("self-managed machines have no key in a cluster: name a key with --ssh-key or --ssh-agent")
		}
		return nil
	}
	var signer ssh.Signer
	key, err := handover.SSHKey(ctx, c.Client, c.Worker.Namespace)
	if err == nil {
		signer, err = sshtarget.ParseKey(key, nil)
	}
	if err != nil && named {
		return nil // up keeps none if it is given one
	} else if err != nil {
		return fmt.Errorf("%w: name a key with --ssh-key or --ssh-agent", err)
	}
	s.key, c.SSH.Signers = key, append([]ssh.Signer{signer}, c.SSH.Signers...)
	return nil
}

// connect returns the session's MACHINE.
func (s *session) connect(ctx context.Context, sudo bool) (*sshtarget.Conn, error) {
	m, err := findMachine(ctx, s.config, s.Machines(), s.machine)
	if err != nil {
		return nil, err
	}
	conn, err := s.Connect(ctx, m.Name)
	if err != nil || !sudo {
		return conn, err
	}
	return conn.Sudo(), nil
}
