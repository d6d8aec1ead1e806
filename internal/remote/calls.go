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

// Path puts "./" before a relative path, so that no program takes it for an option
// or looks it up in a search path. Paths in calls come from Path or from [Below].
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

// The calls of Commands, Control and SFTP.

// Setenv sets NAME=value pairs for the program of [Run] or [Detach]. They appear on
// no command line, except for the names that a shell keeps to itself (see env.sh).
func Setenv(env []string) Call { return Call{Name: "setenv", Args: env, Secret: true} }

// Run replaces the shell with a program.
func Run(argv ...string) Call { return call("run", argv...) }

// Background starts an encoded [Script], whose end [ReadBackground] reports.
func Background(id int, command string) Call { return call("background", strconv.Itoa(id), command) }

// ReadBackground waits for the next [Background] script to end.
func ReadBackground(r io.Reader) (id, code int, err error) {
	_, err = fmt.Fscanln(r, &id, &code)
	return id, code, err
}

// Signal sends a signal, such as "TERM", to the process group of leader.
func Signal(leader ProcessID, name string) Call { return call("signal", string(leader), name) }

// Stop sends SIGINT to leader and the processes that it has started, and SIGKILL to
// those that still run after grace.
func Stop(leader ProcessID, grace time.Duration) Call {
	return call("stop", string(leader), fmt.Sprint(int64((grace+StopTick-1)/StopTick)))
}

// The exit codes of a [Stop] that may have left processes running.
const (
	ExitOtherUser = 77 // processes of another user are left
	ExitSurvived  = 78 // a process is still there five seconds after KILL
	ExitNoSession = 79 // the process led no session, so its orphans cannot be found
)

// BootID prints a name that changes when the machine, or the container, restarts.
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
func Detach(argv ...string) Call {
	supervisor := source("base", "processes", "commands", "supervisor")
	return call("detach", append([]string{supervisor}, argv...)...)
}

// Detached is the reply to a [Detach] that has succeeded.
const Detached = "ok\n"

// JobStatus prints the job's state, for [ParseJob].
func JobStatus() Call { return call("status") }

// RemoveJob deletes the job unless it is running, and replies as [JobStatus] would have.
func RemoveJob() Call { return call("remove") }

// FollowJob prints the job's two streams from these offsets until the job has ended.
// It fails if the job with that supervisor is removed, or the script's input ends.
func FollowJob(supervisor ProcessID, stdout, stderr int64) Call {
	return call("follow", string(supervisor), fmt.Sprint(stdout), fmt.Sprint(stderr))
}
