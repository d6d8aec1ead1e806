package flow

import "golang.org/x/sys/windows"

// understandsEscapes asks and does not switch the mode on: the console is not ours.
func understandsEscapes(fd int) bool {
	var mode uint32
	return windows.GetConsoleMode(windows.Handle(fd), &mode) == nil && mode&windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING != 0
}
