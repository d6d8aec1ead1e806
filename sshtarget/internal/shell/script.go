package shell

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/internal/safetext"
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
	greeting   safetext.Tail // what the login's start-up files and the set-up calls print
	stderrDone chan struct{}
	heardHello bool // on standard error; valid once stderrDone is closed
}

// start runs a script in the session, and copies its standard error to stderr
// until that fails. If one of the calls in setup fails, the script counts as not
// started, and has no exit status.
func (m Machine) start(session *link.Session, stderr io.Writer, library remote.Library, setup []remote.Call, calls ...remote.Call) *script {
	s := &script{
		Session: session, token: rand.Text(), sudo: m.Sudo,
		stdout: bufio.NewReader(session), sent: make(chan struct{}), stderrDone: make(chan struct{}),
	}
	s.InLogin.Store(true)
	go s.send(remote.Script{Library: library, Sudo: m.Sudo, Calls: slices.Concat(setup, []remote.Call{remote.Hello(s.token)}, calls)})
	go func() {
		defer close(s.stderrDone)
		r := bufio.NewReader(s.Stderr())
		if text, err := remote.SkipToHello(r, s.token, &s.greeting); err == nil {
			s.heardHello = true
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

// awaitStart skips what the user's start-up files print on standard output, and
// returns the script's process. Of its errors, only a [*startError] means that
// the script has certainly not started.
func (s *script) awaitStart() (remote.Process, error) {
	text, err := remote.SkipToHello(s.stdout, s.token, &s.greeting)
	s.InLogin.Store(false)
	if err == nil {
		return remote.ParseHello(text)
	}
	<-s.sent
	if s.startErr != nil {
		return remote.Process{}, s.startErr
	}
	err = s.Wait()
	exit, exited := errors.AsType[*link.ExitError](err)
	if err != nil && !exited {
		return remote.Process{}, err
	}
	<-s.stderrDone
	// The exit status can arrive before the output, and a lost link looks like
	// the end of the output. So make sure that the link is still up.
	if err := s.Link.Check(); err != nil {
		return remote.Process{}, err
	}
	switch said := link.LastWords(s.greeting.Bytes()); {
	case s.heardHello:
		err = errors.New("it may have run, but its output did not arrive: do the login's start-up files redirect it?")
	case exited && exit.Signal != "": // a sudo that logs output loses what it has buffered
		err = fmt.Errorf("it may have run, but no output arrived before the login %s", exit.Error())
	case said == "":
		err = errors.New("the login ended without a message, so it is unknown whether anything ran (has it a shell, and no forced command?)")
	default:
		err = &startError{said: said, sudo: s.sudo}
	}
	return remote.Process{}, err
}

// startError says that a session ended before its script had started.
type startError struct {
	said string
	sudo bool
}

func (e *startError) Error() string {
	said := e.said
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
