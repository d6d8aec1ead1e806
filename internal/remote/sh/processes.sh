# Finds the processes of a command or job. Each of those leads a session, which its
# children stay in even if they get a process group of their own, as below timeout.
#
# Linux hands out a process number again when it is free. So a process is named
# by an ID of the form PID:START_TIME.

# is_reused ID: succeeds if another process has that number by now.
is_reused() { process "${1%:*}" && [ "$_start_time" != "${1#*:}" ]; }

# candidates NUMBER|NUMBER...: prints PID/stat for each process that has one of these
# as its own number, parent, group or session. It may print others too, so the caller
# must check each. The shell alone would take too long to read all of /proc.
candidates() (
	cd /proc || exit
	LC_ALL=C grep -lsE "^($1) |[)] . ([0-9]+ ){0,2}($1) " [0-9]*/stat
	[ $? -lt 126 ] || echo [0-9]*/stat
)

# read_autogroup PID: sets _autogroup. Most kernels give each session such a name,
# and never use it twice in a boot. On others it is empty.
read_autogroup() {
	_autogroup=
	{ read -r _autogroup _ <"/proc/$1/autogroup"; } 2>/dev/null
}

# has_members SESSION [AUTOGROUP]: succeeds if the session has a process besides its
# leader. AUTOGROUP tells it from a later session of the same number.
has_members() {
	for _candidate in $(candidates "$1"); do
		_pid=${_candidate%/*}
		if [ "$_pid" != "$1" ] && process "$_pid" && [ "$_its_session" = "$1" ]; then
			read_autogroup "$_pid"
			if [ -z "$2" ] || [ "$_autogroup" = "$2" ]; then return 0; fi
		fi
	done
	return 1
}
