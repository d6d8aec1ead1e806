package sshfake

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const stopTick = 50 * time.Millisecond

func controlCalls() map[string]call {
	return map[string]call{
		"background": {2, 2, (*shell).background},
		"signal":     {2, 2, (*shell).signal},
		"stop":       {2, 2, (*shell).stop},
	}
}

func (sh *shell) background(args []string) error {
	p := sh.machine.start(args[1], streams{bufio.NewReader(strings.NewReader("")), io.Discard, io.Discard, sh.hungUp})
	sh.machine.routines.Go(func() {
		<-p.ended
		_ = sh.print(fmt.Sprintf("%s %d\n", args[0], p.code))
	})
	return nil
}

// reach returns the process group, or nil if it is gone or another user's.
func (sh *shell) reach(group int) *process {
	if p := sh.machine.process(group); p != nil && (sh.user == root || sh.user == p.user) {
		return p
	}
	return nil
}

func (sh *shell) signal(args []string) error {
	n, err := numbers(args[0])
	if err != nil {
		return err
	}
	p := sh.reach(n[0])
	if p == nil {
		return exit(1)
	}
	// The client knows the group before the program starts. A test's early
	// signal must reach its handler every time, not kill the shell now and then.
	select {
	case <-p.playing:
	case <-p.ended:
	case <-sh.hungUp:
	}
	p.signal(ssh.Signal(args[1]))
	return nil
}

func (sh *shell) stop(args []string) error {
	n, err := numbers(args...)
	if err != nil {
		return err
	}
	if p := sh.reach(n[0]); p != nil {
		p.signal(ssh.SIGINT)
		select {
		case <-p.ended:
		case <-time.After(time.Duration(n[1]) * stopTick):
			p.signal(ssh.SIGKILL)
		}
	}
	return nil
}
