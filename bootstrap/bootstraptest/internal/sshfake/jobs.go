package sshfake

import (
	"fmt"
	"strings"
	"sync"

	"github.com/gardenboot/gardenboot/internal/remote"
)

type jobKey struct{ user, name string }

// job is a program that outlives its session.
type job struct {
	process        *process
	stdout, stderr journal
}

// journal is output that can be followed.
type journal struct {
	mu    sync.Mutex
	data  []byte
	grown chan struct{} // nil unless someone follows
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.data = append(j.data, p...)
	if j.grown != nil {
		close(j.grown)
		j.grown = nil
	}
	return len(p), nil
}

// from returns what follows offset, and a channel that the next write closes.
func (j *journal) from(offset int) ([]byte, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.grown == nil {
		j.grown = make(chan struct{})
	}
	return j.data[min(offset, len(j.data)):], j.grown
}

func (j *job) state() string {
	switch {
	case j == nil:
		return "missing :\n"
	case !isClosed(j.process.ended):
		return fmt.Sprintf("running %s\n", j.process.id())
	case j.process.killer != "":
		return fmt.Sprintf("lost %s\n", j.process.id())
	default:
		return fmt.Sprintf("exited %s %d\n", j.process.id(), j.process.code)
	}
}

func (sh *shell) selectedJob() *job {
	sh.machine.mu.Lock()
	defer sh.machine.mu.Unlock()
	return sh.machine.jobs[sh.job]
}

// detach skips its first argument, which is the text of the supervisor.
func (sh *shell) detach(args []string) error {
	m, j := sh.machine, &job{}
	m.mu.Lock()
	isNew := m.jobs[sh.job] == nil
	if isNew {
		m.jobs[sh.job], j.process = j, m.spawn(sh.user)
	}
	m.mu.Unlock()
	if isNew {
		play := j.process.exec(m.hooks, Program{
			Args: args[1:], Env: sh.env, Dir: sh.dir, Sudo: sh.sudo, Job: sh.job.name,
			Stdin: strings.NewReader(""), Stdout: &j.stdout, Stderr: &j.stderr,
		})
		// The reply goes first, so that a program that cuts the link does not lose it.
		defer m.Go(func() { j.process.run(play) })
	}
	return sh.printAndExit(remote.Detached)
}

func (sh *shell) follow(args []string) error {
	outOffset, errOffset := sh.number(args[1]), sh.number(args[2])
	j := sh.selectedJob()
	if j == nil || j.process.id() != args[0] {
		return exit(1)
	}
	for more := true; more; {
		more = !isClosed(j.process.ended)
		stdout, outGrown := j.stdout.from(outOffset)
		stderr, errGrown := j.stderr.from(errOffset)
		if _, err := sh.stdout.Write(stdout); err != nil {
			return err
		}
		if _, err := sh.stderr.Write(stderr); err != nil {
			return err
		}
		outOffset += len(stdout)
		errOffset += len(stderr)
		select {
		case <-outGrown:
		case <-errGrown:
		case <-j.process.ended:
		case <-sh.process.interrupted.Done():
			return exit(1)
		case <-sh.hungUp:
			return exit(1)
		}
	}
	return exit(0)
}

func (sh *shell) removeJob([]string) error {
	m := sh.machine
	m.mu.Lock()
	state := m.jobs[sh.job].state()
	if !strings.HasPrefix(state, "running") {
		delete(m.jobs, sh.job)
	}
	m.mu.Unlock()
	return sh.printAndExit(state)
}
