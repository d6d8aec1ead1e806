package sshfake

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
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
		if !ok && request.Type != "signal" { // that is for start-up files, which a fake machine lacks
			m.hooks.Unsupported(fmt.Errorf("a fake machine has no terminal or shell, and cannot serve the SSH request %q", request.Type))
		}
		_ = request.Reply(ok, nil)
		if ok {
			started = true
			p := m.start(exec.Command, streams{bufio.NewReader(channel), channel, channel.Stderr(), hungUp})
			m.Go(func() { reportExit(channel, p) })
		}
	}
}

func reportExit(channel ssh.Channel, p *process) {
	defer channel.Close()
	<-p.ended
	if p.killer == "" {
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

	job jobKey // the selected one

	fileState
}

// exit ends a script with a status, and without a message.
type exit int

func (e exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// errUnsupported marks what this package would have to learn.
var errUnsupported = errors.New("a fake machine cannot play this")

// start runs the command of an exec request.
func (m *Machine) start(command string, s streams) *process {
	script, err := remote.ParseCommand(command)
	user := m.user
	if script.Sudo {
		user = root
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	sh := &shell{streams: s, view: view{m.Disk, user, home(m.user)}, machine: m, process: m.spawn(user), sudo: script.Sudo}
	m.Go(func() {
		sh.process.run(func() int {
			if err != nil {
				return sh.status(fmt.Errorf("%w: the command %.200q did not come from sshtarget", errUnsupported, command))
			}
			defer sh.unlock()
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
	if errors.Is(err, errUnsupported) {
		sh.machine.hooks.Unsupported(err)
	}
	_, _ = fmt.Fprintln(sh.stderr, err)
	return 1
}

// interpret makes the script's own calls, and then those on standard input.
func (sh *shell) interpret(script remote.Script) error {
	return sh.callAll(script.Library, callsOf(script.Library), script.Calls, remote.ParseCall)
}

// callAll makes the pending calls, and then one for each line of standard input.
func (sh *shell) callAll(library remote.Library, known map[string]call, pending []remote.Call, parse func(string) (remote.Call, error)) error {
	for ; sh.process.interrupted.Err() == nil; pending = pending[1:] {
		if len(pending) == 0 {
			line, err := sh.stdin.ReadString('\n')
			if err != nil {
				return exit(0)
			}
			next, err := parse(line)
			if err != nil {
				return fmt.Errorf("%w: %w", errUnsupported, err)
			}
			pending = []remote.Call{next}
		}
		if err := sh.call(library, known, pending[0]); err != nil {
			return err
		}
	}
	return exit(1)
}

// call makes one of the known calls of a library.
func (sh *shell) call(library remote.Library, known map[string]call, c remote.Call) error {
	function, ok := known[c.Name]
	if !ok || len(c.Args) < function.min || len(c.Args) > function.max {
		return fmt.Errorf("%w: the call %q of the library %q, with %d arguments", errUnsupported, c.Name, library, len(c.Args))
	}
	return function.do(sh, c.Args)
}

// call is a function of a library, and how many arguments it takes.
type call struct {
	min, max int
	do       func(*shell, []string) error
}

const many = math.MaxInt

// callsOf returns the counterparts of a library's shell functions.
func callsOf(library remote.Library) map[string]call {
	nothing := func(*shell, []string) error { return nil }
	calls := map[string]call{
		"hello":   {1, 1, (*shell).hello},
		"workdir": {1, 1, func(sh *shell, args []string) error { return sh.chdir(args[0]) }},
	}
	setenv := call{1, many, set(func(sh *shell, args []string) { sh.env = append(sh.env, args...) })}
	maps.Copy(calls, map[remote.Library]map[string]call{
		remote.Commands: {"setenv": setenv, "run": {1, many, (*shell).run}},
		remote.SFTP:     {"locate": {0, 0, nothing}, "serve": {0, 0, (*shell).serveSFTP}},
		remote.Control: {
			"background": {2, 2, (*shell).background},
			"signal":     {2, 2, (*shell).signal},
			"stop":       {2, 2, (*shell).stop},
			"boot":       {0, 1, (*shell).boot},
		},
		remote.Jobs: {
			"job":    {1, 1, set(func(sh *shell, args []string) { sh.job = jobKey{sh.user, args[0]} })},
			"setenv": setenv,
			"detach": {2, many, (*shell).detach},
			"status": {0, 0, func(sh *shell, _ []string) error { return sh.printAndExit(sh.selectedJob().state()) }},
			"follow": {3, 3, (*shell).follow},
			"remove": {0, 0, (*shell).removeJob},
		},
		remote.Files:    fileCalls(),
		remote.Download: downloadCalls(),
	}[library])
	return calls
}

// set makes a call of a function that cannot fail.
func set(do func(*shell, []string)) func(*shell, []string) error {
	return func(sh *shell, args []string) error {
		do(sh, args)
		return nil
	}
}

func (sh *shell) hello(args []string) error {
	_, _ = fmt.Fprintf(sh.stderr, "\n%s\n", args[0])
	return sh.print(fmt.Sprintf("\n%s %s\n", args[0], sh.process.id()))
}

func (sh *shell) print(text string) error {
	_, err := io.WriteString(sh.stdout, text)
	return err
}

// printAndExit ends the script with a last output.
func (sh *shell) printAndExit(text string) error { return cmp.Or[error](sh.print(text), exit(0)) }

func (sh *shell) number(arg string) int { return int(sh.parse(arg, 10)) }

func (sh *shell) mode(arg string) fs.FileMode { return remote.FileMode(sh.parse(arg, 8)) }

// parse reports an argument that is no number, and takes it for zero.
func (sh *shell) parse(arg string, base int) uint32 {
	n, err := strconv.ParseUint(arg, base, 31)
	if err != nil {
		sh.machine.hooks.Unsupported(fmt.Errorf("%w: %q in the place of a number", errUnsupported, arg))
		return 0
	}
	return uint32(n)
}
