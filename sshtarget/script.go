package sshtarget

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gardenboot/gardenboot/internal/remote"
)

// script is a [remote.Script] that is ready to run in one session.
type script struct {
	command, input string
	token          string // marks the end of the login's greeting
	sudo           bool

	*session
	stdout     *bufio.Reader
	sent       chan struct{} // closed once standard input is free for the caller
	refusal    <-chan error
	greeting   tail
	stderr     tail
	stderrDone chan struct{}
}

// newScript encodes the calls. A failure in setup is one to start, not an exit
// status.
func newScript(library remote.Library, sudo bool, setup []remote.Call, calls ...remote.Call) (*script, error) {
	token := rand.Text()
	return encodeScript(token, remote.Script{
		Library: library,
		Sudo:    sudo,
		Calls:   slices.Concat(setup, []remote.Call{remote.Do("hello", token)}, calls),
	})
}

func encodeScript(token string, source remote.Script) (*script, error) {
	command, input, err := source.Encode()
	if err != nil {
		return nil, err
	}
	return &script{command: command, input: input, token: token, sudo: source.Sudo}, nil
}

// start runs the script in the session, and copies its standard error to
// stderr until that fails.
func (s *script) start(in *session, stderr io.Writer) {
	s.session, s.stdout = in, bufio.NewReader(in)
	s.sent, s.stderrDone = make(chan struct{}), make(chan struct{})
	refusal := make(chan error, 1)
	s.refusal = refusal
	go func() {
		defer close(s.sent)
		if err := s.request("exec", sshString(s.command)); err != nil {
			refusal <- err
			_ = s.Close()
			return
		}
		_, _ = io.WriteString(s, s.input) // if this fails, the exit status says why
	}()
	go func() {
		defer close(s.stderrDone)
		r := bufio.NewReader(s.Stderr())
		if _, err := remote.SkipToHello(r, s.token, &s.greeting); err == nil {
			_, _ = io.Copy(io.MultiWriter(&s.stderr, stderr), r)
		}
		_, _ = io.Copy(io.Discard, r) // unread, it would use up the window that stdout shares
	}()
}

// hello reads standard output up to the script's own.
func (s *script) hello() (remote.Process, error) {
	text, err := remote.SkipToHello(s.stdout, s.token, &s.greeting)
	if err == nil {
		return remote.ParseHello(text)
	}
	<-s.sent
	select {
	case err := <-s.refusal:
		return remote.Process{}, err
	default:
	}
	err = s.result()
	if _, exited := errors.AsType[*ExitError](err); err != nil && !exited {
		return remote.Process{}, err
	}
	<-s.stderrDone
	return remote.Process{}, &startError{said: lastWords(s.greeting.bytes()), sudo: s.sudo}
}

// startError is the end of a session before its script had started.
type startError struct {
	said string
	sudo bool
}

func (e *startError) Error() string {
	said := cmp.Or(e.said, "the login ended without a message (has it a shell, and no forced command?)")
	if !e.sudo || !strings.Contains(said, "sudo") {
		return "not started: " + said
	}
	hint := "allow the user to run sh as root with NOPASSWD in sudoers"
	switch {
	case strings.Contains(said, "password"):
		hint = "sudo wants a password; " + hint
	case strings.Contains(said, "tty"):
		hint = "sudo wants a terminal; turn requiretty off in sudoers"
	case strings.Contains(said, "not found"):
		hint = "sudo is missing; install it"
	}
	return fmt.Sprintf("not started: %s (%s, or log in as root)", said, hint)
}
