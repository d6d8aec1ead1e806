package proxy

import (
	"context"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// shellCommand starts line without a shell.
func shellCommand(ctx context.Context, line string) *exec.Cmd {
	words, err := windows.DecomposeCommandLine(line)
	if err != nil || len(words) == 0 {
		words = []string{line}
	}
	return exec.CommandContext(ctx, words[0], words[1:]...)
}

// signalAll ends the process itself. Its children see their pipes close.
func signalAll(leader *os.Process, _ syscall.Signal) error { return leader.Kill() }
