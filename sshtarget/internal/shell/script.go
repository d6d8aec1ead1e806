package shell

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
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
)

// script is a [remote.Script] that runs in a session.
type script struct {
	*link.Session
	token string // marks the end of the greeting
	sudo  bool

	stdout     *bufio.Reader
	sent       chan struct{} // closed once startErr is set and standard input is free
	startErr   error
	greeting   tail // what the login's start-up files and the set-up calls print
	stderrDone chan struct{}
}

// start runs a script in the session, and copies its standard error to stderr
// until that fails. If one of the calls in setup fails, the script counts as not
// started, and has no exit status.
func (m Machine) start(session *link.Session, stderr io.Writer, library remote.Library, setup []remote.Call, calls ...remote.Call) *script {
	s := &script{
		Session: session, token: rand.Text(), sudo: m.Sudo,
		stdout: bufio.NewReader(session), sent: make(chan struct{}), stderrDone: make(chan struct{}),
	}
	go s.send(remote.Script{Library: library, Sudo: m.Sudo, Calls: slices.Concat(setup, []remote.Call{remote.Hello(s.token)}, calls)})
	go func() {
		defer close(s.stderrDone)
		r := bufio.NewReader(s.Stderr())
		if text, err := remote.SkipToHello(r, s.token, &s.greeting); err == nil {
			copyUnpadded(stderr, r, remote.ParseMark(text))
		}
		_, _ = io.Copy(io.Discard, r) // unread, it would use up the window that stdout shares
	}()
	return s
}

func (s *script) send(source remote.Script) {
	defer close(s.sent)
	source.Short = s.Link.IsDropbear()
	command, input, err := source.Encode()
	if err != nil {
		s.startErr = fmt.Errorf("an argument or path is invalid: %w", err)
	} else {
		s.startErr = s.Exec(command)
	}
	if s.startErr != nil {
		_ = s.Close()
		return
	}
	_, _ = io.WriteString(s, input) // if this fails, the exit status says why
}

// awaitStart skips the greeting on standard output, and returns the script's process.
func (s *script) awaitStart() (remote.Process, error) {
	text, err := remote.SkipToHello(s.stdout, s.token, &s.greeting)
	if err == nil {
		return remote.ParseHello(text)
	}
	<-s.sent
	if s.startErr != nil {
		return remote.Process{}, s.startErr
	}
	err = s.Wait()
	if _, exited := errors.AsType[*link.ExitError](err); err != nil && !exited {
		return remote.Process{}, err
	}
	<-s.stderrDone
	return remote.Process{}, &startError{said: link.LastWords(s.greeting.bytes()), sudo: s.sudo}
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
