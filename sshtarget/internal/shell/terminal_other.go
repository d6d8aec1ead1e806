//go:build !unix

package shell

import (
	"os"
	"time"
)

// hasInput cannot tell here, so the last read waits for one more key.
func hasInput(*os.File, time.Duration) bool { return true }
