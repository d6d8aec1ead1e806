package handover

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gardenboot/gardenboot/bootstrap/internal/machinecheck"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// check is something that init needs of the machine.
type check struct {
	name, remedy string
	run          func(context.Context, *sshtarget.Conn) error
}

// scriptCheck passes if script succeeds. Its arguments start at $2.
func scriptCheck(name, remedy, script string, args ...string) check {
	return check{name: name, remedy: remedy, run: func(ctx context.Context, root *sshtarget.Conn) error {
		err := root.Command("sh", machinecheck.Args(name, script, args...)...).Run(ctx)
		if exit, ok := errors.AsType[*sshtarget.ExitError](err); ok {
			return fmt.Errorf("%q", bytes.TrimSpace(exit.Stderr))
		}
		return err
	}}
}

func (s *Steps) checks(machine string) []check {
	if !s.config.runsGardenadm() {
		return nil
	}
	return []check{
		scriptCheck("init-program", "upload it with Init.Binary, or install it in Init.Before or the user data",
			`command -v "$2" >/dev/null || { echo "$2 is not installed" >&2; exit 1; }`, s.config.Init.Command[0]),
		scriptCheck("containerd", "use an image that runs containerd, or start it in Init.Before or the user data",
			`ctr version >/dev/null`),
		// Without the file, init names the node agent after the host, which need not
		// be the Machine's name. User data of the caller's may not have written it.
		scriptCheck("machine-name", "let the user data write <<MACHINE_NAME>> to that file",
			`[ -s "$2" ] || { mkdir -p "${2%/*}" && printf %s "$3" >"$2"; }`, "/var/lib/gardener-node-agent/machine-name", machine),
	}
}

// checkMachine runs all checks at once, and reports every failure.
func (s *Steps) checkMachine(ctx context.Context, root *sshtarget.Conn) error {
	checks := s.checks(root.Name())
	failures := make([]error, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() {
			if err := check.run(ctx, root); err != nil {
				failures[i] = fmt.Errorf("the check %s failed on %s: %w; %s", check.name, root.Name(), err, check.remedy)
			}
		})
	}
	running.Wait()
	return errors.Join(failures...)
}
