package handover

import (
	"path"
	"regexp"
	"strings"
)

var (
	// changesPath matches the start of a command line after which PATH may be another:
	// it has a command of its own, sets PATH, or starts a login shell.
	changesPath = regexp.MustCompile(`[;&|\n]|PATH=| (-[a-z]*l[a-z]*|-i|--login) `)
	// endsInExpansion matches text that ends in the first half of a path, such as
	// "$HOME" or $(pwd).
	endsInExpansion = regexp.MustCompile("[\\w})][\"'`)]$")
	// endsInCd matches text whose last command changes to an absolute directory.
	endsInCd = regexp.MustCompile(`\bcd +(/[\w./-]*) *(?:&&|;|\n)\s*(?:exec +)?$`)
)

// findableGardenadm returns gardenadm as a check can find it before init runs. It
// returns "" if the command line names no gardenadm, or if only running the line
// would show which file is meant, as in "cd /opt/bin && ./gardenadm init".
func (i Init) findableGardenadm() string {
	program, command := i.namedGardenadm(), i.command()
	if program == "" || program == command[0] {
		return program
	}
	before, after, _ := strings.Cut(strings.Join(command, " "), program)
	switch {
	case !strings.Contains(program, "/"):
		if changesPath.MatchString(before) {
			return ""
		}
	case !path.IsAbs(program), strings.ContainsAny(program, "$*?["), endsInExpansion.MatchString(before):
		return ""
	}
	// A line that names the file twice may install it first.
	if i.Binary == "" && strings.Contains(after, program) {
		return ""
	}
	return program
}

// likelyGardenadm returns the best guess at the gardenadm that the command line runs.
// The file may not exist before the line has run.
func (i Init) likelyGardenadm() string {
	program := i.namedGardenadm()
	before, _, _ := strings.Cut(strings.Join(i.command(), " "), program)
	if cd := endsInCd.FindStringSubmatch(before); cd != nil && strings.Contains(program, "/") && !path.IsAbs(program) {
		return path.Join(cd[1], program)
	}
	return program
}
