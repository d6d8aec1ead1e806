# Signals, stops and reboots. processes.sh precedes this, and explains an ID.

# background NUMBER COMMAND: runs an encoded script, then prints "NUMBER STATUS".
background() {
	{
		# bash would leave the script our input, where it would wait for the next calls and take them.
		(eval "$2") </dev/null >/dev/null 2>&1
		echo "$1 $?"
	} &
}

# signal ID NAME: signals the group that the process leads. On a machine without
# setsid it may lead none, and then gets the signal alone.
signal() {
	is_reused "$1" && return 1
	kill "-$2" "-${1%:*}" || kill "-$2" "${1%:*}"
}

# find_targets: looks for the processes that have a number in _numbers ("|7|12") as
# their own, or as their parent, group or session. It replaces _numbers with theirs,
# so each call reaches one generation further, and forgets numbers that are free
# again. It sets _targets to the arguments for kill that reach each of them once.
find_targets() {
	_targets=
	[ "$_numbers" ] || return
	_candidates=$(candidates "${_numbers#|}")
	_known="$_numbers|" _numbers=
	for _candidate in $_candidates; do
		_pid=${_candidate%/*}
		process "$_pid" || continue
		case $_known in
		*"|$_pid|"* | *"|$_its_parent|"* | *"|$_its_group|"* | *"|$_its_session|"*) ;;
		*) continue ;;
		esac
		# A signal to the whole group also reaches a child that is being forked. But
		# only a group or session that one of these processes has made is free of others.
		_numbers="$_numbers|$_pid" _target=$_pid
		for _number in "$_its_group" "$_its_session"; do
			case "$_known$_pid|" in *"|$_number|"*) _numbers="$_numbers|$_number" _target=-$_its_group ;; esac
		done
		case $_targets in *" $_target "*) ;; *) _targets="$_targets $_target " ;; esac
	done
}

# signal_targets NAME: fails if there is no target that we may signal.
signal_targets() {
	_reached=
	for _target in $_targets; do kill "-$1" "$_target" && _reached=1; done
	[ "$_reached" ]
}

# read_clock: sets _now, in hundredths of a second. The 1 keeps 08 from being octal.
read_clock() {
	read -r _now _ </proc/uptime
	_now=$((${_now%.*} * 100 + 1${_now#*.}))
}

# outlast TICKS NAME: sends the signal again and again, and succeeds if there are
# still targets after that many 50 ms.
outlast() {
	read_clock
	_deadline=$((_now + $1 * 5))
	while signal_targets "$2"; do
		read_clock
		[ "$_now" -lt "$_deadline" ] || return 0
		sleep 0.05
		find_targets
	done
	return 1
}

# stop ID TICKS: sends INT to all in the process's session and to their descendants,
# and KILL after that many 50 ms. calls.go explains the exit codes.
stop() {
	is_reused "$1" && return 0
	_leader=${1%:*} _numbers='' _result=0
	if process "$_leader" && [ "$_its_group" != "$_leader" ]; then _result=79; fi
	# A child that has left the session, as that of su does, is known only by its
	# parent. So look for such children before INT ends their parents.
	for _ in 1 2 3; do
		_numbers="$_numbers|$_leader"
		find_targets
	done
	signal_targets INT && outlast "$2" 0 && outlast 100 KILL && return 78
	find_targets
	[ -z "$_targets" ] || return 77
	# /proc may hide the processes of other users.
	LC_ALL=C
	case $(kill -0 "-$_leader" 2>&1) in *permitted*) return 77 ;; esac
	return "$_result"
}

# boot [NAME]: prints a name for this boot, and reboots if that is NAME. A container
# keeps the kernel's boot ID when it restarts, but its first process is a new one.
boot() {
	read -r _boot </proc/sys/kernel/random/boot_id || exit
	if process 1; then _boot=$_boot:$_start_time; fi
	echo "$_boot"
	[ "$_boot" = "$1" ] || exit 0
	PATH=$PATH:/usr/sbin:/sbin
	exec reboot >&2
}
