package sshtarget

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/crypto/ssh"
)

const (
	maxTail      = 32 << 10
	maxLastWords = 600

	// minSecret keeps values such as "1" or "info" from being masked in messages.
	minSecret = 5
)

// ExitError is the end of a remote process with a failure. It is returned as
// *ExitError, wrapped with the names of the machine and the program.
type ExitError struct {
	// Code is the exit code. After a signal it is 128 plus the signal's number,
	// as in a shell, or 255 if the server does not say which.
	Code int
	// Signal names the signal that ended the process, such as "KILL"; empty if
	// it exited by itself. For one that package ssh has no constant for, OpenSSH
	// says "SIG@openssh.com". It is always empty for a [Job], whose Code tells.
	Signal string
	// Stderr is the last 32 KiB of standard error, whether or not [Cmd.Stderr]
	// was set. Values of [Cmd.Env] that are five bytes or longer are masked.
	Stderr []byte
}

// Error gives the exit status and the last words on standard error.
func (e *ExitError) Error() string {
	text := fmt.Sprintf("exit status %d", e.Code)
	if e.Signal != "" {
		text = "ended by signal " + printable(e.Signal)
	}
	if said := lastWords(e.Stderr); said != "" {
		text += ": " + said
	}
	return text
}

// parseExit returns nil for a request that is no exit status.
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
	if number := signalNumber(ssh.Signal(signal.Name)); number != 0 {
		exit.Code = 128 + number
	}
	return exit
}

// signalNumber is the number on Linux, or 0 for a signal that SSH does not name.
func signalNumber(signal ssh.Signal) int {
	return map[ssh.Signal]int{
		ssh.SIGHUP: 1, ssh.SIGINT: 2, ssh.SIGQUIT: 3, ssh.SIGILL: 4, ssh.SIGABRT: 6, ssh.SIGFPE: 8, ssh.SIGKILL: 9,
		ssh.SIGUSR1: 10, ssh.SIGSEGV: 11, ssh.SIGUSR2: 12, ssh.SIGPIPE: 13, ssh.SIGALRM: 14, ssh.SIGTERM: 15,
	}[signal]
}

// lastWords makes the end of a machine's output fit into one line of an error.
func lastWords(output []byte) string {
	output = bytes.TrimSpace(output)
	cut := ""
	if len(output) > maxLastWords {
		cut, output = "...", output[len(output)-maxLastWords:]
	}
	lines := strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' || r == '\r' })
	return cut + printable(strings.Join(lines, "; "))
}

// printable keeps a machine's text from steering the user's terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// maskValues hides the values of env, line by line, since output may have been
// cut or indented.
func maskValues(output []byte, env []string) []byte {
	hidden := make([]bool, len(output))
	for _, variable := range env {
		_, value, _ := strings.Cut(variable, "=")
		for line := range bytes.Lines([]byte(value)) {
			line = bytes.TrimSpace(line)
			for at := 0; len(line) >= minSecret; at++ {
				found := bytes.Index(output[at:], line)
				if found < 0 {
					break
				}
				at += found
				for i := range line {
					hidden[at+i] = true
				}
			}
		}
	}
	var masked []byte
	for i, c := range output {
		if !hidden[i] {
			masked = append(masked, c)
		} else if i == 0 || !hidden[i-1] {
			masked = append(masked, "***"...)
		}
	}
	return masked
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	if len(t.data) > 2*maxTail {
		t.data = t.data[:copy(t.data, t.data[len(t.data)-maxTail:])]
	}
	return len(p), nil
}

func (t *tail) bytes() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return bytes.Clone(t.data[max(0, len(t.data)-maxTail):])
}
