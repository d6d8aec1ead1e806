package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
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

// manyFlags are those of a command that can serve one machine or all.
type manyFlags struct {
	all, serial bool
	timeout     time.Duration
}

func (f *manyFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.all, "all", false, "serve every machine that answers, and report the rest; --pool narrows it")
	cmd.Flags().BoolVar(&f.serial, "serial", false, "with --all, serve one machine after the other")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 0, "how long each machine has for the login, and then for the work (default: 30s for a login with --all, and no limit for the work)")
}

// onChosen calls use for a MACHINE argument or, with --all, for each machine that answers.
func (t *tool) onChosen(ctx context.Context, f manyFlags, machine string, use func(context.Context, *sshtarget.Conn) error) error {
	switch {
	case f.all && machine != "":
		return fmt.Errorf("both --all and the machine %q are given: leave one out", machine)
	case f.serial && !f.all:
		return errors.New("--serial goes with --all")
	case f.timeout < 0:
		return errors.New("--timeout is negative")
	}
	t.loginTimeout = f.timeout
	bounded := func(ctx context.Context, conn *sshtarget.Conn) error {
		if f.timeout == 0 {
			return use(ctx, conn)
		}
		ctx, cancel := context.WithTimeout(ctx, f.timeout)
		defer cancel()
		err := use(ctx, conn)
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("--timeout %s has passed: %w", f.timeout, err)
		}
		return err
	}
	if !f.all {
		return t.onOne(ctx, machine, func(_ *session, conn *sshtarget.Conn) error { return bounded(ctx, conn) })
	}
	s, err := t.newSession(ctx)
	if err != nil {
		return err
	}
	limit := 0
	if f.serial {
		limit = 1
	}
	ctx, erase := t.statusLine(ctx, "Logging in")
	defer erase()
	return bootstrap.Each(ctx, s.config, limit, func(ctx context.Context, _ bootstrap.Machine, conn *sshtarget.Conn) error {
		erase()
		return bounded(ctx, t.asUser(conn))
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

// findMachine resolves a MACHINE argument: a name, a number from status, or nothing.
func (s *session) findMachine(ctx context.Context, machines []bootstrap.Machine, arg string) (bootstrap.Machine, error) {
	if len(machines) == 0 {
		return bootstrap.Machine{}, errors.New("no machine has an address yet: see gardenboot status")
	}
	if arg == "" {
		m, err := s.deployed.FirstMachine(ctx, machines)
		if errors.Is(err, bootstrap.ErrUnknownMachine) {
			err = withChoices(err, machines)
		}
		return m, err
	}
	if i := slices.IndexFunc(machines, func(m bootstrap.Machine) bool { return m.Name == arg }); i >= 0 {
		return machines[i], nil
	}
	if i, err := strconv.Atoi(arg); err == nil && i >= 0 && i < len(machines) {
		return machines[i], nil
	}
	return bootstrap.Machine{}, withChoices(fmt.Errorf("%w: %q", bootstrap.ErrUnknownMachine, arg), machines)
}

// withChoices adds to err the machines that the user can name.
func withChoices(err error, machines []bootstrap.Machine) error {
	var known strings.Builder
	for i, m := range machines {
		fmt.Fprintf(&known, "\n  %d  %s", i, m.Name)
	}
	return fmt.Errorf("%w; name one of these, or its number:%s", err, &known)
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
