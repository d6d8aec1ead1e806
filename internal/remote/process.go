package remote

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/gardenboot/gardenboot/internal/errs"
)

// ProcessID names a process as "PID:START_TIME", since Linux reuses PIDs.
type ProcessID string

// canBeSignalled reports whether id is well formed and safe to pass to kill. PIDs 0
// and 1 are not: a signal for group 1 would reach every process, and one for 0 its
// sender.
func (id ProcessID) canBeSignalled() bool {
	pid, _, found := strings.Cut(string(id), ":")
	number, err := strconv.ParseUint(pid, 10, 31)
	return found && err == nil && number > 1 && strings.Count(string(id), ":") == 1
}

// Process describes the shell that runs a script.
type Process struct {
	// ID is what signals go to.
	ID ProcessID
	// Mark is where standard output ends and padding starts, or "". See [ParseMark].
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
	id, mark, _ := strings.Cut(text, " ")
	if !ProcessID(id).canBeSignalled() {
		return Process{}, fmt.Errorf("the machine's sh reported its process as %.80q: is this Linux, with /proc mounted?", text)
	}
	return Process{ID: ProcessID(id), Mark: ParseMark(mark)}, nil
}

// ParseMark reads what [SkipToHello] returned for standard error. A sudo that logs
// output drops what is still in its buffer when the command exits. Behind such a
// sudo, the script may end the stream with a mark and padding, to push the real
// output through (see sudo.sh). ParseMark returns that mark, or "" if there is no
// such sudo.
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
	// Supervisor tells the job from a later one of its name. While the job runs, it
	// is what signals go to.
	Supervisor ProcessID
	// Code is the exit code of a job that has exited.
	Code int
	// Incomplete says of a job that has exited that some output could not be stored.
	Incomplete bool
}

// ErrJobDamaged means that a job's files hold something that we never write.
var ErrJobDamaged = errors.New("its files on the machine are damaged")

// ParseJob reads the reply to [JobStatus] or [RemoveJob].
func ParseJob(reply string) (Job, error) {
	reply = strings.TrimSpace(reply)
	state, rest, _ := strings.Cut(reply, " ")
	id, detail, _ := strings.Cut(rest, " ")
	detail, incomplete := strings.CutSuffix(detail, " incomplete")
	code, err := strconv.Atoi(detail)
	job := Job{State: state, Supervisor: ProcessID(id), Code: code, Incomplete: incomplete}
	switch {
	case state == JobMissing:
		return Job{State: state}, nil
	case state == JobRunning && !job.Supervisor.canBeSignalled():
		return Job{}, fmt.Errorf("the machine reports its process as %.80q, which no job can be", id)
	case state == JobRunning, state == JobLost, state == JobExited && err == nil:
		return job, nil
	}
	return Job{}, fmt.Errorf("%w (state %.80q): %w", ErrJobDamaged, reply, errs.GoOrTool("call Remove", "remove its directory on the machine"))
}
