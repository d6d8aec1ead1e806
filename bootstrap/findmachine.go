package bootstrap

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	number      = regexp.MustCompile(`^[+-]?[0-9]+$`)
	endsInDigit = regexp.MustCompile(`[0-9]$`)
)

// FindMachine returns the machine that has this name or, failing that, the only one
// whose name contains it. Otherwise the error is [ErrUnknownMachine], and lists the
// names to choose from.
//
// Two rules keep a name from passing to another machine when its own is deleted. A
// bare number is never taken for a position or for a part of a name. And a part must
// not end inside a number, so "metal-1" does not find "metal-10".
func FindMachine(machines []Machine, name string) (Machine, error) {
	if i := slices.Index(machineNames(machines), name); i >= 0 {
		return machines[i], nil
	}
	pattern := regexp.QuoteMeta(strings.ToValidUTF8(name, "?"))
	if endsInDigit.MatchString(name) {
		pattern += `([^0-9]|$)`
	}
	part := regexp.MustCompile(pattern)
	matches := slices.DeleteFunc(slices.Clone(machines), func(m Machine) bool { return !part.MatchString(m.Name) })

	problem := fmt.Sprintf("%q", name)
	switch {
	case len(machines) == 0:
		return Machine{}, fmt.Errorf("%w: %s, and no machine has an address yet", ErrUnknownMachine, problem)
	case number.MatchString(name):
		problem += " is a number, which would mean another machine after a deletion"
	case name == "", len(matches) == 0:
	case len(matches) == 1:
		return matches[0], nil
	default:
		problem, machines = problem+" is a part of several names", matches
	}
	return Machine{}, fmt.Errorf("%w: %s\nName one of these, or a unique part of its name:\n  %s",
		ErrUnknownMachine, problem, strings.Join(machineNames(machines), "\n  "))
}
