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
)

// findMachine resolves a MACHINE argument, which may be empty.
func findMachine(ctx context.Context, c bootstrap.Config, machines []bootstrap.Machine, arg string) (bootstrap.Machine, error) {
	if len(machines) == 0 {
		return bootstrap.Machine{}, errors.New("no machine has an address yet: see gardenboot status")
	}
	if arg == "" {
		record, err := findRecord(ctx, c)
		if err != nil || record.Machine == "" {
			return machines[0], err
		}
		arg = record.Machine
	}
	if i := slices.IndexFunc(machines, func(m bootstrap.Machine) bool { return m.Name == arg }); i >= 0 {
		return machines[i], nil
	}
	if i, err := strconv.Atoi(arg); err == nil && i >= 0 && i < len(machines) {
		return machines[i], nil
	}
	var known strings.Builder
	for i, m := range machines {
		fmt.Fprintf(&known, "\n  %d  %s", i, m.Name)
	}
	return bootstrap.Machine{}, fmt.Errorf("%w: %q; name one of these, or its number:%s", bootstrap.ErrUnknownMachine, arg, &known)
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
