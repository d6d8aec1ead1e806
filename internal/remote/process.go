package remote

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Process identifies the shell that runs a script.
type Process struct {
	// Group is the process group that signals go to.
	Group int
	// Stage names the directories in which the script keeps unfinished files.
	Stage string
	// Mark is that of [ParseMark], for standard output.
	Mark string
}

// SkipToHello copies what precedes the line that [Hello] printed to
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
	if _, err := fmt.Sscanf(text, "%d %s", &p.Group, &p.Stage); err != nil || p.Group <= 1 || !InStage(p.Stage) || strings.Contains(p.Stage, "/") {
		return Process{}, fmt.Errorf("the machine's sh reported its process as %.80q: is this Linux, with /proc mounted?", text)
	}
	if fields := strings.Fields(text); len(fields) > 2 {
		p.Mark = ParseMark(fields[2])
	}
	return p, nil
}

// ParseMark reads what [SkipToHello] returned for standard error. Behind a sudo that
// logs output, the stream may end with that mark and padding. Otherwise it is empty.
func ParseMark(text string) string {
	if text == "" {
		return ""
	}
	return "\xff" + text
}

// The states of a [Job].
const (
	JobMissing = "missing"
	JobRunning = "running"
	JobExited  = "exited"
	JobLost    = "lost"
)

// Job is what a machine reports about a job.
type Job struct {
	State string
	// Group is the process group of a running job, and Code the exit code of one that has exited.
	Group, Code int
}

// ErrJobDamaged means that a job's files hold something that we never write.
var ErrJobDamaged = errors.New("its files on the machine are damaged")

// ParseJob reads the reply to [JobStatus] or [RemoveJob].
func ParseJob(reply string) (Job, error) {
	reply = strings.TrimSpace(reply)
	state, detail, _ := strings.Cut(reply, " ")
	number, err := strconv.Atoi(detail)
	switch {
	case state == JobMissing || state == JobLost:
		return Job{State: state}, nil
	case state == JobRunning && number > 1:
		return Job{State: state, Group: number}, nil
	case state == JobRunning:
		return Job{}, fmt.Errorf("the machine reports its process as %.80q, which no job can be", detail)
	case state == JobExited && err == nil:
		return Job{State: state, Code: number}, nil
	}
	return Job{}, fmt.Errorf("%w (state %.80q): call Remove", ErrJobDamaged, reply)
}
