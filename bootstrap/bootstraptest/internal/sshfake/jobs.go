package sshfake

import (
	"fmt"
	"strings"
	"sync"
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
	if j.data = append(j.data, p...); j.grown != nil {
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

func (j *job) running() bool {
	if j == nil {
		return false
	}
	select {
	case <-j.process.ended:
		return false
	default:
		return true
	}
}

func (j *job) state() string {
	switch {
	case j == nil:
		return "missing"
	case j.running():
		return fmt.Sprintf("running %d", j.process.pid)
	case j.process.killer != "":
		return "lost"
	default:
		return fmt.Sprintf("exited %d", j.process.code)
	}
}

func jobCalls() map[string]call {
	return map[string]call{
		"job": {1, 1, func(sh *shell, args []string) error {
			sh.job = jobKey{sh.user, args[0]}
			return nil
		}},
		"detach": {1, many, (*shell).detach},
		"status": {0, 0, func(sh *shell, _ []string) error { return sh.answer(sh.selectedJob().state()) }},
		"follow": {2, 2, (*shell).follow},
		"remove": {0, 0, (*shell).removeJob},
	}
}

// answer prints a line and ends the script.
func (sh *shell) answer(line string) error {
	if err := sh.print(line + "\n"); err != nil {
		return err
	}
	return exit(0)
}

func (sh *shell) selectedJob() *job {
	sh.machine.mu.Lock()
	defer sh.machine.mu.Unlock()
	return sh.machine.jobs[sh.job]
}

func (sh *shell) detach(args []string) error {
	m := sh.machine
	j := &job{process: m.spawn(sh.user)}
	m.mu.Lock()
	exists := m.jobs[sh.job] != nil
	if !exists {
		m.jobs[sh.job] = j
	}
	m.mu.Unlock()
	if exists {
		j.process.end(0, "")
		return sh.answer("ok")
	}
	play := j.process.become(m.hooks, Program{
		Args: args, Env: sh.env, Dir: sh.dir, Sudo: sh.sudo, Job: sh.job.name,
		Stdin: strings.NewReader(""), Stdout: &j.stdout, Stderr: &j.stderr,
	})
	// The answer goes first, so that a program that cuts the link does not lose it.
	defer m.routines.Go(func() { j.process.run(play) })
	return sh.answer("ok")
}

func (sh *shell) follow(args []string) error {
	offsets, err := numbers(args...)
	if err != nil {
		return err
	}
	j := sh.selectedJob()
	for more := j != nil; more; {
		more = j.running()
		stdout, outGrown := j.stdout.from(offsets[0])
		stderr, errGrown := j.stderr.from(offsets[1])
		if _, err := sh.stdout.Write(stdout); err != nil {
			return err
		}
		if _, err := sh.stderr.Write(stderr); err != nil {
			return err
		}
		offsets[0] += len(stdout)
		offsets[1] += len(stderr)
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
	return sh.answer(state)
}
