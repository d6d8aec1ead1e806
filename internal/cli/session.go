package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// session holds the logins of one command.
type session struct {
	*bootstrap.Connector
	config   bootstrap.Config
	deployed handover.Deployed // zero if there are only self-managed machines
}

// onAll logs in to every machine, calls use and disconnects. It shares an existing
// Bastion. Afterwards it removes the Bastion, unless another run uses it or has
// asked to keep it.
func (t *tool) onAll(ctx context.Context, use func(*session) error) error {
	return t.inSession(ctx, func(ctx context.Context, s *session) (*bootstrap.Connector, error) {
		return bootstrap.Attach(ctx, s.config)
	}, use)
}

// onOne is onAll for a MACHINE argument. It works while other machines are down.
// The connection acts as root if --sudo is set.
func (t *tool) onOne(ctx context.Context, machine string, use func(*session, *sshtarget.Conn) error) error {
	attach := func(ctx context.Context, s *session) (*bootstrap.Connector, error) {
		return bootstrap.AttachOne(ctx, s.config, func(ctx context.Context, machines []bootstrap.Machine) (bootstrap.Machine, error) {
			return s.findMachine(ctx, machines, machine)
		})
	}
	return t.inSession(ctx, attach, func(s *session) error {
		conn, err := s.Connect(ctx, s.Machines()[0].Name)
		if err != nil {
			return err
		}
		return use(s, t.asUser(conn))
	})
}

// asUser applies --sudo.
func (t *tool) asUser(conn *sshtarget.Conn) *sshtarget.Conn {
	if t.login.sudo {
		return conn.Sudo()
	}
	return conn
}

func (t *tool) inSession(ctx context.Context, attach func(context.Context, *session) (*bootstrap.Connector, error), use func(*session) error) error {
	s, err := t.newSession(ctx)
	if err != nil {
		return err
	}
	err = t.withStatusLine(ctx, "Logging in", func(ctx context.Context) (err error) {
		s.Connector, err = attach(ctx, s)
		return err
	})
	if err != nil {
		return err
	}
	err = use(s)
	closeErr := t.withStatusLine(context.WithoutCancel(ctx), "Removing the Bastion", s.Close) // also after Ctrl-C
	if code, ok := errors.AsType[remoteExitError](err); ok && closeErr != nil {
		return fmt.Errorf("the command ended with %s, and then: %w", code.Error(), closeErr)
	}
	return errors.Join(err, closeErr)
}

// newSession returns a session for the machines that exist, not yet logged in.
func (t *tool) newSession(ctx context.Context) (*session, error) {
	s, err := t.knownMachines(ctx)
	if err != nil {
		return nil, err
	}
	s.config.Timeouts.Login = t.loginTimeout
	if err := t.applyLogin(ctx, &s.config); err != nil {
		return nil, err
	}
	if err := s.deployed.Complete(&s.config); err != nil {
		return nil, fmt.Errorf("%w: name a key with --ssh-key or --ssh-agent", err)
	}
	return s, nil
}

// findMachine resolves a MACHINE argument: a name, a unique part of one, or nothing.
func (s *session) findMachine(ctx context.Context, machines []bootstrap.Machine, arg string) (bootstrap.Machine, error) {
	if len(machines) == 0 {
		return bootstrap.Machine{}, errors.New("no machine has an address yet: see gardenboot status")
	}
	if arg != "" {
		return bootstrap.FindMachine(machines, arg)
	}
	m, err := s.deployed.FirstMachine(ctx, machines)
	if errors.Is(err, bootstrap.ErrUnknownMachine) {
		var known strings.Builder
		for _, m := range machines {
			known.WriteString("\n  " + m.Name)
		}
		err = fmt.Errorf("%w\nName one of these:%s", err, &known)
	}
	return m, err
}

// completeMachine offers the Worker's machines for the first argument.
func (t *tool) completeMachine(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	var names []cobra.Completion
	if len(args) == 0 {
		if _, c, err := t.deployed(ctx); err == nil {
			machines, _ := bootstrap.ListMachines(ctx, c) // a completion has no place for an error
			for _, m := range machines {
				names = append(names, m.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
