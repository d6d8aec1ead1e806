package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// session is a login to machines that exist.
type session struct {
	*bootstrap.Connector
	config bootstrap.Config
	key    []byte // if it came from the bootstrap cluster
}

// attached logs in, calls use and hangs up. It shares a Bastion that is there,
// and removes only one that it made.
func (t *tool) attached(ctx context.Context, use func(*session) error) error {
	config, err := t.knownMachines(ctx)
	if err != nil {
		return err
	}
	s := &session{config: config}
	if err := t.applyLogin(ctx, &s.config); err != nil {
		return err
	}
	if len(s.config.SSH.Signers) == 0 {
		if err := s.takeClusterKey(ctx); err != nil {
			return fmt.Errorf("%w: name a key with --ssh-key or --ssh-agent", err)
		}
	}
	s.config.Observer = t.quietObserver()
	if s.Connector, err = bootstrap.Attach(ctx, s.config); err != nil {
		return err
	}
	err = use(s)
	closeErr := t.hangUp(ctx, s.config, s.Connector)
	if code, ok := errors.AsType[remoteExit](err); ok && closeErr != nil {
		return fmt.Errorf("the command ended with %s, and then: %w", code.Error(), closeErr)
	}
	return errors.Join(err, closeErr)
}

func (s *session) takeClusterKey(ctx context.Context) (err error) {
	if s.config.Worker == nil {
		return errors.New("self-managed machines have no key in a cluster")
	}
	if s.key, err = handover.SSHKey(ctx, s.config.Client, s.config.Worker.Namespace); err != nil {
		return err
	}
	signer, err := sshtarget.ParseKey(s.key, nil)
	s.config.SSH.Signers = []ssh.Signer{signer}
	return err
}

// hangUp waits for the Bastion's removal, also after Ctrl-C.
func (t *tool) hangUp(ctx context.Context, c bootstrap.Config, conn *bootstrap.Connector) error {
	ctx = context.WithoutCancel(ctx)
	if c.Bastion == nil || c.Bastion.Keep {
		return conn.Close(ctx)
	}
	return step(ctx, c.Observer, "Release the Bastion", conn.Close)
}

// machine resolves a MACHINE argument, which may be empty.
func (s *session) machine(ctx context.Context, arg string) (string, error) {
	machines := s.Machines()
	if arg == "" {
		record, err := findRecord(ctx, s.config)
		return cmp.Or(record.Machine, machines[0].Name), err
	}
	named := slices.ContainsFunc(machines, func(m bootstrap.Machine) bool { return m.Name == arg })
	if number, err := strconv.Atoi(arg); !named && err == nil && number >= 0 && number < len(machines) {
		return machines[number].Name, nil
	}
	return arg, nil
}

func (s *session) connect(ctx context.Context, arg string, sudo bool) (*sshtarget.Conn, error) {
	name, err := s.machine(ctx, arg)
	if err != nil {
		return nil, err
	}
	conn, err := s.Connect(ctx, name)
	if err != nil || !sudo {
		return conn, err
	}
	return conn.Sudo(), nil
}

// completeMachine offers the Worker's machines for the first argument.
func (t *tool) completeMachine(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	var names []cobra.Completion
	if len(args) == 0 {
		if c, err := t.deployed(ctx); err == nil {
			machines, _ := bootstrap.ListMachines(ctx, c) // a completion has no place for an error
			for _, m := range machines {
				names = append(names, m.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// splitAtDash returns the MACHINE before "--", and the command after it.
func splitAtDash(cmd *cobra.Command, args []string) (machine string, command []string, err error) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args, command = args[:dash], args[dash:]
	}
	if len(args) > 1 {
		return "", nil, fmt.Errorf("%q is more than one machine: put -- before the command", args)
	}
	return strings.Join(args, ""), command, nil
}
