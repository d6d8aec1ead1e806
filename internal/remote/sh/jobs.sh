# A job is a directory, format 1:
#   process  "BOOT_ID PID START_TIME" of its supervisor; whoever links it runs the job.
#            An optional second line has the supervisor's autogroup.
#   stdout, stderr
#   exit     the exit code, once all of the job's processes have ended. An optional
#            second line, "incomplete", says that some output could not be stored.
#   .ID      an optional, empty directory named after the supervisor; see remove
# Other files in it are temporary. processes.sh precedes this, and explains an ID.

# job NAME: selects the job for the calls that follow.
job() {
	_job=$HOME/.local/state/gardenboot/jobs/v1/$1 _entered=
	if [ "$(id -u)" = 0 ]; then _job=/var/lib/gardenboot/jobs/v1/$1; fi
	read -r _boot </proc/sys/kernel/random/boot_id
}

# logind PROPERTY: prints a setting of systemd-logind.
logind() { busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager "$1" 2>/dev/null; }

# leave_login: moves this shell out of the login's systemd scope, which only root
# may do. Fails if the shell stays in a scope that logind will kill.
leave_login() {
	[ -d /run/systemd/system ] || return 0
	if [ "$(id -u)" = 0 ]; then
		# The call only queues the move, and systemctl waits for it.
		_scope=gardenboot-${_job##*/}-$$.scope
		busctl call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager \
			StartTransientUnit 'ssa(sv)a(sa(sv))' "$_scope" fail 1 PIDs au 1 $$ 0 && systemctl start "$_scope"
	fi >/dev/null 2>&1
	grep -q '/session-[^/]*[.]scope$' /proc/$$/cgroup || return 0
	_user=\"$(id -un)\"
	case $(logind KillExcludeUsers) in *"$_user"*) return 0 ;; esac
	case $(logind KillOnlyUsers),$(logind KillUserProcesses) in
	*"$_user"* | "as 0,b true") fail "logind would kill the job when the login ends (KillUserProcesses): start it with Sudo, or add the user to KillExcludeUsers in logind.conf" ;;
	esac
}

# detach SUPERVISOR PROGRAM ARG...: starts the job unless it exists, and prints "ok".
# SUPERVISOR is the text of supervisor.sh.
detach() {
	if [ -e "$_job/process" ]; then echo ok && exit; fi
	_supervisor=$1
	shift
	leave_login
	# The second setsid forks, which unlike "&" leaves INT alone. We wait for the
	# reply, because a sudo that logs output passes on nothing after our exit.
	setsid setsid sh -c "$_supervisor" sh "$_job" "$_boot" "$@" | { read -r _reply && echo "$_reply"; }
	exit 0
}

# outlives_supervisor: succeeds if the supervisor was killed and has left processes.
outlives_supervisor() {
	[ "$_job_boot" = "$_boot" ] && ! is_reused "$_id" || return
	# A container that has restarted has the same boot ID, but a newer first process.
	if process 1 && [ "$_start_time" -gt "$_job_start" ]; then return 1; fi
	has_members "$_job_pid" "$_job_autogroup"
}

# state: sets _state to missing, running, exited or lost, _id to the supervisor's ID,
# and _code and _incomplete to the lines of "exit". It enters the job's directory, so that
# it never mixes this job's files with those of the next, should another caller replace it.
state() {
	_state=missing _id=: _code='' _incomplete=''
	[ "$_entered" ] || cd "$_job" 2>/dev/null || return 0
	_entered=1
	[ -e ./process ] || return 0
	{ read -r _job_boot _job_pid _job_start _ && read -r _job_autogroup; } <./process
	_id=$_job_pid:$_job_start
	if [ "$_job_boot" = "$_boot" ] && process "$_job_pid" && [ "$_start_time" = "$_job_start" ]; then
		_state=running
	elif [ -s ./exit ]; then
		# A power cut can leave that file empty.
		_state=exited
		{ read -r _code && read -r _incomplete; } <./exit
	elif outlives_supervisor; then
		_state=running
	else
		_state=lost
	fi
	[ . -ef "$_job" ] || _state=missing
}

# status: prints the state.
status() {
	state
	echo "$_state $_id $_code $_incomplete"
	exit
}

# print_range FILE FROM TO: prints these bytes, or ends the script. It does not seek
# with dd, since some read further than they are asked to.
print_range() {
	[ "$3" -gt "$2" ] || return 0
	{ tail -c "+$(($2 + 1))" "$1" 2>/dev/null || kill -KILL "-$$"; } | { head -c "$(($3 - $2))" && cat >/dev/null; } || exit
}

# follow ID STDOUT STDERR: prints the output from these offsets until the job has
# ended. It fails if the job with that ID is removed.
follow() {
	# The end of the input means that the client has closed the session. This script
	# may be stuck in a write then, and the server keeps the session until it ends.
	exec 5<&0
	{
		cat
		kill -KILL "-$$"
	} <&5 >/dev/null 2>&1 &
	_stdout_at=$2 _stderr_at=$3
	while :; do
		state 2>/dev/null
		[ "$_state" != missing ] && [ "$_id" = "$1" ] && _sizes=$(stat -L -c %s stdout stderr 2>/dev/null) || exit
		_stdout_size=${_sizes%"$_newline"*} _stderr_size=${_sizes#*"$_newline"}
		print_range stdout "$_stdout_at" "$_stdout_size"
		print_range stderr "$_stderr_at" "$_stderr_size" >&2
		[ "$_state" = running ] || exit 0
		_stdout_at=$((_stdout_size > _stdout_at ? _stdout_size : _stdout_at))
		_stderr_at=$((_stderr_size > _stderr_at ? _stderr_size : _stderr_at))
		sleep 0.1
	done
}

# remove: forgets the job unless it is running, and prints the state that it had.
remove() {
	state
	if [ "$_state" = exited ] || [ "$_state" = lost ]; then
		trap '' HUP INT TERM
		# Another caller may remove the job and start the next at any moment. A path
		# through this job's own subdirectory leads nowhere then, so mv cannot take that one.
		_path=$_job
		if [ -d ".$_id" ]; then _path=$_job/.$_id/../../${_job##*/}; fi
		if [ . -ef "$_job" ]; then mv "$_path" "$_job~$$" || [ ! . -ef "$_job" ] || exit; fi
		cd / && rm -rf "$_job~$$" && sync "${_job%/*}" || exit
	fi
	echo "$_state $_id $_code"
	exit
}
