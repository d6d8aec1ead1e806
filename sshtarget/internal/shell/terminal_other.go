//go:build !unix

package shell

import (
	"os"
	"time"
)

// hasInput cannot check for input on this system, so a read stays blocked after
// the session and swallows one more key.
func hasInput(*os.File, time.Duration) bool { return true }
