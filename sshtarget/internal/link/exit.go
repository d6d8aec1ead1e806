package link

import (
	"bytes"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// ExitError says how a session's process has ended. See sshtarget.ExitError.
type ExitError struct {
	Code   int
	Signal string
	Stderr []byte
}

func (e *ExitError) Error() string {
	text := fmt.Sprintf("exit status %d", e.Code)
	if e.Signal != "" {
		text = "ended by signal " + safetext.LineWith(e.Signal, ' ')
	}
	if said := LastWords(e.Stderr); said != "" {
		text += ": " + said
	}
	return text
}

// parseExit reads an exit-status or exit-signal request. It returns nil for any
// other.
func parseExit(request *ssh.Request) *ExitError {
	var status struct{ Code uint32 }
	if request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &status) == nil {
		return &ExitError{Code: int(status.Code)}
	}
	var signal struct {
		Name string
		Rest []byte `ssh:"rest"`
	}
	if request.Type != "exit-signal" || ssh.Unmarshal(request.Payload, &signal) != nil {
		return nil
	}
	exit := &ExitError{Code: 255, Signal: signal.Name}
	if number := SignalNumber(ssh.Signal(signal.Name)); number != 0 {
		exit.Code = 128 + number
	}
	return exit
}

// SignalNumber is the number on Linux, or 0 for a signal that SSH does not name.
func SignalNumber(signal ssh.Signal) int {
	return map[ssh.Signal]int{
		ssh.SIGHUP: 1, ssh.SIGINT: 2, ssh.SIGQUIT: 3, ssh.SIGILL: 4, ssh.SIGABRT: 6, ssh.SIGFPE: 8, ssh.SIGKILL: 9,
		ssh.SIGUSR1: 10, ssh.SIGSEGV: 11, ssh.SIGUSR2: 12, ssh.SIGPIPE: 13, ssh.SIGALRM: 14, ssh.SIGTERM: 15,
	}[signal]
}

// LastWords makes the end of a machine's output fit into one line of an error.
func LastWords(output []byte) string {
	const maxLastWords = 600
	output = bytes.TrimSpace(output)
	cut := ""
	if len(output) > maxLastWords {
		cut, output = "...", output[len(output)-maxLastWords:]
	}
	lines := strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' || r == '\r' })
	return cut + safetext.LineWith(strings.Join(lines, "; "), ' ')
}
