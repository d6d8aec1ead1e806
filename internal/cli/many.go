package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// manyFlags are those of a command that can serve several machines.
type manyFlags struct {
	all, serial, keepGoing bool
	parallel               int
	waitFor                string
	timeout, waitTimeout   time.Duration
}

// addRollFlags adds the flags that exec, cp and reboot share.
func (t *tool) addRollFlags(cmd *cobra.Command, f *manyFlags) {
	flags := cmd.Flags()
	flags.BoolVar(&f.all, "all", false, "work on every machine; --pool narrows it")
	flags.IntVar(&f.parallel, "parallel", 0, "work on this `number` of machines at a time, and stop when any machine is down or has failed")
	flags.BoolVar(&f.keepGoing, "keep-going", false, "go on although another machine is down or has failed, which can cost a quorum")
	flags.StringVar(&f.waitFor, "wait-for", "", "shell `script` that must succeed on a machine before the next one's turn; it is tried every 2s")
	t.addOutputFlag(cmd)
	// An empty variable in a user's script must not turn a safeguard off.
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case flags.Changed("parallel") && f.parallel < 1:
			return errors.New("--parallel must be 1 or more")
		case flags.Changed("wait-for") && strings.TrimSpace(f.waitFor) == "":
			return errors.New("--wait-for is empty: give it a script, or leave it out")
		case flags.Changed("wait-timeout") && f.waitFor == "":
			return errors.New("--wait-timeout goes with --wait-for")
		case f.timeout < 0 || f.waitTimeout < 0:
			return errors.New("a timeout must not be negative")
		}
		return nil
	}
}

// addManyFlags adds the flags of exec and cp.
func (t *tool) addManyFlags(cmd *cobra.Command, f *manyFlags) {
	t.addRollFlags(cmd, f)
	flags := cmd.Flags()
	flags.BoolVar(&f.serial, "serial", false, "the same as --parallel 1; --wait-for implies it")
	flags.DurationVar(&f.timeout, "timeout", 0, "how long each machine has for the login, and then for the work (default: 30s for a login to one of several, and no limit for the work)")
	flags.DurationVar(&f.waitTimeout, "wait-timeout", 10*time.Minute, "how long each machine has to pass --wait-for")
	cmd.MarkFlagsMutuallyExclusive("serial", "parallel")
}

// several reports whether a MACHINE argument and the flags ask for the treatment of
// several machines, with a result for each. That can be asked for a list of one.
func (f manyFlags) several(machines string) bool {
	return f.all || strings.Contains(machines, ",") || f.serial || f.parallel > 0 || f.waitFor != ""
}

// eachOptions turns a MACHINE argument, which may be a list, and the flags into the library's options.
func (t *tool) eachOptions(f manyFlags, machines string) ([]bootstrap.EachOption, error) {
	options := []bootstrap.EachOption{bootstrap.AtOnce(f.parallel), bootstrap.WaitTimeout(f.waitTimeout)}
	switch {
	case f.all && machines != "":
		return nil, fmt.Errorf("both --all and the machine %q are given: leave one out", machines)
	case !f.all && machines == "":
		return nil, errors.New("name the machines, as in a,b, or add --all")
	case !f.all:
		options = append(options, bootstrap.Only(strings.Split(machines, ",")...))
	}
	if f.serial {
		options = append(options, bootstrap.AtOnce(1))
	}
	if f.keepGoing {
		options = append(options, bootstrap.KeepGoing())
	}
	if f.waitFor != "" {
		options = append(options, bootstrap.WaitFor(func(ctx context.Context, _ bootstrap.Machine, conn *sshtarget.Conn) error {
			return t.asUser(conn).Shell(f.waitFor).Run(ctx)
		}))
	}
	return options, nil
}

// machineWork is what exec or cp does on one machine.
type machineWork func(context.Context, *sshtarget.Conn, *machineOutput) error

// within applies --timeout.
func (work machineWork) within(timeout time.Duration) machineWork {
	return func(ctx context.Context, conn *sshtarget.Conn, out *machineOutput) error {
		return within(ctx, timeout, func(ctx context.Context) error { return work(ctx, conn, out) })
	}
}

// onChosen does the work on the machines that a MACHINE argument and the flags choose.
// failureCode is the command's exit code for a failure that is not a remote program's.
func (t *tool) onChosen(ctx context.Context, f manyFlags, machines string, failureCode int, work machineWork) error {
	t.loginTimeout, work = f.timeout, work.within(f.timeout)
	if !f.several(machines) {
		return t.onOne(ctx, machines, func(_ *session, conn *sshtarget.Conn) error {
			return work(ctx, conn, &machineOutput{stdout: t.stdout, stderr: t.stderr})
		})
	}
	options, err := t.eachOptions(f, machines)
	if err != nil {
		return err
	}
	s, err := t.newSession(ctx)
	if err != nil {
		return err
	}
	ctx, erase := t.statusLine(ctx, "Logging in")
	report := t.newRollReport()
	err = bootstrap.Each(ctx, s.config, func(ctx context.Context, m bootstrap.Machine, conn *sshtarget.Conn) error {
		erase()
		out := report.outputOf(m.Name)
		err := errors.Join(work(ctx, t.asUser(conn), out), out.flush())
		if err == nil && f.waitFor != "" {
			t.notify("Waiting for the check on " + m.Name)
		}
		return err
	}, append(options, bootstrap.Results(&report.results))...)
	erase()
	return report.finish(ctx, err, failureCode, false)
}
