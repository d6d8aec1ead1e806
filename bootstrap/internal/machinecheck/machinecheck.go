// Package machinecheck gives the handover's checks of a machine a command line
// that bootstraptest's fake machines know. They pass these without being
// scripted, so a new check breaks no installer's unit test.
package machinecheck

// marker is the script's $0.
const marker = "gardenboot-check"

// Args returns the arguments of sh for a check. The script gets the check's
// name as $1 and args from $2. It fails by its exit code, with the reason on stderr.
func Args(name, script string, args ...string) []string {
	return append([]string{"-c", script, marker, name}, args...)
}

// Name returns the name of the check that a command line runs, or "".
func Name(command []string) string {
	if len(command) < 5 || command[3] != marker {
		return ""
	}
	return command[4]
}
