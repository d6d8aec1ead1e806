# Runs one job, whose directory jobs.sh describes. It leads a session of its own, and
# base.sh, processes.sh and commands.sh precede it.
#
# Arguments: DIRECTORY BOOT_ID PROGRAM ARG...
# It prints "ok" once the job exists, whether this or another supervisor runs it.

_job=$1 _boot=$2
shift 2

# claim: makes the job's files. Of all supervisors that try, one can link "process".
# env makes printf a program, which names the cause if it cannot write.
claim() {
	umask 022 && mkdir -p "${_job%/*}" && umask 077 && mkdir -p "$_job/.$_id" &&
		touch "$_job/stdout" "$_job/stderr" &&
		# The exit code gets its block now, since the job may fill the disk.
		env printf '\n' >"$_job/exit.$$" &&
		env printf '%s\n' "$_boot $$ ${_id#*:}" "${_autogroup-}" >"$_job/process.$$" &&
		ln "$_job/process.$$" "$_job/process"
}

flush() { sync -f "$_job" 2>/dev/null || sync; }

# append: copies a stream to its file. The program gets a pipe and not the file,
# which it would empty by opening /dev/stdout. While the disk is full, output is
# dropped, since a closed pipe would kill the program. Descriptor 3 is told of that.
append() {
	cat && return
	echo incomplete >&3
	until cat; do sleep 0.05; done
}

# start PROGRAM ARG...: becomes the program. Descriptor 3 is for the exit code, 4 for
# standard error, and 5 for the reply.
start() {
	# The client may send a signal as soon as it has the reply, or it may be gone.
	trap - HUP INT QUIT ILL ABRT FPE USR1 SEGV USR2 ALRM TERM
	echo ok >&5
	trap - PIPE
	exec 2>&4 3>&- 4>&- 5>&-
	run "$@"
}

# The signals that a client sends to the process group are meant for the program.
_terminations=0
trap '' INT QUIT ILL ABRT FPE USR1 SEGV USR2 PIPE ALRM
trap '_terminations=$((_terminations + 1))' HUP TERM

process $$
_id=$$:$_start_time
read_autogroup $$
# A claim also fails if another caller removes an earlier job of this name just then.
for _try in 1 2 3; do
	_error=$(claim 2>&1) && break
	rm -rf "$_job/process.$$" "$_job/exit.$$" "$_job/.$_id"
	if [ -e "$_job/process" ]; then
		echo ok
		exit
	fi
	[ "$_try" != 3 ] || fail "$_error"
done
rm -f "$_job/process.$$"
flush

exec 5>&1 </dev/null >/dev/null 2>&1
_reports=$(
	trap '' HUP TERM
	exec 3>&1
	{
		{
			(start "$@")
			echo $? >&3
		} | append >>"$_job/stdout"
	} 4>&1 | append >>"$_job/stderr"
)
_code='' _incomplete=''
for _report in $_reports; do
	if [ "$_report" = incomplete ]; then _incomplete=$_newline$_report; else _code=$_report; fi
done
[ "$_code" ] || exit

# The job lasts as long as anything that its program has left in the background.
# HUP or TERM can cut the search for those short, and then it is repeated.
while _before=$_terminations && has_members $$ || [ "$_terminations" != "$_before" ]; do sleep 0.2; done
trap '' HUP TERM

# What a job returns when a shutdown ends it is not its result.
if [ "$_terminations" != 0 ] && [ -d /run/systemd/system ]; then
	case $(systemctl is-system-running) in stopping | unknown | "") exit ;; esac
fi

# What the job wrote is on the disk before the record of its end.
echo "$_code$_incomplete" 1<>"$_job/exit.$$" && flush && mv "$_job/exit.$$" "$_job/exit" && sync "$_job"
