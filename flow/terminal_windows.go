package flow

import "golang.org/x/sys/windows"

// understandsEscapes reports whether the console handles ANSI escape sequences.
// We do not turn that mode on, since the console belongs to the calling
// program.
func understandsEscapes(fd int) bool {
	var mode uint32
	return windows.GetConsoleMode(windows.Handle(fd), &mode) == nil && mode&windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING != 0
}
