package remote

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// StopTick is the unit in which [Stop] counts a grace period.
const StopTick = 50 * time.Millisecond

func call(name string, args ...string) Call { return Call{Name: name, Args: args} }

// Path returns a user's path in a form that no program takes for an option or
// looks up. Paths in calls come from Path or from [Below].
func Path(path string) string {
	if strings.HasPrefix(path, "/") || strings.HasPrefix(path, "./") {
		return path
	}
	return "./" + path
}

// The calls of every library.

// Hello prints token on both streams, to mark where the output of the login's
// start-up files ends. See [SkipToHello] and [ParseHello].
func Hello(token string) Call { return call("hello", token) }

// Workdir changes the working directory.
func Workdir(dir string) Call { return call("workdir", Path(dir)) }

// Setenv exports NAME=value pairs, which appear on no command line.
func Setenv(env []string) Call { return Call{Name: "setenv", Args: env, Secret: true} }

// The calls of Commands, Control and SFTP.

// Run replaces the shell with a program.
func Run(argv ...string) Call { return call("run", argv...) }

// Background starts an encoded [Script], whose end [ReadBackground] reports.
func Background(id int, command string) Call { return call("background", strconv.Itoa(id), command) }

// ReadBackground waits for the next [Background] script to end.
func ReadBackground(r io.Reader) (id, code int, err error) {
	_, err = fmt.Fscanln(r, &id, &code)
	return id, code, err
}

// Signal sends a signal, such as "TERM", to a process group.
func Signal(group int, name string) Call { return call("signal", strconv.Itoa(group), name) }

// Stop sends INT to a process group, and KILL if it outlasts grace.
func Stop(group int, grace time.Duration) Call {
	return call("stop", strconv.Itoa(group), fmt.Sprint(int64((grace+StopTick-1)/StopTick)))
}

// ExitOtherUser is the exit code of a [Stop] that has left processes of another user.
const ExitOtherUser = 77

// BootID prints the ID that the kernel chose for this boot.
func BootID() Call { return call("boot") }

// Reboot replies as [BootID] does, and reboots the machine if that is still bootID.
func Reboot(bootID string) Call { return call("boot", bootID) }

// LocateSFTP looks for the program sftp-server, and fails with that name if there is none.
func LocateSFTP() Call { return call("locate") }

// ServeSFTP replaces the shell with the server that [LocateSFTP] found, read-only.
func ServeSFTP() Call { return call("serve") }

// The calls of Jobs.

// SelectJob names the job that the next call is about.
func SelectJob(name string) Call { return call("job", name) }

// Detach starts the job unless it exists, and prints [Detached].
func Detach(argv ...string) Call { return call("detach", argv...) }

// Detached is the reply to a [Detach] that has succeeded.
const Detached = "ok\n"

// JobStatus prints the job's state, for [ParseJob].
func JobStatus() Call { return call("status") }

// RemoveJob deletes the job unless it is running, and replies as [JobStatus] would have.
func RemoveJob() Call { return call("remove") }

// ExitUnfinished is the exit code of a [FollowJob] whose input ended before the job.
const ExitUnfinished = 75

// FollowJob prints the job's two streams from these offsets until the job or the
// script's input has ended.
func FollowJob(stdout, stderr int64) Call {
	return call("follow", fmt.Sprint(stdout), fmt.Sprint(stderr))
}
