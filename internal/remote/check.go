package remote

// This file builds the command lines with which the handover checks a
// machine. The fake machines of bootstraptest recognise them and let them pass by
// default, so a new check does not break the unit tests of programs that use this
// library.

// marker is the script's $0.
const marker = "gardenboot-check"

// CheckArgs returns the arguments of sh for a check. The script gets the check's
// name as $1 and args from $2. It fails by its exit code, with the reason on stderr.
func CheckArgs(name, script string, args ...string) []string {
	return append([]string{"-c", script, marker, name}, args...)
}

// CheckName returns the name of the check that a command line runs, or "".
func CheckName(command []string) string {
	if len(command) < 5 || command[3] != marker {
		return ""
	}
	return command[4]
}
