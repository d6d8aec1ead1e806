package remote

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// Process identifies the shell that runs a script.
type Process struct {
	// Group is the process group that signals go to.
	Group int
	// Stage names the directories in which the script keeps unfinished files.
	Stage string
}

// SkipToHello copies what precedes the line that "hello TOKEN" printed to
// greeting, and returns the rest of that line. Standard output and standard
// error each have one.
func SkipToHello(r *bufio.Reader, token string, greeting io.Writer) (string, error) {
	for {
		line, err := r.ReadSlice('\n')
		if rest, found := bytes.CutPrefix(line, []byte(token)); found && err == nil {
			return string(bytes.TrimSpace(rest)), nil
		}
		if _, err := greeting.Write(line); err != nil {
			return "", err
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", err
		}
	}
}

// ParseHello reads what [SkipToHello] returned for standard output.
func ParseHello(text string) (Process, error) {
	var p Process
	// A signal for group 1 would reach every process, and one for 0 its sender.
	if _, err := fmt.Sscanf(text, "%d %s", &p.Group, &p.Stage); err != nil || p.Group <= 1 || !IsStage(p.Stage) {
		return Process{}, fmt.Errorf("the machine's sh reported its process as %.80q: is this Linux, with /proc mounted?", text)
	}
	return p, nil
}
