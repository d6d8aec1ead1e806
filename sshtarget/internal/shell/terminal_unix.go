//go:build unix

package shell

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// hasInput waits until a read of file would not block. It uses select, since
// poll does not work on the terminals of macOS.
func hasInput(file *os.File, timeout time.Duration) bool {
	const setSize = 1024
	fd := int(file.Fd())
	if fd < 0 || fd >= setSize {
		return true
	}
	var readable unix.FdSet
	readable.Set(fd)
	limit := unix.NsecToTimeval(timeout.Nanoseconds())
	n, err := unix.Select(fd+1, &readable, nil, nil, &limit)
	return n > 0 || err != nil && !errors.Is(err, unix.EINTR)
}
