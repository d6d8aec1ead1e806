# A job is a directory, format 1:
#   process  "BOOT_ID PID START_TIME" of its supervisor; whoever links it runs the job
#   stdout, stderr
#   exit     the exit code, once there is one
# Other files in it are temporary.

# job NAME: selects the job for the calls that follow.
job() {
	_o=$PATH
	_j=$HOME/.local/state/gardenboot/jobs/v1/$1
	if [ "$(id -u)" = 0 ]; then _j=/var/lib/gardenboot/jobs/v1/$1; fi
	read -r _b </proc/sys/kernel/random/boot_id
}

# logind PROPERTY: prints a setting of systemd-logind.
logind() { busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager "$1" 2>/dev/null; }

# leave_login: moves this shell out of the login's systemd scope, which only root
# may do. Fails if the shell stays in a scope that logind will kill.
leave_login() {
	[ -d /run/systemd/system ] || return 0
	if [ "$(id -u)" = 0 ]; then
		# The call only queues the move, and systemctl waits for it.
		_c=gardenboot-${_j##*/}-$$.scope
		busctl call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager \
			StartTransientUnit 'ssa(sv)a(sa(sv))' "$_c" fail 1 PIDs au 1 $$ 0 && systemctl start "$_c"
	fi >/dev/null 2>&1
	grep -q '/session-[^/]*[.]scope$' /proc/$$/cgroup || return 0
	_c=\"$(id -un)\"
	case $(logind KillExcludeUsers) in *"$_c"*) return 0 ;; esac
	case $(logind KillOnlyUsers),$(logind KillUserProcesses) in
	*"$_c"* | "as 0,b true") fail "logind would kill the job when the login ends (KillUserProcesses): start it with Sudo, or add the user to KillExcludeUsers in logind.conf" ;;
	esac
}

# detach PROGRAM ARG...: starts the job unless it exists, and prints "ok".
detach() {
	if [ -e "$_j/process" ]; then echo ok && exit; fi
	# The job's PATH may lack the supervisor's programs.
	_u=$PATH PATH=$_o
	leave_login
	(umask 022 && mkdir -p "${_j%/*}") && mkdir -p -m 700 "$_j" || return
	# The second setsid forks, which unlike "&" leaves INT alone. cat makes us wait
	# for the reply: a sudo that logs output passes on nothing after our exit.
	setsid setsid sh -c '
		_j=$1 _b=$2 _u=$3 _k=
		shift 3
		flush() { sync -f "$_j" 2>/dev/null || sync; }
		trap : INT QUIT USR1 USR2 PIPE
		trap _k=1 HUP TERM
		read -r _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _start_time _ </proc/$$/stat
		# The exit code gets its block now, since the job may fill the disk.
		if ! _e=$({ touch "$_j/stdout" "$_j/stderr" && env echo >"$_j/exit.$$" &&
			env echo "$_b $$ $_start_time" >"$_j/process.$$" && ln "$_j/process.$$" "$_j/process"; } 2>&1); then
			rm -f "$_j/process.$$" "$_j/exit.$$"
			if [ -e "$_j/process" ]; then echo ok; else echo "$_e" >&2; fi
			exit
		fi
		rm -f "$_j/process.$$"
		flush
		echo ok
		exec </dev/null >/dev/null 2>&1
		(
			case $1 in -*) set -- env -- "$@" ;; esac
			PATH=$_u
			exec "$@" >>"$_j/stdout" 2>>"$_j/stderr"
		)
		_e=$?
		trap "" HUP INT QUIT TERM USR1 USR2
		# What a job returns when a shutdown ends it is not its result.
		if [ "$_k" ] && [ -d /run/systemd/system ]; then
			case $(systemctl is-system-running) in stopping | unknown | "") exit ;; esac
		fi
		# What the job wrote is on the disk before the record of its end.
		echo $_e 1<>"$_j/exit.$$" && flush && mv "$_j/exit.$$" "$_j/exit" && sync "$_j"
	' sh "$_j" "$_b" "$_u" "$@" | cat
	exit
}

# state: sets _x to "missing", "running GROUP", "exited CODE" or "lost". A job
# runs until its supervisor has flushed the exit code.
state() {
	_x=missing
	[ -e "$_j/process" ] || return 0
	read -r _ob _op _ot <"$_j/process"
	_x=lost
	if [ "$_ob" = "$_b" ] && process "$_op" && [ "$_start_time" = "$_ot" ]; then
		_x="running $_op"
	elif [ -s "$_j/exit" ]; then # a power cut can leave it empty
		read -r _x <"$_j/exit" && _x="exited $_x"
	fi
}

# status: prints the state.
status() {
	state && echo "$_x"
	exit
}

# follow STDOUT STDERR: prints the output from these offsets until the job has
# ended. If its own input ends first, it exits with 75.
follow() {
	state
	[ "$_x" != missing ] || exit 0
	exec 5<&0
	cat <&5 >/dev/null 2>&1 &
	exec 3<"$_j/stdout" 4<"$_j/stderr"
	dd bs=1 skip="$1" count=0 <&3 2>/dev/null && dd bs=1 skip="$2" count=0 <&4 2>/dev/null || exit
	while :; do
		state
		cat <&3 2>/dev/null && cat <&4 >&2 2>/dev/null || exit
		case $_x in running*) sleep 0.1 ;; *) exit 0 ;; esac
		process $! || exit 75
	done
}

# remove: forgets the job unless it is running, and prints the state that it had.
remove() {
	state
	case $_x in
	missing | running*) ;;
	*) mv "$_j" "$_j~$$" && rm -rf "$_j~$$" && sync "${_j%/*}" || exit ;;
	esac
	echo "$_x"
	exit
}
