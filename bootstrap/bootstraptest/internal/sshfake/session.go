package sshfake

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/internal/remote"
)

func (m *Machine) serveSession(channel ssh.Channel, requests <-chan *ssh.Request) {
	hungUp := make(chan struct{})
	defer close(hungUp)
	defer channel.Close()
	started := false
	for request := range requests {
		var exec struct{ Command string }
		ok := request.Type == "exec" && !started && ssh.Unmarshal(request.Payload, &exec) == nil
		if !ok {
			m.hooks.Unknown(fmt.Errorf("a fake machine has no terminal or shell, and cannot serve the SSH request %q", request.Type))
		}
		_ = request.Reply(ok, nil)
		if ok {
			started = true
			p := m.start(exec.Command, streams{bufio.NewReader(channel), channel, channel.Stderr(), hungUp})
			m.routines.Go(func() { reportExit(channel, p) })
		}
	}
}

func reportExit(channel ssh.Channel, p *process) {
	defer channel.Close()
	if <-p.ended; p.killer == "" {
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(p.code)}))
		return
	}
	_, _ = channel.SendRequest("exit-signal", false, ssh.Marshal(struct {
		Signal            string
		Core              bool
		Message, Language string
	}{Signal: string(p.killer)}))
}

type streams struct {
	stdin          *bufio.Reader
	stdout, stderr io.Writer
	hungUp         <-chan struct{}
}

// shell is the state of one running script.
type shell struct {
	streams
	view
	machine *Machine
	process *process
	sudo    bool
	env     []string

	job jobKey

	missing    bool // the directory that "enter" was given
	withOwners bool
	stage      string
	stages     []string
	abandoned  []string
}

// exit ends a script with a status, and without a message.
type exit int

func (e exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// errUnknown marks what this package would have to learn.
var errUnknown = errors.New("a fake machine cannot play this")

// start runs the command of an exec request.
func (m *Machine) start(command string, s streams) *process {
	script, err := remote.ParseCommand(command)
	user := m.user
	if script.Sudo {
		user = root
	}
	sh := &shell{streams: s, view: view{m.Disk, user, home(m.user)}, machine: m, process: m.spawn(user), sudo: script.Sudo}
	m.routines.Go(func() {
		sh.process.run(func() int {
			if err != nil {
				return sh.status(fmt.Errorf("%w: the command %.200q did not come from sshtarget", errUnknown, command))
			}
			defer sh.removeStages()
			return sh.status(sh.interpret(script))
		})
	})
	return sh.process
}

func (sh *shell) status(err error) int {
	if code, ok := errors.AsType[exit](err); ok || err == nil {
		return int(code)
	}
	if errors.Is(err, errUnknown) {
		sh.machine.hooks.Unknown(err)
	}
	_, _ = fmt.Fprintln(sh.stderr, err)
	return 1
}

// interpret makes the script's own calls, and then those on standard input.
func (sh *shell) interpret(script remote.Script) error {
	known := callsOf(script.Library)
	for pending := script.Calls; sh.process.interrupted.Err() == nil; pending = pending[1:] {
		if len(pending) == 0 {
			line, err := sh.stdin.ReadString('\n')
			if err != nil {
				return exit(0)
			}
			next, err := remote.ParseCall(line)
			if err != nil {
				return fmt.Errorf("%w: %w", errUnknown, err)
			}
			pending = []remote.Call{next}
		}
		name, args := pending[0].Name, pending[0].Args
		call, ok := known[name]
		if !ok || len(args) < call.min || len(args) > call.max {
			return fmt.Errorf("%w: the call %q of the library %q, with %d arguments", errUnknown, name, script.Library, len(args))
		}
		if err := call.do(sh, args); err != nil {
			return err
		}
	}
	return exit(1)
}

// call is a function of a library, and how many arguments it takes.
type call struct {
	min, max int
	do       func(*shell, []string) error
}

const many = math.MaxInt

func callsOf(library remote.Library) map[string]call {
	var calls map[string]call
	switch library {
	case remote.Commands:
		calls = map[string]call{"run": {1, many, (*shell).run}}
	case remote.Control:
		calls = controlCalls()
	case remote.Files:
		calls = fileCalls()
	case remote.Jobs:
		calls = jobCalls()
	case remote.SFTP:
		calls = map[string]call{"locate": {0, 0, func(*shell, []string) error { return nil }}, "serve": {0, 0, (*shell).serveSFTP}}
	default:
		return nil
	}
	calls["hello"] = call{1, 1, (*shell).hello}
	calls["workdir"] = call{1, 1, func(sh *shell, args []string) error { return sh.chdir(args[0]) }}
	calls["setenv"] = call{1, many, func(sh *shell, args []string) error {
		sh.env = append(sh.env, args...)
		return nil
	}}
	return calls
}

func (sh *shell) hello(args []string) error {
	sh.stage = fmt.Sprintf("%s%d-1", remote.StagePrefix, sh.process.pid)
	_, _ = fmt.Fprintf(sh.stderr, "\n%s\n", args[0])
	return sh.print(fmt.Sprintf("\n%s %d %s\n", args[0], sh.process.pid, sh.stage))
}

func (sh *shell) print(text string) error {
	_, err := io.WriteString(sh.stdout, text)
	return err
}

func (sh *shell) run(args []string) error {
	// Through a pipe, a signal can end a read that waits for the client.
	stdin, feed := io.Pipe()
	sh.machine.routines.Go(func() {
		_, err := io.Copy(feed, sh.stdin)
		feed.CloseWithError(err)
	})
	sh.machine.routines.Go(func() {
		<-sh.process.interrupted.Done()
		_ = stdin.Close()
	})
	return exit(sh.process.become(sh.machine.hooks, Program{
		Args: args, Env: sh.env, Dir: sh.dir, Sudo: sh.sudo, Stdin: stdin, Stdout: sh.stdout, Stderr: sh.stderr,
	})())
}

// numbers parses arguments that must be decimal and not negative.
func numbers(args ...string) ([]int, error) {
	values := make([]int, len(args))
	for i, arg := range args {
		var err error
		if values[i], err = strconv.Atoi(arg); err != nil || values[i] < 0 {
			return nil, fmt.Errorf("%w: %q in the place of a number", errUnknown, arg)
		}
	}
	return values, nil
}
