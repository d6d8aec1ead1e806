# A job is a directory, format 1:
#   process  "BOOT_ID PID START_TIME" of its supervisor; whoever links it runs the job
#   stdout, stderr
#   exit     the exit code, once there is one

# job NAME: selects the job for the calls that follow.
job() {
	_o=$PATH
	_j=$HOME/.local/state/gardenboot/jobs/v1/$1
	if [ "$(id -u)" = 0 ]; then _j=/var/lib/gardenboot/jobs/v1/$1; fi
	read -r _b </proc/sys/kernel/random/boot_id
}

# detach PROGRAM ARG...: starts the job unless it exists, and prints "ok".
# This shell leads its group, so setsid forks. Unlike "&", that leaves INT alone.
detach() {
	# The job's PATH may lack the supervisor's programs.
	_u=$PATH PATH=$_o
	mkdir -p "${_j%/*}" && mkdir -p -m 700 "$_j" || return
	exec setsid sh -c '
		_j=$1 _b=$2 _u=$3
		shift 3
		trap : HUP INT QUIT TERM USR1 USR2 PIPE
		read -r _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _ _t _ </proc/$$/stat
		true >>"$_j/stdout" && true >>"$_j/stderr" && echo "$_b $$ $_t" >"$_j/process.$$" || exit
		if ! _e=$(ln "$_j/process.$$" "$_j/process" 2>&1); then
			rm -f "$_j/process.$$"
			if [ -e "$_j/process" ]; then echo ok; else echo "$_e" >&2; fi
			exit
		fi
		rm -f "$_j/process.$$"
		echo ok
		exec </dev/null >/dev/null 2>&1
		(
			case $1 in -*) set -- env -- "$@" ;; esac
			PATH=$_u
			exec "$@" >>"$_j/stdout" 2>>"$_j/stderr"
		)
		echo $? >"$_j/exit.new" && mv "$_j/exit.new" "$_j/exit"
	' sh "$_j" "$_b" "$_u" "$@"
}

# state: sets _x to "missing", "running GROUP", "exited CODE" or "lost".
state() {
	_x=missing
	[ -e "$_j/process" ] || return 0
	read -r _ob _op _ot <"$_j/process"
	_x=lost
	if [ "$_ob" = "$_b" ] && process "$_op" && [ "$_t" = "$_ot" ]; then _x="running $_op"; fi
	# A power cut can leave the file empty.
	if [ -s "$_j/exit" ]; then read -r _x <"$_j/exit" && _x="exited $_x"; fi
}

# status: prints the state.
status() {
	state && echo "$_x"
	exit
}

# follow STDOUT STDERR: prints the output from these offsets until the job has ended.
follow() {
	state
	[ "$_x" != missing ] || exit 0
	exec 3<"$_j/stdout" 4<"$_j/stderr"
	dd bs=1 skip="$1" count=0 <&3 2>/dev/null && dd bs=1 skip="$2" count=0 <&4 2>/dev/null || exit
	while :; do
		state
		cat <&3 2>/dev/null && cat <&4 >&2 2>/dev/null || exit
		case $_x in running*) sleep 0.1 ;; *) exit 0 ;; esac
	done
}

# remove: forgets the job unless it is running, and prints the state that it had.
remove() {
	state
	case $_x in
	missing | running*) ;;
	*) mv "$_j" "$_j~$$" && rm -rf "$_j~$$" || exit ;;
	esac
	echo "$_x"
	exit
}
