package bootstraptest

import (
	"context"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest/internal/sshfake"
	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
	"github.com/gardenboot/gardenboot/internal/remote"
)

// Command is the record of a program that was started on a machine. File
// transfers are not recorded; look at [Machine.Files] for their result.
type Command struct {
	// Machine is the name of the machine.
	Machine string
	// Args are the program and its arguments. Those of Conn.Shell are sh, -c, --
	// and the script.
	Args []string
	// Env is Cmd.Env.
	Env []string
	// Dir is the absolute working directory.
	Dir string
	// Sudo says that it was started on Conn.Sudo.
	Sudo bool
	// Job is the name given to Cmd.Detach. Empty: it was not detached.
	Job string
	// Stdin is what the handler has read of its input.
	Stdin string
	// Signals are those that it was sent, in order.
	Signals []ssh.Signal
}

// String returns the text that the patterns of [Env.Handle] are matched
// against: the script of a Conn.Shell, or else Args with spaces between them.
func (c Command) String() string {
	if len(c.Args) == 4 && slices.Equal(c.Args[:3], []string{"sh", "-c", "--"}) {
		return strings.TrimSpace(c.Args[3])
	}
	return strings.Join(c.Args, " ")
}

// Process is what a [Handler] works with.
type Process struct {
	// Command is the command as it was started.
	Command Command
	// Machine is where it runs.
	Machine *Machine
	// Stdin fails once the handler's context has ended.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Handler stands in for a program, and returns its exit code. Its context ends
// when the program is sent HUP, INT, QUIT, TERM or KILL, or its machine goes
// away, but not when the SSH connection is lost. Handlers run concurrently, and
// a panic fails the test.
type Handler func(context.Context, *Process) int

// Reply returns a handler that reads all its input, prints stdout and succeeds.
func Reply(stdout string) Handler {
	return func(_ context.Context, p *Process) int {
		_, _ = io.Copy(io.Discard, p.Stdin)
		_, _ = io.WriteString(p.Stdout, stdout)
		return 0
	}
}

// Exit returns a handler that reads all its input, prints stderr and exits with
// the code.
func Exit(code int, stderr string) Handler {
	return func(_ context.Context, p *Process) int {
		_, _ = io.Copy(io.Discard, p.Stdin)
		_, _ = io.WriteString(p.Stderr, stderr)
		return code
	}
}

type script struct {
	pattern string
	handler Handler
}

// Handle makes h answer, on all machines, the commands whose [Command.String]
// starts with the whole words of pattern. "kubeadm init" matches "kubeadm init
// -v2", and "" matches everything. If several patterns match, the longest wins,
// and of equal ones the latest.
//
// A command that matches no pattern fails the test, and exits with 127. The
// exception is "printenv SSH_CONNECTION", which the handover runs.
func (e *Env) Handle(pattern string, h Handler) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.scripts = append(e.scripts, script{strings.TrimSpace(pattern), h})
}

// Commands returns what was started so far on all machines, in order.
func (e *Env) Commands() []Command {
	e.mu.Lock()
	defer e.mu.Unlock()
	commands := make([]Command, len(e.runs))
	for i, r := range e.runs {
		commands[i] = r.command()
	}
	return commands
}

// run is a command, and the writer that records its input.
type run struct {
	machine string
	program sshfake.Program

	mu    sync.Mutex
	stdin strings.Builder
}

func (r *run) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stdin.Write(p)
}

func (r *run) command() Command {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.program
	return Command{
		Machine: r.machine, Args: slices.Clone(p.Args), Env: slices.Clone(p.Env), Dir: p.Dir, Sudo: p.Sudo, Job: p.Job,
		Stdin: r.stdin.String(), Signals: p.Signals(),
	}
}

func (m *Machine) start(program sshfake.Program) func(context.Context) int {
	r := &run{machine: m.Name, program: program}
	process := &Process{Command: r.command(), Machine: m, Stdin: io.TeeReader(program.Stdin, r), Stdout: program.Stdout, Stderr: program.Stderr}
	var handler Handler
	if check := remote.CheckName(program.Args); check != "" {
		handler = m.env.check(check)
	} else if hostproof.IsRequest(program.Args) {
		handler = m.proveHostKey
	} else {
		handler = m.env.record(r, process.Command.String())
	}
	return func(ctx context.Context) (code int) {
		defer func() {
			if cause := recover(); cause != nil {
				m.env.fail("the handler of %q on %s panicked: %v\n%s", process.Command, m.Name, cause, debug.Stack())
				code = 1
			}
		}()
		return handler(ctx, process)
	}
}

// record notes a run and returns its handler.
func (e *Env) record(r *run, line string) Handler {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.runs = append(e.runs, r)
	var best script
	for _, s := range e.scripts {
		rest, ok := strings.CutPrefix(line+" ", s.pattern)
		if ok && (s.pattern == "" || strings.ContainsAny(rest[:1], " \t\n;")) && len(s.pattern) >= len(best.pattern) {
			best = s
		}
	}
	switch {
	case best.handler != nil:
		return best.handler
	case line == "printenv SSH_CONNECTION":
		return printConnection
	}
	return e.unscripted
}

// printConnection answers the handover, which asks for a machine's IP address if its
// Machine reports only a name.
func printConnection(ctx context.Context, p *Process) int {
	return Reply(fmt.Sprintf("192.0.2.1 40000 %s 22\n", p.Machine.internalIP))(ctx, p)
}

func (e *Env) unscripted(_ context.Context, p *Process) int {
	const notFound = 127
	as := e.options.User
	if p.Command.Sudo {
		as = "root"
	}
	firstLine, _, _ := strings.Cut(p.Command.String(), "\n")
	e.fail("unscripted command on %s, as %s: %q\nTo allow it: env.Handle(%q, bootstraptest.Reply(\"\"))", p.Machine.Name, as, p.Command.Args, firstLine)
	_, _ = fmt.Fprintln(p.Stderr, "bootstraptest: unscripted command")
	return notFound
}
